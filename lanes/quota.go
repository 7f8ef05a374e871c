package lanes

import (
	"math"
	"time"
)

// A learned quota may be too low. The only way to find out is to exceed it, and
// a throttled call pauses live calls too. So the quota is kept for a while, then
// grows, and is finally forgotten.
const (
	quotaStands       = time.Minute
	quotaDoublesEvery = 20 * time.Second
	quotaMemory       = 4 * time.Minute
)

// quota is a provider's limit on calls a second, as learned from its throttling.
// Background calls get what live calls leave of it. Live calls are never held back.
type quota struct {
	starts         []*Call // of the last second, oldest first
	lastBackground time.Time

	calls     int // a second; zero if none is known
	learnedAt time.Time
	nextStart time.Time // of a background call, given the starts so far
}

// Throttled says that the provider refused a seated call as over its rate limit.
// Call it before Leave.
func (b *Bulkhead) Throttled(now time.Time, c *Call) {
	q := &b.quota
	// One of a burst that is known, or one that holding background calls back would not have helped.
	if !c.started.After(q.learnedAt) || c.started.Sub(q.lastBackground) >= time.Second {
		return
	}
	// Calls reach the provider in any order, so the quota is the number of the last
	// second's calls that it answers. If that comes to none, this is an outage.
	q.calls, q.learnedAt = 0, now
	for _, recent := range q.starts {
		if !recent.unanswered {
			recent.inQuotaOf = now
			q.calls++
		}
	}
}

// unanswered notes that c has ended with no answer.
func (q *quota) unanswered(c *Call) {
	if c.unanswered = true; q.calls > 0 && c.inQuotaOf.Equal(q.learnedAt) {
		q.calls--
	}
}

func (q *quota) known(now time.Time) bool { return q.calls > 0 && now.Sub(q.learnedAt) < quotaMemory }

// spend notes that c starts.
func (q *quota) spend(now time.Time, c *Call) {
	for len(q.starts) > 0 && now.Sub(q.starts[0].started) >= time.Second {
		q.starts = q.starts[1:]
	}
	q.starts = append(q.starts, c)
	if c.Work != Live {
		q.lastBackground = now
	}
	if !q.known(now) {
		return
	}
	calls := float64(q.calls)
	rate := max(calls/2, calls-headroomFactor*math.Sqrt(calls))
	rate *= math.Exp2(max(0, now.Sub(q.learnedAt)-quotaStands).Seconds() / quotaDoublesEvery.Seconds())
	// A late timer loses no start, and a burst of live calls is forgotten after a second.
	owed := max(q.nextStart.Sub(now), -timerSlack) + seconds(1/rate)
	q.nextStart = now.Add(min(owed, time.Second))
}

// next is when a background call may start.
func (q *quota) next(now time.Time) time.Time {
	if q.known(now) && q.nextStart.After(now) {
		return q.nextStart
	}
	return now
}
