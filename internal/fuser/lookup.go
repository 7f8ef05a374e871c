package fuser

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
)

// lookup is one provider being asked, or refused before that.
type lookup struct {
	provider, country string
	query             carrier.Query
	// opening is set for the calls that a run begins with.
	opening bool
	seated  atomic.Bool
	// waiting ends its wait for a seat.
	waiting context.Context
	steps

	// The run may read the rest once the call is handed back.
	result verification.LookupEnded
	// attempt is what the breakers have yet to be told, if anything.
	attempt *breakers.Attempt
	began   time.Time
	// silent is set when nothing at all came back.
	silent bool
}

// ask starts a call, which is handed back through r.ended.
func (r *run) ask(ask verification.Ask) {
	o := r.order
	c := &lookup{
		provider: ask.Provider, country: o.Country, opening: r.start.opening,
		query:  carrier.Query{Phone: o.Phone, SwapWindow: ask.SwapWindow, LastVerified: o.LastVerified},
		result: verification.LookupEnded{Provider: ask.Provider},
	}
	r.running = append(r.running, c)

	if slices.Contains(r.withheld, c.provider) {
		c.result.Blocked, c.result.Reason = true, verification.ReasonUnavailable
		r.ended <- c
		return
	}
	target, err := r.target(c.provider)
	if err != nil {
		r.f.Log.Warn("a provider cannot be asked", "provider", c.provider, "err", err)
		c.result.Reason = verification.ReasonUnavailable
		r.ended <- c
		return
	}
	if permit := r.f.permit(r.work, c.provider, c.country); !permit.Allowed && !permit.NeedsProbe {
		c.block(permit)
		r.ended <- c
		return
	}
	if c.opening {
		r.start.unseated.Add(1)
	}
	r.f.workers.Go(func() {
		r.lookupOrShare(c, target)
		r.ended <- c
	})
}

func (c *lookup) block(permit breakers.Permit) {
	c.result.Blocked, c.result.Reason, c.result.RetryAt = true, verification.Reason(permit.Reason), permit.RetryAt
}

// permit asks the budget and the breakers. A fuser that is cut off leaves jobs to the others.
func (f *Fuser) permit(work lanes.Work, provider, country string) breakers.Permit {
	switch refusal, spent := f.overBudget(provider); {
	case spent:
		return refusal
	case work == lanes.Live:
		return f.Breakers.Check(provider, country)
	case f.connectivity.cutOff.Load():
		return breakers.Permit{Reason: string(verification.ReasonUnavailable)}
	}
	return f.Breakers.CheckBackground(provider, country)
}

// lookup makes the call. A request's deadline ends only the wait for it, so the
// provider is judged on its own timeout.
func (r *run) lookup(c *lookup, target *target) {
	ctx, evict := context.WithCancel(r.calling)
	defer evict()
	queued := time.Now()
	seat, err := r.takeSeat(c, target, evict)
	c.seated.Store(err == nil)
	r.releaseStart(c)
	if c.opening {
		r.holdStart(c, target, time.Since(queued))
		r.start.seated()
	}
	if err != nil {
		c.result.Reason = verification.ReasonBulkheadFull
		return
	}

	if r.f.Verdicts.Erased(r.order) { // a request that shares the call then makes its own
		seat.Release(false)
		c.result.Reason = verification.ReasonBulkheadFull
		return
	}
	permit := r.permitStep(ctx, c, target) // it may have opened during the wait
	if !permit.Allowed {
		seat.Release(false)
		c.block(permit)
		return
	}

	c.began = time.Now()
	ctx, cancel := context.WithTimeout(ctx, target.timeout)
	defer cancel()
	result := target.Lookup(ctx, c.query)
	latency := time.Since(c.began)
	r.charge(c, target, &result)
	cancelled := (seat.Evicted() || r.calling.Err() != nil) && result.Class == carrier.TimedOut
	pause := result.Class == carrier.Throttled && !result.Narrow && seat.Throttled(result.RetryAfter)
	seat.Release(result.Class == carrier.Answered || result.Class == carrier.NoData || result.Next != nil)
	if result.Next != nil {
		c.next = result.Next
		r.f.connectivity.gotReply()
		return
	}

	c.silent = result.Unreached || result.Broken || result.Class == carrier.TimedOut && !cancelled
	if !c.silent && !cancelled {
		r.f.connectivity.gotReply()
	}
	c.attempt = &breakers.Attempt{
		Permit: permit, Phone: c.query.Phone, Result: breakerResult(&result), Latency: latency, Ignored: cancelled,
		OwnCredentials: target.ownCredentials, RetryAfter: result.RetryAfter, Refused: result.PartRefused, Detail: result.Detail,
	}
	if result.Class == carrier.Answered && result.PartFailed.Has(r.order.Plan.Policy.Vetoes()) {
		c.attempt.Result = breakers.Failed
	}
	// None of these is an outage. The bulkhead deals with a quota, and with a queue of our
	// own making. Only a call whose process was frozen outlasts its timeout.
	quota := c.attempt.Result == breakers.Throttled && !pause
	ownQueue := seat.QueuedInProvider() && (result.Class == carrier.TimedOut || c.attempt.Result == breakers.Good)
	frozen := latency > target.timeout+time.Second
	if quota || ownQueue || frozen {
		c.attempt.Result = breakers.Inconclusive
	}
	// These are reported at once, and not with the run's other calls. While a slower
	// provider is awaited, a probe's lease could run out, and a pause would come late.
	if permit.Lease != 0 || pause {
		c.attempt.Ignored = cancelled || r.f.connectivity.cutOff.Load()
		r.f.connectivity.publish([]breakers.Attempt{*c.attempt})
		c.attempt, c.result.Probe = nil, permit.Lease != 0
	}
	c.read(&result, target, latency)
	if result.Class == carrier.Answered {
		r.f.cache.put(r.order, c.provider, c.result.Answer)
	}
	target.metrics.count(r.order.Tenant, &result, latency, cancelled)
}

