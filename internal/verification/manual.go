package verification

import (
	"errors"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

// ManualRecheckWait is how long a manual recheck keeps its hold from being released.
// It is bounded, so that holds can be settled while no fuser runs.
const ManualRecheckWait = 30 * time.Second

// ManualRecheck is an operator's request that every provider be asked about a hold
// now, and then what they said. It is never changed once made.
//
// Bad news makes a revision. A clean answer does only what it would have done
// unasked: it ends a hold that was waiting for that provider, and no other.
type ManualRecheck struct {
	AskedAt time.Time `json:"asked_at"`
	// EndedAt is zero until every call has ended.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Signals has each provider's own live answer, or why there is none. They have no weights.
	Signals []streams.Signal `json:"signals,omitempty"`
	// Unheard are the providers that were not heard about a fact that they see.
	Unheard []string `json:"unheard,omitempty"`
}

// Waits reports whether it has yet to end. A nil one does not.
func (r *ManualRecheck) Waits() bool { return r != nil && r.EndedAt.IsZero() }

// ErrRunning passes once the run that has the hold ends. To write the hold before
// then would drop all that the run has done, and have it done again.
var ErrRunning = errors.New("a fuser is at work on the hold")

// RecheckNow gives a hold whose next run is a manual recheck. If one is waiting
// already it gives the hold itself, so that two operators share the calls.
func RecheckNow(now time.Time, hold *Job, running bool) (*Job, error) {
	switch {
	case hold.Verdict.Final:
		return nil, ErrNotHeld
	case hold.Manual.Waits():
		return hold, nil
	case running:
		return nil, ErrRunning
	}
	asked := *hold
	asked.Manual = &ManualRecheck{AskedAt: Stamp(now)}
	return &asked, nil
}

// Awaited are those of WaitingFor that can still return. One that declined in the
// subscriber's name is never asked again.
func (j *Job) Awaited() []string {
	return slices.DeleteFunc(slices.Clone(j.WaitingFor), func(name string) bool {
		p := j.pending(name)
		return p != nil && p.Declined
	})
}

// NeedsOperator reports whether it is a hold that no clean answer will release.
func (j *Job) NeedsOperator() bool {
	v, plan := j.Verdict, j.Order.Plan
	if v.decision() != fusion.Hold {
		return false
	}
	for fact := range v.findings().Each() {
		if plan.Policy.Veto[fact] == fusion.Hold {
			return true
		}
	}
	return len(j.Awaited()) == 0 ||
		slices.ContainsFunc(plan.Rules, func(r Rule) bool { return r.Decision == fusion.Hold && slices.Contains(v.Rules, r.Name) })
}

// startManual asks every provider, and takes nothing from the cache but bad news.
func (m *Machine) startManual(now time.Time) {
	m.round.providers = slices.Clone(m.round.providers)
	for i := range m.round.providers {
		p := &m.round.providers[i]
		p.Cached = p.Cached.Revoked(now.Add(time.Nanosecond)) // an answer of this very instant too
	}
	m.manual = true
	m.askAll(now)
}

// awaitManual reports whether calls still run. Once none does, it notes what they said.
func (m *Machine) awaitManual(now time.Time) bool {
	r := &m.round
	if m.askAllFallbacks(now); r.running > 0 {
		return true
	}
	ended := &ManualRecheck{AskedAt: m.job.Manual.AskedAt, EndedAt: Stamp(now)}
	for _, c := range r.lookups {
		s := signal{Signal: fusion.Signal{Provider: c.Provider}, source: SourceNone, reason: c.Reason, retryAt: c.RetryAt}
		if c.answered() {
			s.useCall(SourceLive, c)
		}
		ended.Signals = append(ended.Signals, s.describe(fusion.Share{}))
		if c.unheard() != 0 {
			ended.Unheard = append(ended.Unheard, c.Provider)
		}
	}
	m.job.Manual, m.manual = ended, false
	m.badNews = m.newVetoes(r.seen) != 0 || m.newRule(now, true) || m.newFinding(now)
	return false
}

// newFinding reports whether a provider has a bad fact, or a later swap, that its
// signal in the latest revision lacks. An operator must not settle without seeing it.
func (m *Machine) newFinding(now time.Time) bool {
	latest := m.job.Verdict
	signals, _ := m.round.fuse(now, true, make([]signal, usualLegs))
	return slices.ContainsFunc(signals, func(s signal) bool {
		var before streams.Signal
		if i := slices.IndexFunc(latest.Signals, func(old streams.Signal) bool { return old.Provider == s.Provider }); i >= 0 {
			before = latest.Signals[i]
		}
		return s.Answer.Bad&^answerIn(&before).Bad != 0 || s.Answer.Bad.Has(fusion.SIMSwap) && s.swappedAt.After(before.SwappedAt)
	})
}

// tighten makes the revision for a manual recheck's bad news, when no awaited provider
// is back. The verdict is no milder, and goes on waiting for whatever it did.
func (m *Machine) tighten(now time.Time) *conclusion {
	next := m.conclude(now, CauseRecheck)
	m.noMilder(next, m.job.WaitingFor)
	return next
}
