package lanes

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

var ruleNames = map[string]rule{
	"shared-spending": ruleSharedSpending,
	"shared-level":    ruleSharedLevel,
	"late-token":      ruleLateToken,
	"ceiling":         ruleCeiling,
	"start-rate":      ruleStartRate,
	"free-seats":      ruleFreeSeats,
	"shedding-memory": ruleSheddingMemory,
	"idle-seats":      ruleIdleSeats,
	"p0-enters":       ruleP0Enters,
	"class-shares":    ruleClassShares,
	"hard-ceiling":    ruleHardCeiling,
	"drain":           ruleDrain,
	"tenant-reserve":  ruleTenantReserve,
	"lost-reports":    ruleLostReports,
	"catch-up":        ruleCatchUp,
	"slo-loop":        ruleSLOLoop,
	"own-time":        ruleOwnTime,
	"second-look":     ruleSecondLook,
	"p0-first":        ruleP0First,
	"pacing":          rulePacing,
	"eviction":        ruleEviction,
	"stuck-key":       ruleStuckKey,
	"stuck-probe":     ruleStuckProbe,
	"hidden-queue":    ruleHiddenQueue,
	"undo-halving":    ruleUndoHalving,

	"headroom":          ruleHeadroom,
	"background-pacing": ruleBackgroundPacing,
	"rechecks-first":    ruleRechecksFirst,
	"recheck-share":     ruleRecheckShare,
	"separate-keys":     ruleSeparateKeys,
	"live-samples":      ruleLiveSamples,
	"lent-seats":        ruleLentSeats,
}

// TestScenarios runs the files in testdata/scenarios, whose README gives the
// language. Run it with -v to see every figure, and with -tags ruleswitches to
// include the runs that turn a rule off.
func TestScenarios(t *testing.T) {
	// A run makes much garbage and keeps little, so collect only at a limit.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(256 << 20))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		if strings.HasSuffix(path, ".md") {
			return
		}
		var last datadriven.TestData
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if !switchable && (d.Cmd == "without" || d.HasArg("off")) {
				t.Logf("%s: NOT CHECKED: turning a rule off needs -tags ruleswitches", d.Pos)
				return d.Expected
			}
			switch d.Cmd {
			case "simulate":
				last = *d
				// Failing here keeps -rewrite from recording a miss as expected.
				if missed := simulate(t, &last, 0); len(missed) > 0 {
					t.Errorf("%s: missed:\n%s", d.Pos, strings.Join(missed, "\n"))
				}
				return "met"
			case "without":
				name := d.CmdArgs[0].Key
				if ruleNames[name] == 0 {
					d.Fatalf(t, "no rule is named %s", name)
				}
				t.Logf("without %s:", name)
				missed := simulate(t, &last, ruleNames[name])
				if len(missed) == 0 {
					t.Errorf("%s: this scenario does not need the rule %s", d.Pos, name)
				}
				return "missed: " + strings.Join(missed, "\nmissed: ")
			}
			d.Fatalf(t, "unknown command %s", d.Cmd)
			return ""
		})
	})
}

