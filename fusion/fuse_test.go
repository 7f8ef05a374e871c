package fusion

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Seeded, unless the command line says otherwise.
	_ = flag.Set("rapid.seed", "20260102")
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

func defaults() Policy {
	return Policy{
		Posture: PostureStepUp, OnNoCoverage: StepUp, MinProviders: 2, MinTrust: 0.6,
		Veto:      map[Facts]Decision{SIMSwap: Deny, InvalidNumber: Deny, Reassigned: Deny},
		Penalties: map[Facts]float64{CallForwarding: 0.6, VoIP: 0.5, Unreachable: 0.3, Roaming: 0.05},
	}
}

const (
	seenByA = InvalidNumber | SIMSwap | CallForwarding
	seenByB = InvalidNumber | SIMSwap
	seenByC = InvalidNumber | Unreachable
)

func up(name string, weight float64, sees, bad Facts) Signal {
	return Signal{Provider: name, Weight: weight, Answer: Answer{Known: sees, Bad: bad}}
}

func down(name string, weight float64, sees Facts) Signal {
	return Signal{Provider: name, Weight: weight, Unavailable: true, Hidden: sees}
}

func TestDecisionTable(t *testing.T) {
	a, b, c := up("a", 0.40, seenByA, 0), up("b", 0.35, seenByB, 0), up("c", 0.25, seenByC, 0)
	aDown, bDown, cDown := down("a", 0.40, seenByA), down("b", 0.35, seenByB), down("c", 0.25, seenByC)
	with := func(s Signal, change func(*Signal)) Signal {
		change(&s)
		return s
	}
	staleA := with(aDown, func(s *Signal) { s.Answer, s.Stale = a.Answer, true })
	posture := func(posture Posture) func(*Policy) { return func(p *Policy) { p.Posture = posture } }
	requireSwap := func(p *Policy) { p.Require = SIMSwap }
	requireAll := func(p *Policy) { p.RequireAll, p.Posture = SIMSwap, PostureClosed }
	distrusted := func(s Signal) Signal {
		s.Carrier, s.CarrierWeights = "62130", map[string]float64{"62130": 0}
		return s
	}

	for _, test := range []struct {
		name    string
		policy  func(*Policy)
		signals []Signal
		seen    Facts
		want    string
	}{
		{"all clean", nil, []Signal{a, b, c}, 0, "ok allow score=1 coverage=1 weights=[0.4 0.35 0.25]"},
		{"one down", nil, []Signal{a, bDown, c}, 0, "ok allow score=1 coverage=0.65 weights=[0.615385 0 0.384615] degraded"},
		{"coverage exactly at min_trust", nil, []Signal{aDown, b, c}, 0, "ok allow score=1 coverage=0.6 weights=[0 0.583333 0.416667] degraded"},
		{"one swap among clean answers", nil, []Signal{a, up("b", 0.35, seenByB, SIMSwap), c}, 0, "vetoed deny score=0 coverage=1 weights=[0.4 0.35 0.25]"},
		{"an earlier revision's veto stands", nil, []Signal{a, b, c}, SIMSwap, "vetoed deny score=0 coverage=1 weights=[0.4 0.35 0.25]"},
		{"an earlier revision's penalty does not", nil, []Signal{a, b, c}, CallForwarding, "ok allow score=1 coverage=1 weights=[0.4 0.35 0.25]"},
		{"nobody dilutes what it cannot see", nil, []Signal{up("a", 0.40, seenByA, CallForwarding), b, c}, 0, "low_confidence step_up score=0.4 coverage=1 weights=[0.4 0.35 0.25]"},
		{"those who see a fact vote on it", nil, []Signal{up("a", 0.40, seenByA|Unreachable, 0), b, up("c", 0.25, seenByC, Unreachable)}, 0, "ok allow score=0.884615 coverage=1 weights=[0.4 0.35 0.25]"},
		{"no data drops out", nil, []Signal{a, {Provider: "b", Weight: 0.35}, c}, 0, "ok allow score=1 coverage=1 weights=[0.615385 0 0.384615]"},
		{"well formed alone is no data", nil, []Signal{up("a", 0.4, InvalidNumber, 0)}, 0, "insufficient_signal step_up score=0 coverage=0 weights=[0]"},
		{"one provider is enough where only one covers", nil, []Signal{a, {Provider: "b", Weight: 0.35}}, 0, "ok allow score=1 coverage=1 weights=[1 0]"},
		{"too few answer", nil, []Signal{a, bDown, cDown}, 0, "insufficient_signal step_up score=1 coverage=0.4 weights=[1 0 0] degraded"},
		{"nobody covers", func(p *Policy) { p.OnNoCoverage = Deny }, nil, 0, "insufficient_signal deny score=0 coverage=0 weights=[]"},
		{"an outage hides the swap check", nil, []Signal{aDown, up("b", 0.35, seenByC, 0), c}, 0, "insufficient_signal step_up score=1 coverage=0.6 weights=[0 0.583333 0.416667] degraded"},
		{"a failed part hides it too", nil, []Signal{with(up("a", 0.4, CallForwarding, 0), func(s *Signal) { s.Unavailable, s.Hidden = true, SIMSwap }), c}, 0, "insufficient_signal step_up score=1 coverage=1 weights=[0.615385 0.384615] degraded"},
		{"posture open", posture(PostureOpen), []Signal{aDown, bDown, cDown}, 0, "insufficient_signal allow score=0 coverage=0 weights=[0 0 0] degraded recheck"},
		{"posture closed", posture(PostureClosed), []Signal{aDown, bDown, c}, 0, "insufficient_signal hold score=1 coverage=0.25 weights=[0 0 1] degraded recheck"},
		{"posture open keeps a low score's step_up", posture(PostureOpen), []Signal{up("a", 0.4, seenByA, CallForwarding), bDown, cDown}, 0, "insufficient_signal step_up score=0.4 coverage=0.4 weights=[1 0 0] degraded recheck"},
		{"a denial is not rechecked", posture(PostureClosed), []Signal{up("a", 0.4, seenByA, SIMSwap), bDown, cDown}, 0, "vetoed deny score=0 coverage=0.4 weights=[1 0 0] degraded"},
		{"the strictest decision wins", func(p *Policy) { p.Posture, p.Veto[SIMSwap] = PostureClosed, StepUp }, []Signal{up("a", 0.4, seenByA, SIMSwap), bDown, cDown}, 0, "vetoed hold score=0 coverage=0.4 weights=[1 0 0] degraded recheck"},
		{"thin coverage", func(p *Policy) { p.MinTrust = 0.7 }, []Signal{a, bDown, c}, 0, "low_confidence step_up score=1 coverage=0.65 weights=[0.615385 0 0.384615] degraded"},
		{"a required fact that nobody sees", requireSwap, []Signal{up("b", 0.35, seenByC, 0), c}, 0, "insufficient_signal step_up score=1 coverage=1 weights=[0.583333 0.416667]"},
		{"stale fills in", nil, []Signal{staleA, c}, 0, "ok allow score=1 coverage=1 weights=[0.615385 0.384615] degraded"},
		{"stale meets no requirement", requireSwap, []Signal{staleA, c}, 0, "insufficient_signal step_up score=1 coverage=1 weights=[0.615385 0.384615] degraded"},
		{"one fallback twice is one opinion", nil, []Signal{with(aDown, func(s *Signal) { s.Answer, s.Via = b.Answer, "b" }), b}, 0, "insufficient_signal step_up score=1 coverage=1 weights=[0.533333 0.466667] degraded"},
		{"the heaviest answer names the carrier", nil, []Signal{
			with(a, func(s *Signal) { s.Carrier, s.CarrierWeights = "62130", map[string]float64{"62130": 0.25, "62120": 9} }),
			with(c, func(s *Signal) { s.Carrier = "62120" }),
		}, 0, "ok allow score=1 coverage=1 weights=[0.5 0.5]"},
		{"stale gives no ok under posture closed", posture(PostureClosed), []Signal{staleA, c}, 0, "insufficient_signal hold score=1 coverage=0.384615 weights=[0.615385 0.384615] degraded recheck"},
		{"stale bad news counts under posture closed", posture(PostureClosed), []Signal{with(staleA, func(s *Signal) { s.Answer.Bad = CallForwarding }), b, c}, 0, "low_confidence step_up score=0.4 coverage=0.6 weights=[0.4 0.35 0.25] degraded"},
		{"a carrier weight of 0 meets no requirement", requireSwap, []Signal{distrusted(a), c}, 0, "insufficient_signal step_up score=1 coverage=1 weights=[0 1]"},
		{"a carrier weight of 0 clears no hidden veto", nil, []Signal{distrusted(a), bDown, c, up("d", 1, seenByC, 0)}, 0, "insufficient_signal step_up score=1 coverage=0.78125 weights=[0 0 0.2 0.8] degraded"},
		{"a carrier weight of 0 clears nothing as a fallback", nil, []Signal{distrusted(a), with(bDown, func(s *Signal) { s.Answer, s.Via = a.Answer, "a" }), c, up("d", 1, seenByC, 0)}, 0, "insufficient_signal step_up score=1 coverage=0.78125 weights=[0 0.21875 0.15625 0.625] degraded"},
		{"require_all leaves an unheard provider to the posture", requireAll, []Signal{a, with(bDown, func(s *Signal) { s.Unheard = seenByB }), c}, 0, "insufficient_signal hold score=1 coverage=0.65 weights=[0.615385 0 0.384615] degraded recheck"},
		{"require_all does so without an outage too", requireAll, []Signal{a, {Provider: "b", Weight: 0.35, Unheard: seenByB}, c}, 0, "insufficient_signal hold score=1 coverage=1 weights=[0.615385 0 0.384615] recheck"},
		{"require_all ignores who cannot see the fact", requireAll, []Signal{a, b, with(cDown, func(s *Signal) { s.Unheard = seenByC })}, 0, "ok allow score=1 coverage=0.75 weights=[0.533333 0.466667 0] degraded"},
		{"require_all softens no on_no_coverage", func(p *Policy) { p.RequireAll, p.Posture, p.OnNoCoverage = SIMSwap, PostureOpen, Deny }, []Signal{{Provider: "b", Weight: 0.35, Unheard: seenByB}}, 0, "insufficient_signal deny score=0 coverage=0 weights=[0]"},
		{"bad news of carrier weight 0 meets no requirement", func(p *Policy) { p.Require = CallForwarding }, []Signal{distrusted(up("a", 0.4, seenByA, CallForwarding)), b, c}, 0, "insufficient_signal step_up score=1 coverage=1 weights=[0 0.583333 0.416667]"},
		{"a carrier weight of 0 silences no veto", nil, []Signal{
			with(up("a", 0.4, seenByA, SIMSwap), func(s *Signal) { s.Carrier, s.CarrierWeights = "62130", map[string]float64{"62130": 0} }), b, c,
		}, 0, "vetoed deny score=0 coverage=1 weights=[0 0.583333 0.416667]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			policy := defaults()
			if test.policy != nil {
				test.policy(&policy)
			}
			if got := describe(Fuse(policy, test.signals, test.seen)); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func describe(r Result) string {
	weights := []float64{}
	for _, share := range r.Shares {
		weights = append(weights, share.Weight)
	}
	text := fmt.Sprintf("%s %s score=%v coverage=%v weights=%v", r.Status, r.Decision, r.Score, r.Coverage, weights)
	if r.Degraded {
		text += " degraded"
	}
	if r.Recheck {
		text += " recheck"
	}
	return text
}

func TestSwapWithin(t *testing.T) {
	now, day := time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC), 24*time.Hour
	for name, test := range map[string]struct {
		swap       Swap
		bad, known bool
	}{
		"nothing said":                         {Swap{}, false, false},
		"dated inside":                         {Swap{At: now.Add(-time.Hour)}, true, true},
		"dated at the edge":                    {Swap{At: now.Add(-day)}, true, true},
		"dated before":                         {Swap{At: now.Add(-3 * day), Swapped: true, Period: 10 * day}, false, true},
		"a date beats a shorter period":        {Swap{At: now.Add(-2 * time.Hour), Clean: true, Period: time.Hour}, true, true},
		"a date that its own period gainsays":  {Swap{At: now.Add(-900 * day), Swapped: true, Period: 2 * day}, true, true},
		"undated, in any period":               {Swap{Swapped: true, Period: 100 * day}, true, true},
		"none, in a period that covers":        {Swap{Clean: true, Period: day}, false, true},
		"none, in a period that is too short":  {Swap{Clean: true, Period: day - time.Minute}, false, false},
		"none, in a period that is not stated": {Swap{Clean: true}, false, false},
	} {
		if bad, known := test.swap.Within(now, day); bad != test.bad || known != test.known {
			t.Errorf("%s: bad %v, known %v", name, bad, known)
		}
	}
}

func anyFacts(t *rapid.T, label string) Facts {
	return Facts(rapid.IntRange(0, int(Ported)<<1-1).Draw(t, label))
}

func anyCase(t *rapid.T) (Policy, []Signal) {
	p := defaults()
	p.Posture = rapid.SampledFrom([]Posture{PostureOpen, PostureStepUp, PostureClosed}).Draw(t, "posture")
	p.Require = rapid.SampledFrom([]Facts{0, 0, SIMSwap, SIMSwap | VoIP}).Draw(t, "require")
	p.RequireAll = rapid.SampledFrom([]Facts{0, 0, SIMSwap}).Draw(t, "require_all")
	p.MinProviders, p.MinTrust = rapid.IntRange(0, 3).Draw(t, "min_providers"), float64(rapid.IntRange(0, 10).Draw(t, "min_trust"))/10
	signals := make([]Signal, rapid.IntRange(0, 6).Draw(t, "providers"))
	for i := range signals {
		s := Signal{Provider: fmt.Sprint("p", i), Weight: float64(rapid.IntRange(1, 20).Draw(t, "weight")) / 20}
		s.Carrier = rapid.SampledFrom([]string{"", "1", "2"}).Draw(t, "carrier")
		s.CarrierWeights = map[string]float64{"1": float64(rapid.IntRange(1, 9).Draw(t, "carrier weight")) / 7}
		sees := anyFacts(t, "sees")
		switch state := rapid.IntRange(0, 5).Draw(t, "state"); state {
		case 0:
			s.Unavailable, s.Hidden, s.Unheard = true, sees, sees
		case 1:
			s.Unavailable, s.Hidden, s.Stale, s.Answer.Known = true, sees, true, sees
		case 2:
			s.Answer = Answer{Known: sees, Bad: sees & anyFacts(t, "bad")}
		default:
			s.Answer.Known = sees
		}
		signals[i] = s
	}
	return p, signals
}

func TestWeightsSumToOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, signals := anyCase(t)
		want, sum := 0.0, 0.0
		for i, share := range Fuse(p, signals, 0).Shares {
			if sum += share.Weight; signals[i].answered() {
				want = 1
			}
		}
		if math.Abs(sum-want) > 1e-5 {
			t.Fatalf("the weights sum to %v", sum)
		}
	})
}

