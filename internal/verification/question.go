package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

const (
	// laneSlack is how long an order may wait in its lane and still be asked about
	// the plain swap window. A provider that says only "none in 24 hours" could
	// not answer for 24 hours and a few milliseconds.
	laneSlack = time.Minute
	// SeatWait is the longest that a job's call may wait for a seat.
	SeatWait = 10 * time.Second
)

// question is what a run wants to know: the order's facts, with swaps counted
// from swap_window before the request. So waiting lets no swap age out.
type question struct {
	order *Order
	// stretched is set when so much time has passed that providers must be asked
	// about a longer window than swap_window.
	stretched bool
}

// windowAt is how far back an answer that is asked for at this time must look.
func (q question) windowAt(at time.Time) time.Duration {
	return q.order.Plan.SwapWindow + at.Sub(q.order.Received)
}

// windowToAsk is the window of a call that is started now.
func (q question) windowToAsk(now time.Time) time.Duration {
	if !q.stretched {
		return q.order.Plan.SwapWindow
	}
	return max(q.windowAt(now), q.order.Plan.SwapWindow) + SeatWait
}

// WindowAfter is the window to ask about when a lookup that began with this one
// has polled for so long, so that no swap ages out meanwhile.
func (p *Plan) WindowAfter(window, polled time.Duration) time.Duration {
	if window == p.SwapWindow && polled <= laneSlack {
		return window
	}
	return window + polled + SeatWait
}

// factsIn gives what an answer, which may be old or to another question, says about this one.
func (q question) factsIn(a *Answer) fusion.Answer {
	facts := a.Facts
	if !a.LastVerified.Equal(q.order.LastVerified) {
		facts.Known &^= fusion.Reassigned
		facts.Bad &^= fusion.Reassigned
	}
	window := q.windowAt(a.AskedAt)
	bad, known := a.Swap.Within(a.AskedAt, window)
	if !known && !q.stretched {
		_, known = a.Swap.Within(a.AskedAt, q.order.Plan.SwapWindow)
	}
	// An answer from before the window began cannot call it clean.
	if bad || known && window > 0 {
		facts.Set(fusion.SIMSwap, bad)
	}
	return facts
}

// reusable gives a cached answer that makes a call needless: fresh enough,
// whole, and to a question that covers this one.
func (q question) reusable(now time.Time, p *Provider) *Answer {
	a := p.Cached.latest(now, q.order.Plan.ReuseFor)
	if a == nil || a.Missing|a.Rejected != 0 || p.Sees&^a.Asked != 0 {
		return nil
	}
	// Some packages add no fact, but a carrier or a swap's date.
	if slices.ContainsFunc(p.Packages, func(name string) bool { return !slices.Contains(a.Packages, name) }) {
		return nil
	}
	facts := q.factsIn(a)
	unsettled := p.Sees &^ facts.Known
	switch {
	case facts.Empty(),
		unsettled.Has(fusion.Reassigned) && !a.LastVerified.Equal(q.order.LastVerified),
		unsettled.Has(fusion.SIMSwap) && (a.SwapWindow < q.windowToAsk(now) || a.Swap != fusion.Swap{}):
		return nil
	}
	return a
}

// badNews is bad facts from an earlier answer. They stand until an answer knows better.
type badNews struct {
	facts     fusion.Facts
	swappedAt time.Time
}

// badNewsIn gives the bad facts of the cached answers that this plan may use.
func (q question) badNewsIn(now time.Time, c Cached) (news badNews) {
	maxAge := max(q.order.Plan.ReuseFor, q.order.Plan.MaxStale)
	var newer fusion.Facts
	for _, a := range c.answers {
		if maxAge <= 0 || now.Sub(a.AskedAt) > maxAge {
			break
		}
		facts := q.factsIn(a)
		if (facts.Bad &^ newer).Has(fusion.SIMSwap) {
			news.swappedAt = a.Swap.At
		}
		news.facts |= facts.Bad &^ newer
		newer |= facts.Known
	}
	return news
}
