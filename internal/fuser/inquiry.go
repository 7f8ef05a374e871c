package fuser

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// terms are how one inquiry is run.
type terms struct {
	arrived  time.Time // its place in the queues for seats
	deadline time.Time
	recheck  bool
	started  func()
}

// inquiry is one round of asking about an order. One goroutine owns it; each
// call runs on its own and is handed back through ended.
type inquiry struct {
	terms
	f      *Fuser
	order  *verdicts.Order
	query  carrier.Query
	policy fusion.Policy
	began  time.Time

	legs  []leg
	calls []*call
	ended chan *call
	// running counts the calls that have not been handed back.
	running int
	// seen gathers the bad facts of every answer, used in the verdict or not.
	seen fusion.Facts

	// waiting ends with the wait for providers. Calls that have begun go on.
	waiting     context.Context
	stopWaiting context.CancelFunc

	unseated     atomic.Int32
	allSeated    atomic.Int64 // nanoseconds after began
	providerWait time.Duration
}

// leg is one weighted provider's way down the chain.
type leg struct {
	*verdicts.Weighted
	// reused is an answer fresh enough to make no call.
	reused            *reading
	primary, fallback *call
}

// laneSlack is how long an order may wait in its lane before the swap window
// is stretched to make up for it. Providers that only say "none in 24 hours"
// could not answer for 24 hours and a few milliseconds.
const laneSlack = time.Minute

func (f *Fuser) inquire(o *verdicts.Order, t terms) *inquiry {
	q := &inquiry{terms: t, f: f, order: o, policy: o.Plan.Policy, began: time.Now()}
	q.query = carrier.Query{Phone: o.Phone, SwapWindow: o.Plan.SwapWindow, LastVerified: o.LastVerified}
	// Waiting must not let a swap age out of the window.
	if waited := q.began.Sub(o.Received); t.recheck || waited > laneSlack {
		q.query.SwapWindow += max(0, waited)
	}
	q.waiting, q.stopWaiting = context.WithCancel(context.Background())
	q.legs = make([]leg, len(o.Plan.Providers))
	q.ended = make(chan *call, 2*len(q.legs))
	return q
}

// decide waits until the answers are in, or not worth waiting for.
func (q *inquiry) decide() decision {
	q.f.active.Add(1)
	defer q.f.active.Add(-1)

	q.unseated.Store(1)
	for i := range q.legs {
		l := &q.legs[i]
		l.Weighted = &q.order.Plan.Providers[i]
		if l.reused = q.reusable(l.Name); l.reused == nil {
			l.primary = q.ask(l.Name, true)
		}
	}
	q.seated()

	q.wait()
	q.stopWaiting()
	if q.unseated.Load() == 0 {
		q.providerWait = time.Since(q.began) - time.Duration(q.allSeated.Load())
	}
	d := q.conclude()
	q.f.reach.report(q.calls...)
	return d
}

// seated notes that one more of the first calls waits for no seat.
func (q *inquiry) seated() {
	q.allSeated.Store(int64(time.Since(q.began)))
	if q.unseated.Add(-1) == 0 {
		q.started()
	}
}

func (q *inquiry) wait() {
	// A provider that has a fallback gets half of the time to itself.
	fallbackTurn := q.began.Add(q.deadline.Sub(q.began) / 2)
	deadline, graced := q.deadline, q.recheck
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	for {
		now := time.Now()
		open, mayFallBack := q.advance(!now.Before(fallbackTurn))
		if !open || !now.Before(deadline) {
			return
		}
		if !graced && q.enough() {
			graced, deadline = true, earliest(deadline, now.Add(q.order.Plan.Grace))
			fallbackTurn = earliest(fallbackTurn, now.Add(q.order.Plan.Grace/2))
		}
		if mayFallBack {
			timer.Reset(fallbackTurn.Sub(now))
		} else {
			timer.Reset(deadline.Sub(now))
		}
		select {
		case c := <-q.ended:
			q.receive(c)
		case <-timer.C:
		}
		for len(q.ended) > 0 { // an answer in hand beats the clock
			q.receive(<-q.ended)
		}
	}
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// advance moves legs down the chain. It reports whether any still waits for a
// call, and whether any of those has a fallback yet to try.
func (q *inquiry) advance(fallbackTurn bool) (open, mayFallBack bool) {
	for i := range q.legs {
		l := &q.legs[i]
		if l.reused != nil || l.primary.done && !l.primary.unavailable() {
			continue
		}
		if l.Fallback != "" && l.fallback == nil {
			if l.primary.done || fallbackTurn {
				l.fallback = q.ask(l.Fallback, false)
			} else {
				mayFallBack = true
			}
		}
		switch {
		case l.fallback != nil && l.fallback.answered() && !q.stillNeeded(l):
		case !l.primary.done, l.fallback != nil && !l.fallback.done:
			open = true
		}
	}
	return open, mayFallBack
}

// stillNeeded reports whether a leg's provider may yet settle a deciding fact
// that its fallback did not.
func (q *inquiry) stillNeeded(l *leg) bool {
	deciding := q.policy.Vetoes() | q.policy.Require
	return !l.primary.done && l.primary.sees&deciding&^q.answerOf(l.fallback.reading).Known != 0
}

// enough reports whether the answers in hand settle it, with the rest counted
// as unavailable.
func (q *inquiry) enough() bool {
	if q.running == len(q.calls) && len(q.calls) >= len(q.legs) {
		return false // there are none yet
	}
	signals := make([]fusion.Signal, len(q.legs))
	for i := range q.legs {
		signals[i] = q.signal(&q.legs[i], q.outcome(&q.legs[i], false))
	}
	r := fusion.Fuse(q.policy, signals, q.seen)
	return r.Status == fusion.OK || r.Status == fusion.Vetoed && r.Decision == fusion.Deny
}

func (q *inquiry) receive(c *call) {
	q.running--
	c.done = true
	// Our own waiting put a swap out of its sight, so someone else must rule one out.
	if c.shortSighted && q.query.SwapWindow > q.order.Plan.SwapWindow {
		q.policy.Require |= fusion.SIMSwap & q.policy.Vetoes()
	}
	if c.reading != nil {
		q.seen |= q.answerOf(c.reading).Bad
	}
}

// nextStraggler waits for a call that outlived the wait, if there is one.
func (q *inquiry) nextStraggler(ctx context.Context) bool {
	if q.running == 0 {
		return false
	}
	select {
	case c := <-q.ended:
		q.receive(c)
		q.f.reach.report(c)
		return true
	case <-ctx.Done():
		return false
	}
}

// finish sees every call out, so that health hears what really happened.
func (q *inquiry) finish() {
	q.stopWaiting()
	for q.running > 0 {
		q.nextStraggler(context.Background()) // the providers' timeouts bound this
	}
}
