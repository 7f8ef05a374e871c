package verification_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// TestScenarios runs the lives in testdata/scenarios, whose README has the language.
// The oracle judges each, so -rewrite cannot make a broken promise pass.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		if strings.HasSuffix(path, ".md") {
			return
		}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd != "life" {
				d.Fatalf(t, "unknown command %s", d.Cmd)
			}
			w := defaultWorld(t)
			for line := range strings.Lines(d.Input) {
				w.apply(t, d.Pos, strings.TrimSpace(line))
			}
			var trace strings.Builder
			if check, err := judge(live(w, &trace), map[string]int{}); err != nil {
				t.Errorf("%s: %s: %v", d.Pos, check, err)
			}
			return trace.String()
		})
	})
}

// defaultWorld has the shipped defaults, a clean number and the slow carriers' median latencies.
func defaultWorld(t *testing.T) *world {
	w := &world{swapAge: time.Hour, secondRunAt: never, retentionAt: never}
	w.configure(t, "{}")
	w.add("twilio", 0.40, 300*ms, fusion.InvalidNumber|fusion.SIMSwap|fusion.CallForwarding|fusion.VoIP)
	w.add("vonage", 0.35, 800*ms, fusion.InvalidNumber|fusion.SIMSwap)
	w.add("hlr", 0.25, 500*ms, fusion.InvalidNumber|fusion.Unreachable)
	return w
}

func (w *world) add(name string, weight float64, latency time.Duration, sees fusion.Facts) *provider {
	p := &provider{
		name: name, weight: weight, sees: sees, swaps: dated, namesCarrier: true, reloadAt: never,
		spells: []spell{{behaviour: answers, latency: latency}},
	}
	w.providers = append(w.providers, p)
	return p
}

// configure takes the plan from a config with this feature.
func (w *world) configure(t *testing.T, feature string) {
	cfg, err := config.Parse(fmt.Appendf(nil, `
providers: {hlr: {type: hlr_lookups, base_url: "http://127.0.0.1:1", credentials: {key: k, secret: s}, weight: 1}}
tenants: {acme: {keys: [{secret: %s}], lists: {blocked: {numbers: []}}}}
features: {login: %s}`, strings.Repeat("k", 32), feature), t.TempDir(), configtest.Types())
	if err != nil {
		t.Fatal(err)
	}
	f := cfg.Features["login"]
	w.plan, w.deadline = *verdicts.PlanFor(cfg, cfg.Tenants["acme"], f, "DE"), f.Deadline
}

// apply changes the world as one line of a scenario says.
func (w *world) apply(t *testing.T, pos, line string) {
	verb, rest, _ := strings.Cut(line, " ")
	if verb == "feature" {
		w.configure(t, rest)
		return
	}
	a := parseArgs(t, pos, rest)
	switch verb {
	case "provider":
		w.applyProvider(a)
	case "swap":
		w.swapAge = a.duration("age", 0)
	case "request":
		w.request = request{amount: int(a.number("amount", 0)), listed: a.word == "listed", checks: int(a.number("checks", 0))}
	case "lane":
		w.laneDelay = a.duration("delay", 0)
	case "second-run":
		w.secondRunAt = a.duration("at", 0)
	case "retention":
		w.retentionAt = a.duration("at", 0)
	case "full":
		w.holdsFull, w.followUpsFull = a.word == "holds", a.word == "follow-ups"
	case "crash", "stall":
		w.faults = append(w.faults, fault{at: a.duration("at", 0), before: a.text("before"), stall: a.duration("for", 0)})
	case "recheck":
		w.manualRechecks = append(w.manualRechecks, a.duration("at", 0))
	case "settle":
		w.settlements = append(w.settlements, settlement{a.duration("at", 0), fusion.Decision(a.word), int(a.number("seen", 0))})
	default:
		p := w.named(verb)
		if _, known := reasons[behaviour(a.word)]; p == nil || !known && behaviour(a.word) != answers {
			t.Fatalf("%s: cannot read %q", pos, line)
		}
		p.addSpell(spell{
			from: a.duration("from", 0), behaviour: behaviour(a.word), part: a.facts("part", 0),
			latency: a.duration("latency", p.spells[0].latency), seatWait: a.duration("seat-wait", 0),
		})
	}
	if len(a.values) > 0 {
		t.Fatalf("%s: %q has no use for %v", pos, line, a.values)
	}
}

func (w *world) applyProvider(a args) {
	p := w.named(a.word)
	if p == nil {
		p = w.add(a.word, 0, 400*ms, fusion.SIMSwap)
	}
	p.weight, p.zeroForCarrier = a.number("weight", p.weight), a.number("carrier-weight", 1) == 0
	p.sees, p.bad, p.swaps = a.facts("sees", p.sees), a.facts("finds", p.bad), cmp.Or(swapStyle(a.text("swaps")), p.swaps)
	p.stage = int(a.number("stage", float64(p.stage)))
	p.namesCarrier = a.text("names-carrier") != "no"
	p.newName, p.reloadAt = a.text("becomes"), a.duration("removed", never)
	if name := a.text("fallback"); name != "" {
		p.fallback = w.named(name)
	}
}

func (p *provider) addSpell(s spell) {
	switch {
	case s.from < 0:
		p.cached = append(p.cached, s)
	case s.from == 0:
		p.spells = slices.Replace(p.spells, 0, 1, s)
	default:
		p.spells = append(p.spells, s)
	}
}

// args are a line's one bare word and its key=value pairs. Reading a value uses it up.
type args struct {
	word   string
	values map[string]string
	must   func(error)
}

func parseArgs(t *testing.T, pos, text string) args {
	a := args{values: map[string]string{}, must: func(err error) {
		if err != nil {
			t.Fatalf("%s: %v", pos, err)
		}
	}}
	for field := range strings.FieldsSeq(text) {
		if key, value, paired := strings.Cut(field, "="); paired {
			a.values[key] = value
		} else {
			a.word = field
		}
	}
	return a
}

func (a args) text(key string) string {
	defer delete(a.values, key)
	return a.values[key]
}

func (a args) duration(key string, unset time.Duration) time.Duration {
	d, err := time.ParseDuration(cmp.Or(a.text(key), unset.String()))
	a.must(err)
	return d
}

func (a args) number(key string, unset float64) float64 {
	n, err := strconv.ParseFloat(cmp.Or(a.text(key), fmt.Sprint(unset)), 64)
	a.must(err)
	return n
}

func (a args) facts(key string, unset fusion.Facts) (facts fusion.Facts) {
	a.must(facts.UnmarshalText([]byte(cmp.Or(a.text(key), unset.String()))))
	return facts
}
