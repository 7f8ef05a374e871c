package verification

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

// This file has what keeps a hold from being released by anything but an operator,
// or the answer of a provider that it waited for.

// lacksNobody reports whether a revision is a hold that no provider's return could
// change: it met no outage, and everyone was heard about the facts of require_all.
func (m *Machine) lacksNobody(r *Revision) bool {
	return r.decision() == fusion.Hold && !r.Degraded && !slices.ContainsFunc(r.Signals, func(s streams.Signal) bool {
		unknown := m.round.provider(s.Provider).Sees &^ answerIn(&s).Known
		return unknown.Has(m.order.Plan.Policy.RequireAll) && (Reason(s.Reason) == ReasonBadRequest || slices.Contains(r.Unheard, s.Provider))
	})
}

// holdThroughOutage keeps a hold whose next revision still lacks a provider. Posture
// open would allow that, but it is for a request of which nothing better is known.
func (m *Machine) holdThroughOutage(next *conclusion) {
	if m.job.Verdict.decision() == fusion.Hold && len(next.waitingFor) > 0 {
		m.noMilder(next, next.waitingFor)
	}
}

// noMilder gives next at least the latest revision's decision, and has it wait for these providers.
func (m *Machine) noMilder(next *conclusion, waitingFor []string) {
	latest := m.job.Verdict
	d := fusion.Stricter(latest.decision(), next.decision())
	if d != next.decision() {
		next.Grounds |= latest.Grounds
		if next.Status != string(fusion.Vetoed) && next.Status != string(fusion.Flagged) {
			next.Status = latest.Status
		}
	}
	next.waitingFor = waitingFor
	next.decide(m.order, d)
}