func TestEveryRuleHasAScenarioAndIsDocumented(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	var scenarios string
	datadriven.Walk(t, "testdata/scenarios", func(_ *testing.T, path string) { scenarios += read(path) })
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z0-9-]+)` \\|").FindAllStringSubmatch(read("README.md"), -1) {
		documented = append(documented, row[1])
	}
	slices.Sort(documented)
	if names := slices.Sorted(maps.Keys(ruleNames)); !slices.Equal(documented, names) {
		t.Errorf("README.md has rows for\n%v, and the rules are\n%v", documented, names)
	}
	var named rule
	for name, rule := range ruleNames {
		named |= rule
		if !strings.Contains(scenarios, "\nwithout "+name+"\n") {
			t.Errorf("no scenario runs without %s", name)
		}
	}
	if named != allRules {
		t.Errorf("rules %b have no name", allRules&^named)
	}
}

// settings are the key=value words of a line. Reading one removes it, so what
// is left at the end is a mistake.
type settings struct {
	t      *testing.T
	values map[string]string
}

func parseSettings(t *testing.T, words []string) settings {
	s := settings{t, map[string]string{}}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		s.values[key] = value
	}
	return s
}

func (s settings) has(key string) bool { return s.values[key] != "" }

func (s settings) text(key, fallback string) string {
	defer delete(s.values, key)
	return cmp.Or(s.values[key], fallback)
}

func (s settings) number(key, fallback string) float64 { return number(s.t, s.text(key, fallback)) }

func (s settings) duration(key, fallback string) time.Duration {
	return seconds(s.number(key, fallback))
}

func (s settings) class(fallback string) Class {
	class, err := ParseClass(s.text("class", fallback))
	if err != nil {
		s.t.Fatal(err)
	}
	return class
}

func (s settings) work() Work {
	name := s.text("work", "live")
	work, known := map[string]Work{"live": Live, "recheck": Recheck, "follow-up": FollowUp}[name]
	if !known {
		s.t.Fatalf("no work is named %s", name)
	}
	return work
}

func (s settings) done() {
	if len(s.values) > 0 {
		s.t.Fatalf("unknown settings %v", s.values)
	}
}

// number reads a plain number, a percentage as a share, or a duration as seconds.
func number(t *testing.T, text string) float64 {
	if d, err := time.ParseDuration(text); err == nil {
		return d.Seconds()
	}
	digits, percent := strings.CutSuffix(text, "%")
	n, err := strconv.ParseFloat(digits, 64)
	if err != nil {
		t.Fatal(err)
	}
	if percent {
		return n / 100
	}
	return n
}

// play runs a scenario's changes, and returns what they leave.
func play(t *testing.T, d *datadriven.TestData, off rule, liveOnly bool) (w *world, end time.Duration, expectations []string) {
	var words []string
	for _, arg := range d.CmdArgs {
		words = append(words, arg.String())
	}
	s := parseSettings(t, words)
	off |= ruleNames[s.text("off", "")]
	w = newWorld(int(s.number("ingests", "1")), int(s.number("fusers", "1")), int(s.number("seats", "16")), off)
	w.liveOnly = liveOnly
	end = s.duration("for", "10s")
	s.done()

	for line := range strings.Lines(d.Input) {
		switch words := strings.Fields(line); words[0] {
		case "at":
			w.after(seconds(number(t, words[1])), func() { w.change(parseSettings(t, words[2:])) })
		case "expect":
			expectations = append(expectations, strings.Join(words[1:], " "))
		default:
			d.Fatalf(t, "cannot read %q", line)
		}
	}
	w.runUntil(end)
	for f := range w.flows {
		w.setRate(f, 0)
	}
	w.runUntil(end + time.Second)
	return w, end, expectations
}

// simulate runs a scenario and returns the expectations that it missed.
func simulate(t *testing.T, d *datadriven.TestData, off rule) (missed []string) {
	w, end, expectations := play(t, d, off, false)
	liveOnly := sync.OnceValue(func() *world { w, _, _ := play(t, d, off, true); return w })
	for _, expectation := range expectations {
		words := strings.Fields(expectation)
		last := len(words) - 1
		figure, relative := strings.CutSuffix(words[0], "-rise")
		got := w.measure(figure, parseSettings(t, words[1:last-1]), end)
		if relative {
			got = got/liveOnly().measure(figure, parseSettings(t, words[1:last-1]), end) - 1
		}
		want := number(t, words[last])
		met, known := map[string]bool{"<": got < want, "<=": got <= want, ">=": got >= want}[words[last-1]]
		if !known {
			d.Fatalf(t, "cannot read %q", expectation)
		}
		t.Logf("%s: %s: got %.4g, met: %t", d.Pos, expectation, got, met)
		if !met {
			missed = append(missed, expectation)
		}
	}
	return missed
}

// change applies an "at" line.
func (w *world) change(s settings) {
	defer s.done()
	if s.has("load") {
		load := s.number("load", "")
		for class, share := range defaultMix {
			w.setRate(flow{class: Class(class), tenant: "acme"}, load*capacity*share)
		}
	}
	if s.has("rate") || s.has("burst") {
		f := flow{s.class("p1"), s.text("tenant", "acme"), int(s.number("ingest", "0"))}
		for range int(s.number("burst", "0")) {
			w.arrive(f)
		}
		if s.has("rate") {
			w.setRate(f, s.number("rate", ""))
		}
	}
	if s.has("backlog") {
		if work, country, calls := s.work(), s.text("country", ""), int(s.number("backlog", "")); !w.liveOnly {
			w.addBacklog(work, country, calls)
		}
	}
	if s.has("bucket") {
		w.limits[s.text("tenant", "acme")] = s.number("bucket", "")
	}
	if s.has("deaf") {
		deaf := int(s.number("deaf", ""))
		for i, in := range w.ingests {
			in.deaf = i+1 == deaf
		}
	}
	for key, field := range map[string]*time.Duration{"transit": &w.transit, "intake": &w.intake.cost, "cpu": &w.cpu.cost, "disk": &w.disk.cost} {
		*field = s.duration(key, field.String())
	}
	w.cpu.freeAt = max(w.cpu.freeAt, w.clock) + s.duration("pause", "0")
	for key, field := range map[string]*float64{"lost-reports": &w.lostReports, "async": &w.async, "sigma": &w.sigma} {
		*field = s.number(key, fmt.Sprint(*field))
	}

	first := &w.providers[0]
	first.hang = s.text("hang", first.hang)
	first.latency = s.duration("latency", first.latency.String())
	first.slowShare = s.number("slow", fmt.Sprint(first.slowShare))
	first.slowLatency = s.duration("slow-latency", first.slowLatency.String())
	first.workers = int(s.number("workers", fmt.Sprint(first.workers)))
	for i := 1; i < providerCount; i++ {
		p := &w.providers[i]
		p.latency, p.slowShare, p.slowLatency, p.workers = first.latency, first.slowShare, first.slowLatency, first.workers
	}
}

// measure gives one figure about the requests that s selects.
func (w *world) measure(figure string, s settings, end time.Duration) float64 {
	from, to := s.duration("from", "0"), s.duration("to", end.String())
	anyClass, class := !s.has("class"), s.class("p0")
	tenant, country, ingest := s.text("tenant", ""), s.text("country", ""), int(s.number("ingest", "0"))
	work := s.work()
	s.done()

	var sent, inside, whole, turnedAway, answered float64
	var latencies, own []time.Duration
	for _, r := range w.requests {
		if !anyClass && r.class != class || r.tenant != cmp.Or(tenant, r.tenant) ||
			r.country != cmp.Or(country, r.country) || r.ingest != cmp.Or(ingest, r.ingest) {
			continue
		}
		if at := r.arrived + r.latency; r.latency > 0 && from <= at && at < to {
			answered++
		}
		if r.arrived < from || r.arrived >= to {
			continue
		}
		if sent++; r.ticket == 0 {
			continue
		}
		latency := cmp.Or(r.latency, time.Hour)
		latencies, own = append(latencies, latency), append(own, latency-r.providerWait)
		if latency <= tunedSLO {
			inside++
		}
		if r.whole {
			whole++
		}
		if r.turnedAway {
			turnedAway++
		}
	}
	admitted := float64(len(latencies))
	switch figure {
	case "p99":
		return p99(latencies)
	case "own-p99":
		return p99(own)
	case "inside":
		return inside / admitted
	case "whole":
		return whole / admitted
	case "turned-away":
		return turnedAway / admitted
	case "shed":
		return 1 - admitted/sent
	case "drained":
		return w.drained(work, country)
	case "starts":
		return w.shareOfStarts(work, from, to)
	case "seats":
		return float64(w.fewestSeats)
	case "admitted":
		return admitted
	case "goodput":
		return answered / (to - from).Seconds() / capacity
	}
	s.t.Fatalf("no figure is named %s", figure)
	return 0
}

// p99 is in seconds. Of nothing it is NaN, which meets no expectation.
func p99(latencies []time.Duration) float64 {
	if len(latencies) == 0 {
		return math.NaN()
	}
	slices.Sort(latencies)
	return latencies[(len(latencies)*99+99)/100-1].Seconds()
}
