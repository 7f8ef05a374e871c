package verification_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

// BenchmarkVerification takes a clean number through three answers to its verdict.
// No rule holds, and more than half cannot be settled before the answers.
func BenchmarkVerification(b *testing.B) {
	kinds := []string{
		"swapped_within('7d') && metadata.amount > %d", "metadata.amount > 10%d0000", "listed('blocked%d')", "checks_within('1h') > 1%d",
		"facts.voip && metadata.amount > %d", "score < 0.5 && metadata.amount > %d", "country in ['NG', 'GH'] && metadata.amount > %d",
		"carrier == '234%d'", "facts.call_forwarding || metadata.channel == 'phone%d'", "line_type != 'mobile' && account != 'test%d'",
	}
	for _, count := range []int{0, 20} {
		b.Run(fmt.Sprint(count, " rules"), func(b *testing.B) {
			plan := &verification.Plan{SwapWindow: day, Grace: 500 * ms, Policy: fusion.Policy{
				Veto: map[fusion.Facts]fusion.Decision{fusion.SIMSwap: fusion.Deny}, Penalties: penalties, MinProviders: 2, MinTrust: 0.6,
			}}
			for i := range count {
				plan.Rules = append(plan.Rules, verification.Rule{Name: fmt.Sprint(i), When: fmt.Sprintf(kinds[i%len(kinds)], i), Decision: fusion.StepUp})
			}
			o := &verification.Order{Country: "DE", Metadata: []byte(`{"amount":1500,"channel":"web"}`), Received: received, Deadline: 2 * time.Second, Plan: plan}
			taken := verification.Taken{Order: o, History: request{checks: 2}.history()}
			var answers []verification.Event
			for i, sees := range []fusion.Facts{fusion.Unreachable, fusion.SIMSwap | fusion.VoIP | fusion.CallForwarding, fusion.SIMSwap} {
				name := fmt.Sprint("provider", i)
				a := &verification.Answer{Facts: fusion.Answer{Known: sees &^ fusion.SIMSwap}, Carrier: carrierCode, LineType: "mobile", AskedAt: received}
				if sees.Has(fusion.SIMSwap) {
					a.Swap.At = received.Add(-300 * day)
				}
				plan.Providers = append(plan.Providers, verification.Weighted{Name: name, Weight: 1})
				taken.Providers = append(taken.Providers, verification.Provider{Name: name, Sees: sees})
				answers = append(answers, verification.LookupEnded{Provider: name, Answer: a})
			}
			b.ReportAllocs()
			for b.Loop() {
				var m verification.Machine
				taken.Conditions = compiler.Compile(plan.Rules).For(o, taken.History)
				commands := m.Step(received, taken)
				for _, answer := range answers {
					commands = m.Step(received, answer)
				}
				if verdict := commands[len(commands)-1].(verification.Revise).Next; verdict.Status != "ok" {
					b.Fatal(describe(verdict))
				}
			}
		})
	}
}
