package fuser

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/tune"
	"github.com/fuseline/fuseline/lanes"
)

// Why a provider gave no answer. The carrier classes name the other reasons.
const (
	reasonBulkheadFull = "bulkhead_full"
	reasonTimeout      = string(carrier.TimedOut)
	reasonUnavailable  = string(carrier.Unavailable)
	reasonNoData       = string(carrier.NoData)
	reasonBadRequest   = string(carrier.BadRequest)
)

// call is one provider being asked, or refused before that.
type call struct {
	provider, country string
	// sees are the facts that it is asked about.
	sees   fusion.Facts
	seated atomic.Bool

	// The inquiry sets done when the call is handed back, and may then read the rest.
	done    bool
	reading *reading
	reason  string
	retryAt time.Time
	// outcome is what health has yet to hear, if anything.
	outcome *breakers.Call
	began   time.Time
	// silent is set when nothing at all came back.
	silent bool
	// shortSighted is set when it could not look as far back for a swap as it was asked to.
	shortSighted bool
}

func (c *call) answered() bool { return c.done && c.reading != nil }

// unavailable tells an outage, which moves down the chain, from "no data".
func (c *call) unavailable() bool {
	return !c.done || c.reading == nil && c.reason != reasonNoData && c.reason != reasonBadRequest
}

// ask starts a call, unless the inquiry already has one to that provider.
func (q *inquiry) ask(provider string, first bool) *call {
	for _, c := range q.calls {
		if c.provider == provider {
			return c
		}
	}
	c := &call{provider: provider, country: q.order.Country}
	q.calls = append(q.calls, c)

	target, err := q.f.adapters.get(q.f.env.Config.Get(), provider, c.country)
	if err != nil {
		q.f.env.Log.Warn("a provider cannot be asked", "provider", provider, "err", err)
		c.done, c.reason, c.sees = true, reasonUnavailable, ^fusion.Reassigned // it may be the one that sees a swap
		return c
	}
	c.sees = target.Sees(q.query)
	if permit := q.f.Breakers.Check(provider, c.country); !permit.Allowed && !permit.NeedsProbe {
		c.done, c.reason, c.retryAt = true, permit.Reason, permit.RetryAt
		return c
	}
	q.running++
	if first {
		q.unseated.Add(1)
	}
	go func() {
		tune.GrowStack()
		q.run(c, target, first)
		q.ended <- c
	}()
	return c
}

// run makes the call. Its context is not the request's: the deadline ends the
// wait, and the provider is judged on its own timeout.
func (q *inquiry) run(c *call, target *target, first bool) {
	ctx, evict := context.WithCancel(context.Background())
	defer evict()
	seat, err := q.f.Bulkheads.Acquire(q.waiting, bulkhead.Call{
		Provider: c.provider, Country: c.country, Arrived: q.arrived, Evict: evict,
		Urgent: q.order.Class == lanes.P0 && !q.recheck,
	})
	c.seated.Store(err == nil)
	if first {
		q.seated()
	}
	if err != nil {
		c.reason = reasonBulkheadFull
		return
	}

	permit := q.f.Breakers.Check(c.provider, c.country) // it may have opened during the wait
	if permit.NeedsProbe {
		permit = q.f.Breakers.ClaimProbe(ctx, permit, target.timeout)
	}
	if !permit.Allowed {
		seat.Release(false)
		c.reason, c.retryAt = permit.Reason, permit.RetryAt
		return
	}

	c.began = time.Now()
	ctx, cancel := context.WithTimeout(ctx, target.timeout)
	defer cancel()
	result := target.Lookup(ctx, q.query)
	latency := time.Since(c.began)
	evicted := seat.Evicted() && result.Class == carrier.TimedOut
	seat.Release(result.Class == carrier.Answered || result.Class == carrier.NoData)

	c.silent = result.Unreached || result.Broken || result.Class == carrier.TimedOut && !evicted
	if !c.silent && !evicted {
		q.f.reach.heard()
	}
	c.outcome = &breakers.Call{
		Permit: permit, Phone: q.query.Phone, Class: result.Class, Latency: latency, Ignored: evicted, Narrow: result.Narrow,
		OwnCredentials: target.ownCredentials, RetryAfter: result.RetryAfter, Refused: result.PartRefused, Detail: result.Detail,
	}
	if result.Class == carrier.Answered && result.PartFailed.Has(q.order.Plan.Policy.Vetoes()) {
		c.outcome.Class = carrier.Unavailable
	}
	if permit.Lease != 0 { // a probe's lease would run out beside a slower provider
		c.outcome.Ignored = evicted || q.f.reach.cutOff.Load()
		q.f.reach.publish([]breakers.Call{*c.outcome})
		c.outcome = nil
	}
	q.interpret(c, &result, latency)
	q.f.metrics.countCall(c.provider, q.order.Tenant, &result, latency, evicted)
}

func (q *inquiry) interpret(c *call, result *carrier.Result, latency time.Duration) {
	c.shortSighted = result.Swap.Clean && result.Swap.Period < q.query.SwapWindow ||
		result.Class == carrier.BadRequest && c.sees.Has(fusion.SIMSwap)
	if result.Class != carrier.Answered {
		c.reason = string(result.Class)
		if result.RetryAfter > 0 {
			c.retryAt = time.Now().Add(result.RetryAfter)
		}
		return
	}
	r := &reading{
		facts: result.Facts, swap: result.Swap, carrier: result.Carrier, lineType: result.LineType,
		query: q.query, asked: c.sees, missing: result.PartFailed | result.PartThrottled | result.PartRefused,
		askedAt: c.began, latency: latency,
	}
	switch {
	case result.PartFailed != 0:
		c.reason = reasonUnavailable
	case result.PartThrottled != 0:
		c.reason = string(carrier.Throttled)
	case result.PartRefused != 0:
		c.reason = string(carrier.Account)
	}
	if q.answerOf(r).Empty() { // such as "no swap" for too short a period, and nothing else
		if c.reason == "" {
			c.reason = reasonNoData
		}
		return
	}
	c.reading = r
	q.f.cache.put(c.provider, r)
}
