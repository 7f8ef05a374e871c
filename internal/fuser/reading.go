package fuser

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
)

// reading is a provider's answer, with the question that it was an answer to.
// It is never changed once made.
type reading struct {
	facts             fusion.Answer
	swap              fusion.Swap
	carrier, lineType string

	query carrier.Query
	// asked are the facts asked about; missing, those whose part failed.
	asked, missing fusion.Facts
	askedAt        time.Time
	latency        time.Duration
}

// answerOf gives what a reading, which may be old or for another window, says
// about this inquiry's question.
func (q *inquiry) answerOf(r *reading) fusion.Answer {
	a := r.facts
	if !r.query.LastVerified.Equal(q.query.LastVerified) {
		a.Known &^= fusion.Reassigned
		a.Bad &^= fusion.Reassigned
	}
	at := earliest(r.askedAt, q.began)
	window := q.query.SwapWindow - q.began.Sub(at)
	// A reading from before the window began cannot call it clean.
	if bad, known := r.swap.Within(at, window); bad || known && window > 0 {
		a.Set(fusion.SIMSwap, bad)
	}
	return a
}

// reusable gives a cached reading that makes a call needless: fresh enough,
// whole, and to a question that covers ours.
func (q *inquiry) reusable(provider string) *reading {
	r := q.cached(provider, q.order.Plan.ReuseFor)
	if r == nil || r.missing != 0 {
		return nil
	}
	target, err := q.f.adapters.get(q.f.env.Config.Get(), provider, q.order.Country)
	if err != nil {
		return nil
	}
	sees := target.Sees(q.query)
	unsettled := sees &^ q.answerOf(r).Known
	switch {
	case sees&^r.asked != 0,
		unsettled.Has(fusion.Reassigned) && !r.query.LastVerified.Equal(q.query.LastVerified),
		unsettled.Has(fusion.SIMSwap) && (r.query.SwapWindow < q.query.SwapWindow || r.swap != fusion.Swap{}):
		return nil
	}
	return r
}

// cached gives the provider's last reading, if it is no older than maxAge and
// has anything to say.
func (q *inquiry) cached(provider string, maxAge time.Duration) *reading {
	if maxAge <= 0 {
		return nil
	}
	r := q.f.cache.get(q.order.Phone, provider)
	if r == nil || time.Since(r.askedAt) > maxAge || q.answerOf(r).Empty() {
		return nil
	}
	return r
}
