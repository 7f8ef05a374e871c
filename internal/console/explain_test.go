package console

import (
	"cmp"
	"math/rand/v2"
	"testing"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

// TestRulesAddUpToTheVerdict keeps the explanation in step with fusion.
func TestRulesAddUpToTheVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	facts := []fusion.Facts{fusion.SIMSwap, fusion.InvalidNumber, fusion.CallForwarding, fusion.VoIP}
	decisions := []fusion.Decision{fusion.StepUp, fusion.Hold, fusion.Deny, fusion.Allow}
	held := map[string]bool{}
	for range 20_000 {
		p := fusion.Policy{
			Posture:      []fusion.Posture{fusion.PostureOpen, fusion.PostureStepUp, fusion.PostureClosed}[random.IntN(3)],
			OnNoCoverage: decisions[random.IntN(4)], MinProviders: 1 + random.IntN(3), MinTrust: []float64{0, 0.6, 0.9}[random.IntN(3)],
			Veto:      map[fusion.Facts]fusion.Decision{fusion.SIMSwap: decisions[random.IntN(3)], fusion.InvalidNumber: decisions[random.IntN(3)]},
			Penalties: map[fusion.Facts]float64{fusion.CallForwarding: 0.6, fusion.VoIP: 0.3},
			Require:   []fusion.Facts{0, 0, fusion.VoIP}[random.IntN(3)],
		}
		signals := []fusion.Signal{{Provider: "a", Weight: 0.4}, {Provider: "b", Weight: 0.35}, {Provider: "c", Weight: 0.25}}
		for i := range signals {
			s := &signals[i]
			s.Unavailable, s.Stale = random.IntN(4) == 0, random.IntN(8) == 0
			for _, fact := range facts {
				switch sees := random.IntN(3) > 0; {
				case sees && s.Unavailable && !s.Stale:
					s.Hidden |= fact
				case sees:
					s.Answer.Set(fact, random.IntN(12) == 0)
				}
			}
		}
		want := fusion.Fuse(p, signals, 0)

		var status fusion.Status
		var decision fusion.Decision
		rules := explain(verdictOf(want, signals), p)
		for _, rule := range rules {
			status, decision = cmp.Or(status, rule.Status), fusion.Stricter(decision, rule.Decision)
			held[rule.Name] = held[rule.Name] || rule.Status != ""
		}
		if status != want.Status || decision != want.Decision {
			t.Fatalf("the rules give %s, %s, but fusion gave %+v\n%+v\n%+v\n%+v", status, decision, want, rules, p, signals)
		}
	}
	for name, ever := range held {
		if !ever {
			t.Errorf("no case made the rule %q hold", name)
		}
	}
}

func verdictOf(r fusion.Result, signals []fusion.Signal) *streams.Verdict {
	v := &streams.Verdict{
		Status: string(r.Status), Decision: string(r.Decision), Score: r.Score, Coverage: r.Coverage,
		Degraded: r.Degraded, Findings: r.Findings.Names(), Unknown: r.Unknown.Names(),
	}
	for i, s := range signals {
		signal := streams.Signal{Provider: s.Provider}
		if !s.Answer.Empty() {
			signal.Score = &r.Shares[i].Score
		}
		v.Signals = append(v.Signals, signal)
	}
	return v
}