// breakerResult says what a lookup showed about its provider's health.
func breakerResult(result *carrier.Result) breakers.Result {
	switch result.Class {
	case carrier.Answered:
		return breakers.Good
	case carrier.NoData:
		return breakers.NoData
	case carrier.Unavailable, carrier.TimedOut:
		return breakers.Failed
	case carrier.BadRequest:
		return breakers.BadRequest
	case carrier.Throttled:
		if !result.Narrow {
			return breakers.Throttled
		}
	case carrier.Account:
		if !result.Narrow {
			return breakers.AccountFault
		}
	}
	return breakers.Inconclusive
}

func (r *run) takeSeat(c *lookup, target *target, evict func()) (*bulkhead.Seat, error) {
	want := bulkhead.Lookup{
		Provider: c.provider, Country: c.country, Arrived: r.arrived, Evict: evict, Continues: c.query.Resume != nil,
		Work: r.work, Urgent: r.order.Class == lanes.P0 && r.work == lanes.Live,
	}
	if target.ownCredentials {
		want.Account = c.country
	}
	if r.work == lanes.Live {
		r.expected[c.provider].Came()
		defer r.expected[c.provider].End()
		return r.f.Bulkheads.Acquire(c.waiting, want)
	}
	ctx, cancel := context.WithTimeout(c.waiting, verification.SeatWait)
	defer cancel()
	if r.work == lanes.Recheck {
		select {
		case r.f.refreshing <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if c.opening { // a new recheck only waits for room there, and keeps none
			<-r.f.refreshing
		} else {
			defer func() { <-r.f.refreshing }()
		}
	}
	return r.f.Bulkheads.Acquire(ctx, want)
}

// read puts an adapter's result in the machine's terms.
func (c *lookup) read(result *carrier.Result, target *target, latency time.Duration) {
	e := &c.result
	e.Reached, e.Narrow, e.WindowTooLong = !result.Unreached, result.Narrow, result.WindowTooLong
	e.Declined = result.Declined
	if result.RetryAfter > 0 {
		e.RetryAt = time.Now().Add(result.RetryAfter)
	}
	switch {
	case result.Class != carrier.Answered:
		e.Reason = verification.Reason(result.Class)
	case result.PartFailed != 0:
		e.Reason = verification.ReasonUnavailable
	case result.PartThrottled != 0:
		e.Reason = verification.Reason(carrier.Throttled)
	case result.PartRefused != 0:
		e.Reason = verification.ReasonAccount
	case result.PartRejected != 0:
		e.Reason = verification.ReasonBadRequest
	}
	if result.Class == carrier.Answered || result.Class == carrier.NoData {
		e.Answer = &verification.Answer{
			Facts: result.Facts, Swap: result.Swap, Carrier: result.Carrier, LineType: result.LineType,
			Missing: result.PartFailed | result.PartThrottled | result.PartRefused, Rejected: result.PartRejected,
			Asked: target.Sees(c.query), Packages: target.settings.Packages, SwapWindow: c.query.SwapWindow, LastVerified: c.query.LastVerified,
			AskedAt: c.began, Latency: latency,
		}
	}
}