func TestOrderAndProvidersWithNoDataChangeNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, signals := anyCase(t)
		idle := Signal{Provider: "idle", Weight: 5, Carrier: "2", Answer: Answer{Known: InvalidNumber}}
		shuffled := rapid.Permutation(append(slices.Clone(signals), idle)).Draw(t, "order")
		want, got := Fuse(p, signals, 0), Fuse(p, shuffled, 0)
		shares := make([]Share, len(signals))
		for i, s := range signals {
			shares[i] = got.Shares[slices.IndexFunc(shuffled, func(o Signal) bool { return o.Provider == s.Provider })]
		}
		if got.Shares = shares; !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %+v\nwant %+v", got, want)
		}
	})
}

func TestNoWrongOK(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, signals := anyCase(t)
		var known, fresh, bad, hidden Facts
		for _, s := range signals {
			known, bad, hidden = known|s.Answer.Known, bad|s.Answer.Bad, hidden|s.Hidden
			if !s.Stale {
				fresh |= s.Answer.Known
			}
		}
		switch r := Fuse(p, signals, 0); {
		case bad.Has(SIMSwap) && r.Decision != Deny:
			t.Fatalf("a swap was outvoted: %+v", r)
		case r.Status == OK && p.Require&^fresh != 0:
			t.Fatalf("ok with a required fact unknown: %+v", r)
		case r.Status == OK && hidden.Has(SIMSwap) && !known.Has(SIMSwap):
			t.Fatalf("ok though the outage hid the swap check: %+v", r)
		case r.Decision == Allow && r.Status != OK && p.Posture != PostureOpen:
			t.Fatalf("allowed without being ok: %+v", r)
		}
	})
}

