package lanes

import (
	"math"
	"slices"
	"time"
)

// This file reads a provider's throttling, as a quota or as an outage.

const (
	// A second shows a quota if at least this many of its calls, and this share
	// of them, were throttled.
	tellingThrottles, tellingShare = 2, 0.035
	// A learned quota may be too low, and only exceeding it can show that. So it
	// grows with the cube of its age: slowly at first, and to double in creepDoubles.
	creepDoubles = time.Minute
	learnedFor   = 2 * time.Minute
	// After a pause the second's other calls were never made, so all that is known
	// is that the quota is lower. It is then taken as this share of the calls.
	pausedShare = 0.8
	// throttlingGap is the time without a throttled call after which the next is a first one.
	throttlingGap = time.Minute

	// A provider that takes under brownoutShare of its usual calls a second has an
	// outage, until outageFor after its last throttled call.
	brownoutShare = 0.25
	usualSeconds  = 3600
	outageFor     = 10 * time.Second
	// A Retry-After of up to shortPause is how a limit by the second rounds up.
	// One of longPause or more is an outage.
	shortPause, longPause = time.Second, 10 * time.Second
)

// throttle notes a throttled call of any fuser, and reports whether the account should pause.
func (q *quota) throttle(now time.Time, t Throttle) (pause bool) {
	started := now.Add(-t.Age)
	q.throttled = q.throttled[after(q.throttled, now.Add(-logMemory)):]
	q.throttled = slices.Insert(q.throttled, after(q.throttled, started), started)
	q.secondsCalls--
	q.pauses = t.RetryAfter > shortPause

	first := now.Sub(q.lastThrottled) > throttlingGap
	if q.lastThrottled = now; first {
		q.throttlingSince = started
	}
	taken, _ := q.secondBefore(started)
	q.lastTaken = taken
	down := q.isBrownout(taken)
	if until := now.Add(t.RetryAfter + outageFor); until.After(q.outageUntil) && (t.RetryAfter >= longPause || down && !first) {
		q.outageUntil, q.learned = until, 0
	}
	return down || q.pauses || first && q.rate(now) == 0 || !q.rules.on(ruleLearnedQuota)
}

// secondBefore counts the calls that started in the second up to a throttled one.
// The provider had no more to give, so those it took are at least its quota.
func (q *quota) secondBefore(at time.Time) (taken, throttled int) {
	count := func(log []time.Time) int { return after(log, at) - after(log, at.Add(-time.Second)) }
	throttled = count(q.throttled)
	return max(0, count(q.starts)-throttled), throttled
}

func (q *quota) isBrownout(taken int) bool {
	return taken == 0 || float64(taken) < brownoutShare*q.usual && q.rules.on(ruleBrownout)
}

// answered learns from the last throttled call that started before c. That c was
// answered shows that the provider does not refuse everything.
func (q *quota) answered(now time.Time, c *Call) {
	if len(q.throttled) == 0 || !q.rules.on(ruleLearnedQuota) {
		return
	}
	i := after(q.throttled, c.started.Add(-1)) - 1
	if i < 0 || !q.throttled[i].After(q.judged) {
		return
	}
	q.judged = q.throttled[i]
	// Whatever pause it asked for is over.
	if until := q.lastThrottled.Add(outageFor); q.outageUntil.After(until) && c.started.After(q.lastThrottled) {
		q.outageUntil = until
	}
	taken, throttled := q.secondBefore(q.judged)
	switch {
	case q.judged.Sub(q.throttlingSince) < time.Second: // that second began before the throttling did
	case q.isBrownout(taken):
	case q.pauses:
		q.learn(now, math.Ceil(pausedShare*float64(taken)))
	case throttled < tellingThrottles || float64(throttled) < tellingShare*float64(taken+throttled):
	case q.configured > 0 && float64(taken) >= (1-2*tellingShare)*q.configured:
	default:
		q.learn(now, float64(taken))
	}
}

func (q *quota) learn(now time.Time, rate float64) {
	q.learned, q.learnedAt, q.outageUntil = rate, now, time.Time{}
}
