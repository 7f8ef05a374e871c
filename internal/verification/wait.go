package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// wait is the time that an order's first verdict waits for providers.
type wait struct {
	began, deadline time.Time
	// graceBegan is when the answers in hand first settled it without the rest.
	graceBegan time.Time
}

// awaitAnswers asks the fallbacks whose turn it is. It returns false once the
// first verdict is to be made, and otherwise sets the timer.
func (m *Machine) awaitAnswers(now time.Time, timer bool) (waiting bool) {
	r, w := &m.round, &m.wait
	if w.graceBegan.IsZero() && r.running > 0 && r.enough(now) {
		w.graceBegan = now
	}
	var turn time.Time
	for i := range r.legs {
		l := &r.legs[i]
		if l.Fallback == "" || l.fallback != nil || !l.primary.unavailable() {
			continue
		}
		// A provider that has a fallback gets the first half of its time to itself.
		from, until := m.timeOf(l.primary)
		at := earliest(w.began.Add(w.deadline.Sub(w.began)/2), from.Add(until.Sub(from)/2))
		if l.primary.done || !now.Before(at) {
			l.fallback = m.ask(now, l.Fallback)
		} else {
			turn = earliest(turn, at)
		}
	}

	var end time.Time
	for _, c := range r.lookups {
		if _, until := m.timeOf(c); r.awaits(c) && until.After(end) {
			end = until
		}
	}
	if end.IsZero() || timer && !now.Before(end) {
		return false
	}
	m.do(WaitUntil{earliest(turn, end)})
	return true
}

// timeOf gives the span for which a call is waited for. Grace cuts short a call
// about a watched fact only after a denial, or where the config asks for it.
func (m *Machine) timeOf(c *lookup) (from, until time.Time) {
	w, plan := &m.wait, m.order.Plan
	if w.graceBegan.IsZero() || c.sees.Has(plan.watched()) && !plan.GraceCutsAll && !m.round.denies() {
		return w.began, w.deadline
	}
	return w.graceBegan, earliest(w.deadline, w.graceBegan.Add(plan.Grace))
}

// awaits reports whether a call still runs and could change the verdict.
func (r *round) awaits(c *lookup) bool {
	if c.done {
		return false
	}
	deciding := r.policy.Vetoes() | r.policy.Require | r.policy.RequireAll
	return c.sees.Has(r.order.Plan.watched()) || slices.ContainsFunc(r.legs, func(l leg) bool {
		if l.primary == c { // unless its fallback has settled all that matters of it
			return l.fallback == nil || !l.fallback.answered() || c.sees&deciding&^l.fallback.facts.Known != 0 ||
				c.sees.Has(r.policy.RequireAll) && r.weighted(l.Fallback)
		}
		return l.fallback == c && l.primary.unavailable()
	})
}

// enough reports whether the answers in hand give ok or a denial, with the rest
// counted as unavailable.
func (r *round) enough(now time.Time) bool {
	if r.running == len(r.lookups) {
		return false
	}
	if r.denies() {
		return true
	}
	_, result := r.fuse(now, false, make([]signal, usualLegs))
	return result.Status == fusion.OK
}

// earliest takes the zero time for "never".
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
