package verification_test

import (
	"slices"
	"testing"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

func TestAHoldAwaitsNoProviderThatDeclined(t *testing.T) {
	declined := verification.LookupEnded{Reason: verification.ReasonAccount, Reached: true, Narrow: true, Declined: true}
	down := verification.LookupEnded{Reason: verification.ReasonUnavailable, Reached: true}
	holdAfter := func(a, b verification.LookupEnded) *verification.Job {
		w := &world{}
		w.configure(t, "{posture: closed}")
		w.plan.Providers = []verification.Weighted{{Name: "a", Weight: 0.5}, {Name: "b", Weight: 0.5}}
		var m verification.Machine
		m.Step(received, verification.Taken{
			Order:     &verification.Order{Received: received, Deadline: w.deadline, Plan: &w.plan},
			Providers: []verification.Provider{{Name: "a", Sees: fusion.SIMSwap}, {Name: "b", Sees: fusion.SIMSwap}},
		})
		a.Provider, b.Provider = "a", "b"
		m.Step(received, a)
		commands := m.Step(received, b)
		return commands[len(commands)-1].(verification.Revise).Hold
	}
	if hold := holdAfter(declined, down); !slices.Equal(hold.Awaited(), []string{"b"}) || hold.NeedsOperator() {
		t.Errorf("beside an outage, it awaits %v, and needing an operator is %t", hold.Awaited(), hold.NeedsOperator())
	}
	if hold := holdAfter(declined, declined); len(hold.Awaited()) > 0 || !hold.NeedsOperator() {
		t.Errorf("with nobody left to ask, it awaits %v, and needing an operator is %t", hold.Awaited(), hold.NeedsOperator())
	}
}

func TestAManualRecheckReusesNoAnswerOfTheSameInstant(t *testing.T) {
	w := &world{}
	w.configure(t, "{posture: closed, reuse_for: 1h}")
	w.plan.Providers = []verification.Weighted{{Name: "a", Weight: 1}}
	answer := &verification.Answer{Asked: fusion.VoIP, AskedAt: received}
	answer.Facts.Set(fusion.VoIP, false)
	held := &verification.Revision{}
	held.Decision = string(fusion.Hold)
	var m verification.Machine
	commands := m.Step(received, verification.Due{
		Hold: true, KeepPlan: true,
		Job: &verification.Job{
			Order:   &verification.Order{Received: received, Plan: &w.plan},
			Verdict: held, Manual: &verification.ManualRecheck{AskedAt: received},
		},
		Providers: []verification.Provider{{Name: "a", Sees: fusion.VoIP, Cached: verification.Cached{}.Add(answer)}},
	})
	if !slices.ContainsFunc(commands, func(c verification.Command) bool { _, asks := c.(verification.Ask); return asks }) {
		t.Errorf("it asked nobody: %+v", commands)
	}
}