func TestTheExplanationAddsUpToTheResult(t *testing.T) {
	held := map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		p, signals := anyCase(t)
		r := Fuse(p, signals, 0)
		var status Status
		var decision Decision
		for _, rule := range Explain(p, signals, r) {
			status, decision = cmp.Or(status, rule.Status), Stricter(decision, rule.Decision)
			held[rule.Name] = held[rule.Name] || rule.Status != ""
		}
		if status != r.Status || decision != r.Decision {
			t.Fatalf("the rules give %s, %s, and the result is %+v", status, decision, r)
		}
	})
	for name, ever := range held {
		if !ever {
			t.Errorf("no case made the rule %q hold", name)
		}
	}
}

func TestTheExplanationNamesItsCause(t *testing.T) {
	p := defaults()
	p.Posture, p.RequireAll = PostureClosed, SIMSwap
	signals := []Signal{up("a", 0.4, seenByA, CallForwarding), down("b", 0.35, seenByB), up("c", 0.25, seenByC, 0)}
	signals[1].Unheard = seenByB
	want := []Explanation{
		{Name: "Veto", Why: "No provider reported sim_swap, invalid_number or reassigned."},
		{Name: "Too little known", Status: InsufficientSignal, Decision: Hold, Why: "2 of 3 providers answered, and min_providers is 2. " +
			"No answer settled reassigned. That is neither required nor hidden by an outage. " +
			"Not every provider that sees sim_swap was heard, as require_all demands, so the posture (closed) decides."},
		{Name: "Low coverage in an outage", Why: "Coverage is 0.65, which meets min_trust of 0.6."},
		{Name: "Low score", Status: LowConfidence, Decision: StepUp, Why: "The score is 0.4, below min_trust of 0.6. Penalties: call_forwarding (0.6)."},
		{Name: "Nothing against it", Why: "An earlier rule holds."},
	}
	if got := Explain(p, signals, Fuse(p, signals, 0)); !slices.Equal(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
