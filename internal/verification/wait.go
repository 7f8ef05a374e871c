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
	// ruleDenies is set while a rule denies on the answers in hand.
	ruleDenies bool
	stages     stages
}

// awaitAnswers asks the stages and fallbacks whose turn it is. It returns false once
// the first verdict is to be made, and otherwise sets the timer.
func (m *Machine) awaitAnswers(now time.Time, timer bool) (waiting bool) {
	r, w := &m.round, &m.wait
	var turn time.Time
	for {
		var enough bool
		if w.stages.left() || w.ruleDenies || r.running > 0 && (w.graceBegan.IsZero() || r.rules != nil) {
			enough = m.enough(now)
		}
		if enough && w.graceBegan.IsZero() {
			w.graceBegan = now
		}
		if w.stages.left() && !enough {
			w.graceBegan = time.Time{}
		}
		calls := len(r.lookups)
		if turn = m.askFallbacks(now); len(r.lookups) > calls && (w.stages.left() || w.ruleDenies) {
			continue // the cache may have answered
		}
		if enough || !w.stages.left() {
			break
		}
		if !m.stageIsOver(now) {
			turn = earliest(turn, w.stages.end)
			break
		}
		m.startStage(now)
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

// askFallbacks asks those whose turn it is, and says when the next one's is.
func (m *Machine) askFallbacks(now time.Time) (turn time.Time) {
	for i := range m.round.legs {
		l := &m.round.legs[i]
		if l.Fallback == "" || l.primary == nil || l.fallback != nil || !l.primary.unavailable() {
			continue
		}
		// A provider that has a fallback gets the first half of its time to itself.
		from, until := m.timeOf(l.primary)
		at := earliest(l.began.Add(m.wait.deadline.Sub(l.began)/2), from.Add(until.Sub(from)/2))
		if l.primary.done || !now.Before(at) {
			l.fallback = m.ask(now, l.Fallback)
		} else {
			turn = earliest(turn, at)
		}
	}
	return turn
}

// timeOf gives the span for which a call is waited for. Grace cuts short a call
// about a watched fact only after a denial, or where the config asks for it.
func (m *Machine) timeOf(c *lookup) (from, until time.Time) {
	w, plan := &m.wait, m.order.Plan
	if w.graceBegan.IsZero() || c.sees.Has(plan.watched()) && !plan.GraceCutsAll && !m.round.denies() && !w.ruleDenies {
		return w.began, w.deadline
	}
	return w.graceBegan, earliest(w.deadline, w.graceBegan.Add(plan.Grace))
}

// awaits reports whether a call still runs and could change the verdict.
func (r *round) awaits(c *lookup) bool {
	if c.done {
		return false
	}
	deciding := r.policy.Vetoes() | r.policy.Require | r.policy.RequireAll | r.rules.facts()
	return c.sees.Has(r.order.Plan.watched()) || slices.ContainsFunc(r.legs, func(l leg) bool {
		if l.primary == c { // unless its fallback has settled all that matters of it
			return l.fallback == nil || !l.fallback.answered() || c.sees&deciding&^l.fallback.facts.Known != 0 ||
				c.sees.Has(r.policy.RequireAll) && r.weighted(l.Fallback)
		}
		return l.fallback == c && l.primary.unavailable()
	})
}

// enough reports whether the answers in hand give a denial, or an ok that needs no
// further stage. Calls that still run count as unavailable.
func (m *Machine) enough(now time.Time) bool {
	r, w := &m.round, &m.wait
	if r.running == len(r.lookups) {
		return w.ruleDenies
	}
	if r.denies() {
		return true
	}
	signals, result := r.fuse(now, false, make([]signal, usualLegs))
	if w.ruleDenies = r.rules.denies(); w.ruleDenies || result.Status != fusion.OK || !w.stages.left() {
		return w.ruleDenies || result.Status == fusion.OK
	}
	if !r.maySkip(now, signals, &result) {
		return false
	}
	if r.order.Plan.MaxStale == 0 {
		return true
	}
	// The verdict will have stale answers too, which can bring bad news or name another carrier.
	signals, result = r.fuse(now, true, signals)
	return result.Status == fusion.OK && r.maySkip(now, signals, &result)
}

// earliest takes the zero time for "never".
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
