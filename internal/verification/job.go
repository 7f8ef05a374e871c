package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Job is all that one run leaves to the next: a hold or a follow-up.
type Job struct {
	Order *Order
	// History is what the first verdict's rules read, if they did.
	History *History
	// Verdict is a copy of the latest revision, which retention cannot take.
	Verdict *Revision
	// Unannounced is set if Verdict was made outside the job, which has to store and
	// announce it unless its maker does.
	Unannounced bool

	// WaitingFor are the providers whose return calls for a recheck. With none,
	// a hold waits for an operator or for its end.
	WaitingFor []string
	// Pending has those, and the unheard providers. In a hold that format 1 wrote it is nil.
	Pending []Pending
	// Require are the facts that a removed provider left unknown, and that a recheck must settle.
	Require fusion.Facts
	// Rechecks counts the times that every provider was asked again.
	Rechecks int
	// Manual is a hold's latest manual recheck, if it has had one.
	Manual *ManualRecheck

	// Allowed is set from a decision of allow until a veto overturns it.
	Allowed bool
	// Held is set from a decision of hold until a final revision. EndedHolds counts those ends.
	Held       bool
	EndedHolds int
}

func (j *Job) clone() *Job {
	c := *j
	c.WaitingFor, c.Pending = slices.Clone(j.WaitingFor), append([]Pending{}, j.Pending...)
	return &c
}

// note makes r the latest revision, and says what announcing it involves.
func (j *Job) note(r *Revision) Announce {
	a := Announce{Revision: r, EndsHold: j.Held && r.Final, EarlierHolds: j.EndedHolds}
	byProvider := r.Cause == CauseLateAnswer || r.Cause == CauseRecheck
	a.Overturns = j.Allowed && byProvider && r.Status == string(fusion.Vetoed)
	j.Allowed = j.Allowed && !a.Overturns || r.decision() == fusion.Allow
	j.Held = j.Held && !r.Final || r.decision() == fusion.Hold
	if a.EndsHold {
		j.EndedHolds++
	}
	j.Verdict = r
	if r.Final {
		j.WaitingFor, j.Manual = nil, nil
	}
	return a
}

func (j *Job) pending(provider string) *Pending {
	if i := slices.IndexFunc(j.Pending, func(p Pending) bool { return p.Provider == provider }); i >= 0 {
		return &j.Pending[i]
	}
	return nil
}

// expect gives the provider's entry, which is new if it had none.
func (j *Job) expect(now time.Time, provider string, sees fusion.Facts) *Pending {
	if p := j.pending(provider); p != nil {
		return p
	}
	j.Pending = append(j.Pending, Pending{Provider: provider, Unheard: sees, Outage: true, NextAt: now})
	return &j.Pending[len(j.Pending)-1]
}

func (j *Job) drop(provider string) {
	j.Pending = slices.DeleteFunc(j.Pending, func(p Pending) bool { return p.Provider == provider })
	j.WaitingFor = slices.DeleteFunc(j.WaitingFor, func(name string) bool { return name == provider })
}

func (j *Job) waitsFor(provider string) bool { return slices.Contains(j.WaitingFor, provider) }

// unheard names the providers that have not been heard about a watched fact,
// with or without those that are asked no more.
func (j *Job) unheard(withEnded bool) (names []string) {
	for i := range j.Pending {
		if p := &j.Pending[i]; p.watched(j.Order.Plan) != 0 && (withEnded || !p.Ended) {
			names = append(names, p.Provider)
		}
	}
	return names
}

// arrange sorts the pending providers by what the latest revision needs of each: a
// recheck waits for it, or it is followed up, or it is dropped.
func (j *Job) arrange(now time.Time) {
	j.Pending = slices.DeleteFunc(j.Pending, func(p Pending) bool {
		return !j.waitsFor(p.Provider) && p.watched(j.Order.Plan) == 0
	})
	for i := range j.Pending {
		switch p := &j.Pending[i]; {
		case j.waitsFor(p.Provider):
			p.Until, p.Ended = time.Time{}, false
		case p.Until.IsZero():
			p.Until, p.Tries, p.Calls = now.Add(j.Order.Plan.followUp()), 0, 0
			p.NextAt = earliest(p.NextAt, now.Add(firstPause))
		}
	}
}

// Next says when the job is to be run: at due, or sooner once one of the blocked
// providers may be called.
func (j *Job) Next(now time.Time, hold bool) (due time.Time, blocked []string) {
	switch {
	case !hold:
	case j.Unannounced: // its maker may be about to announce it
		return now.Add(firstPause), nil
	case j.Verdict.Final, j.Manual.Waits():
		return now, nil
	default:
		// It looks now and then for a settlement whose maker crashed.
		due = earliest(j.Order.HoldEnd(), now.Add(longestPause))
	}
	for _, p := range j.Pending {
		switch {
		case p.Ended:
		case p.Blocked:
			due, blocked = earliest(due, p.Until), append(blocked, p.Provider)
		default:
			due = earliest(due, earliest(p.NextAt, p.Until))
		}
	}
	return due, blocked
}
