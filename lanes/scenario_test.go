package lanes

import (
	"cmp"
	"flag"
	"maps"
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
	"shared-limits": ruleSharedLimits,
	"late-token":    ruleLateToken,
	"ceiling":       ruleCeiling,
	"credits":       ruleCredits,
	"own-limit":     ruleOwnLimit,
	"lost-reports":  ruleLostReports,
	"p0-first":      rulePriority,
	"pacing":        rulePacing,
	"stuck-key":     ruleStuckKey,
	"eviction":      ruleEviction,
	"hidden-queue":  ruleHiddenQueue,
	"headroom":      ruleHeadroom,
	"recheck-share": ruleRecheckShare,
	"learned-quota": ruleLearnedQuota,
	"brownout":      ruleBrownout,
}

var seed = flag.Uint64("seed", 2, "of the scenarios' random numbers")

// TestScenarios runs the files in testdata/scenarios, whose README gives the
// language. Run it with -v to see every figure, and with -tags ruleswitches to
// include the runs that turn a rule off.
func TestScenarios(t *testing.T) {
	// A run makes much garbage and keeps little, so collect only at a limit.
	limit, percent := debug.SetMemoryLimit(256<<20), debug.SetGCPercent(-1)
	t.Cleanup(func() {
		debug.SetMemoryLimit(limit)
		debug.SetGCPercent(percent)
	})
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		if strings.HasSuffix(path, ".md") {
			return
		}
		if !switchable { // a rule is turned off for the whole process
			t.Parallel()
		}
		var last datadriven.TestData
		// Failing only at the end lets the rest of the file run.
		var failures []string
		defer func() {
			if len(failures) > 0 {
				t.Error(strings.Join(failures, "\n"))
			}
		}()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if !switchable && d.Cmd == "without" {
				t.Logf("%s: NOT CHECKED: turning a rule off needs -tags ruleswitches", d.Pos)
				return d.Expected
			}
			switch d.Cmd {
			case "simulate":
				last = *d
				// The output is the same either way, so that -rewrite cannot record a miss as expected.
				if missed := simulate(t, &last, 0); len(missed) > 0 {
					failures = append(failures, d.Pos+": missed:\n"+strings.Join(missed, "\n"))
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
					failures = append(failures, d.Pos+": this scenario does not need the rule "+name)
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
func play(t *testing.T, d *datadriven.TestData, on carriers, off rule, liveOnly bool) (w *world, end time.Duration, expectations []string) {
	var words []string
	for _, arg := range d.CmdArgs {
		words = append(words, arg.String())
	}
	s := parseSettings(t, words)
	w = newWorld(on, int(s.number("ingests", "1")), int(s.number("fusers", "1")), off, *seed)
	w.liveOnly = liveOnly
	fast, slow, _ := strings.Cut(s.text("for", "10s"), "/")
	if end = seconds(number(t, fast)); on.name == "slow" {
		end = seconds(number(t, cmp.Or(slow, fast)))
	}
	s.done()

	for line := range strings.Lines(d.Input) {
		switch words := strings.Fields(strings.TrimPrefix(line, on.name+":")); words[0] {
		case "fast:", "slow:":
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
	w.runUntil(end + deadline + time.Second)
	return w, end, expectations
}

// simulate runs a scenario on both kinds of carrier, and returns the expectations that it missed.
func simulate(t *testing.T, d *datadriven.TestData, off rule) []string {
	return append(simulateOn(t, d, fastCarriers, off), simulateOn(t, d, slowCarriers, off)...)
}

func simulateOn(t *testing.T, d *datadriven.TestData, on carriers, off rule) (missed []string) {
	w, end, expectations := play(t, d, on, off, false)
	liveOnly := sync.OnceValue(func() *world { w, _, _ := play(t, d, on, off, true); return w })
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
		t.Logf("%s: %s: %s: got %.4g, met: %t", d.Pos, on.name, expectation, got, met)
		if !met {
			missed = append(missed, on.name+": "+expectation)
		}
	}
	return missed
}
