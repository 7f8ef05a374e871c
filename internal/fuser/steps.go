package fuser

import (
	"context"
	"time"

	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/verification"
)

// steps is what a lookup carries from one call to the next, if it takes several.
type steps struct {
	// next is set by a call that did not end the lookup.
	next *carrier.Next
	// probe is the permit of a breaker's probe, which is judged by the lookup's end.
	probe breakers.Permit
	// holdsStart is set while the lookup keeps its run from counting as started.
	holdsStart bool
}

// lookupInSteps calls the provider until the lookup is over. Each call takes a
// seat and has the provider's timeout, and the pauses between them have neither.
// The breaker hears only of the last call: the sum of five latencies, or even
// the longest of them, would make a healthy operator look slow.
//
// To the machine it is one long call, so an answer after the deadline is a late
// answer like any other. Nothing is stored in between: after a crash the order or
// job is run again, finds the provider unheard, and starts a new lookup.
func (r *run) lookupInSteps(c *lookup, target *target) {
	defer r.releaseStart(c)
	c.waiting = r.waiting
	r.lookup(c, target)
	if c.next == nil {
		return
	}
	began, window := c.began, c.query.SwapWindow
	c.opening = false
	for c.next != nil && bus.Pause(r.polling, c.next.Pause) {
		resume := c.next
		c.next, c.query.Resume = nil, resume
		c.query.SwapWindow = r.order.Plan.WindowAfter(window, time.Since(began))
		c.result = verification.LookupEnded{Provider: c.provider}

		// The verdict may be made by now, which ends the wait of calls that have not begun.
		var cancel context.CancelFunc
		c.waiting, cancel = context.WithTimeout(r.polling, verification.SeatWait)
		r.lookup(c, target)
		cancel()

		// Another lookup's 429 pauses the account. Starting afresh would only add to its load.
		if e := &c.result; e.Blocked && e.Reason == breakers.ReasonThrottled && e.RetryAt.Sub(began) < carrier.MaxPolling {
			c.next = &carrier.Next{Pause: time.Until(e.RetryAt), State: resume.State}
		}
	}
	if c.next != nil { // the run has ended in a pause
		c.result = verification.LookupEnded{Provider: c.provider, Reason: verification.ReasonTimeout}
	}
	c.result.Reached = true
	// A timeout after the first call is a failure, but not also a slow call: five
	// calls have five chances of one, which alone could fill the 5% that may be slow.
	if c.attempt != nil && c.attempt.Latency >= target.timeout {
		c.attempt.Latency = 0
	}
	if c.probe.Lease != 0 && !c.result.Probe { // it was given up, so another may probe
		r.f.connectivity.publish([]breakers.Attempt{{Permit: c.probe, Ignored: true}})
	}
}

// permitStep asks the breakers about one call, once it has its seat.
func (r *run) permitStep(ctx context.Context, c *lookup, target *target) breakers.Permit {
	if c.probe.Lease != 0 {
		return c.probe
	}
	permit := r.f.permit(r.work, c.provider, c.country)
	if permit.NeedsProbe {
		lasts := target.timeout
		if carrier.Polls(target.Adapter) {
			lasts = carrier.MaxPolling + 3*target.timeout // the request, the last poll, and the question itself
		}
		if permit = r.f.Breakers.ClaimProbe(ctx, permit, lasts); permit.Allowed {
			c.probe = permit
		}
	}
	return permit
}
