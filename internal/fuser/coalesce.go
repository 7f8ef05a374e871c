package fuser

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/lanes"
)

// lookupOrShare makes the call, unless reuse_for would serve the request from one that
// is under way. Sharing must not cost a request its answer. So if that call fails or is
// slow, its sharers hedge with a second, which they also share, and take the first good result.
func (r *run) lookupOrShare(c *lookup, target *target) {
	o := r.order
	if r.work != lanes.Live || o.Plan.ReuseFor == 0 {
		r.lookupInSteps(c, target)
		return
	}
	key := flightKey{o.Tenant, o.Phone, target.Adapter, c.query.SwapWindow, o.LastVerified.UnixNano(), o.Class == lanes.P0}
	first, own := r.f.flights.join(key, o, func(f *flight) bool { return r.mayShare(f, c.provider) })
	if own {
		r.lookupInSteps(c, target)
		r.f.flights.end(key, first, c.result)
		return
	}

	c.seated.Store(true) // it needs no seat
	if c.opening {
		c.opening = false
		r.start.seated()
	}
	slow := time.NewTimer(r.hedgeDelay(first))
	defer slow.Stop()
	select {
	case <-first.done:
	case <-slow.C:
	case <-r.waiting.Done():
	}
	// Once the verdict is made, a run starts no call. A follow-up does, if this one fails.
	if first.over() && first.settles() || r.waiting.Err() != nil {
		r.adopt(c, r.awaitBest(first, first))
		return
	}

	second, own := r.f.flights.join(key, o, func(f *flight) bool { return f != first && r.mayShare(f, c.provider) && r.hedgeDelay(f) > 0 })
	if own {
		// It has a goroutine of its own, since the first may yet answer before it does.
		hedge := &lookup{provider: c.provider, country: c.country, query: c.query, result: c.result}
		r.hedges.Go(func() {
			r.lookupInSteps(hedge, target)
			r.f.flights.end(key, second, hedge.result)
			r.f.connectivity.report(hedge)
		})
	}
	best := r.awaitBest(first, second)
	if best != nil && best.order != o && best.result.Reason == verification.ReasonBulkheadFull && r.waiting.Err() == nil {
		r.lookupInSteps(c, target) // the others ran out of time to wait for a seat, and this one has not
		return
	}
	r.adopt(c, best)
}

// mayShare holds another request's call to the rules of the cache.
func (r *run) mayShare(f *flight, provider string) bool {
	if f.over() && (!f.settles() || !f.ended.After(r.arrived)) { // a later request has the cache
		return false
	}
	outdated := slices.ContainsFunc(r.known, func(p verification.Provider) bool { return p.Name == provider && p.Cached.Outdates(f.began) })
	return !outdated && time.Since(f.began) <= r.order.Plan.ReuseFor && !r.f.Verdicts.Erased(f.order)
}

// hedgeDelay is how much longer the request relies on one call alone: until that has run
// for half of the request's deadline, or the request has used half of the time it has left.
func (r *run) hedgeDelay(f *flight) time.Duration {
	from, now := r.arrived, time.Now()
	if !r.order.Waiting {
		from = r.start.began
	}
	left := from.Add(r.order.Deadline).Sub(now)
	return when.Earliest(f.began.Add(r.order.Deadline/2), now.Add(left/2)).Sub(now)
}

// awaitBest gives the first of two calls to bring an answer, or else the second's failure.
// It gives nil if the run ends first.
func (r *run) awaitBest(first, second *flight) *flight {
	firstDone, secondDone := first.done, second.done
	for firstDone != nil || secondDone != nil {
		select {
		case <-firstDone:
			if first.settles() {
				return first
			}
			firstDone = nil
		case <-secondDone:
			if second.settles() || second.result.Answer != nil {
				return second
			}
			secondDone = nil
		case <-r.polling.Done():
			return nil
		}
	}
	if first.result.Answer != nil { // a partial answer is better than none
		return first
	}
	return second
}

// adopt ends a lookup with a flight's result.
func (r *run) adopt(c *lookup, f *flight) {
	if f == nil {
		c.result.Reason = verification.ReasonTimeout
		return
	}
	c.result = f.result
	if f.order != r.order {
		c.result.Shared, c.result.Probe = true, false
		r.f.cache.use(r.order) // so that erasing this request's account finds the answer
	}
}
