package lanes

import (
	"math"
	"slices"
	"time"
)

// This file reads a provider's throttling, as a quota, as an outage, or as neither.

const (
	// A quota shows clearly in at least clearThrottles throttled calls that are
	// clearShare of the calls in a second, or in clearSpan where calls are few.
	clearThrottles, clearShare, clearSpan = 6, 0.1, 5 * time.Second
	// Fewer throttled calls only correct a quota that is known. If they take it below
	// strayShare of the one that showed clearly, they have nothing to do with the
	// rate, and the quota is dropped.
	faintThrottles, faintShare, strayShare = 2, 0.035, 0.85

	// A learned quota may be too low, and only exceeding it can show that. So it
	// grows with the cube of its age: slowly at first, and to double in creepDoubles.
	creepDoubles = time.Minute
	learnedFor   = 2 * time.Minute

	// A Retry-After of up to shortPause is how a limit by the second rounds up.
	// One of longPause or more is an outage.
	shortPause, longPause = time.Second, 10 * time.Second
	// A pause hides how many more calls would have been throttled. So after
	// repeatedPauses in a row, each within pauseRun of the last one's end, the
	// quota is taken as pausedShare of the calls.
	repeatedPauses, pauseRun, pausedShare = 3, 2 * time.Second, 0.75

	// throttlingGap is the time without a throttled call after which the next is a first one.
	throttlingGap = time.Minute

	// A provider that takes under brownoutShare of its usual calls a second, or none
	// of deadThrottles in a row, has an outage until outageFor after the last.
	brownoutShare, deadThrottles = 0.25, 3
	usualSeconds                 = 3600
	outageFor                    = 10 * time.Second
)

// throttling is what an account's throttled calls have shown.
type throttling struct {
	throttled []time.Time // their starts, oldest first
	judged    time.Time   // the start of the last one that was judged
	// since is the start of the first, and last is when the latest was refused.
	since, last time.Time
	inARow      int // since any call was answered
	lastTaken   int // the calls taken in the second before the latest

	learned, clearly float64
	learnedAt        time.Time

	pauses      int // in a row, of over shortPause
	pausedUntil time.Time
	longPause   bool // pausedUntil ends an outage
	outageUntil time.Time

	// usual is the mean of the calls taken, over the seconds that had any.
	usual        float64
	usualCount   int
	second       time.Time
	secondsCalls int
}

func (t *throttling) hasLearned(now time.Time) bool {
	return t.learned > 0 && now.Sub(t.learnedAt) < learnedFor
}

func (t *throttling) crept(now time.Time) float64 {
	age := float64(now.Sub(t.learnedAt)) / float64(creepDoubles)
	return math.Floor(t.learned * (1 + age*age*age))
}

func (t *throttling) outage(now time.Time) bool {
	return now.Before(t.outageUntil) || t.longPause && now.Before(t.pausedUntil)
}

func (t *throttling) countCall(now time.Time) {
	if now.Sub(t.second) >= time.Second {
		t.usualCount = min(t.usualCount+1, usualSeconds)
		memory := t.usualCount
		if now.Sub(t.last) < outageFor { // or a brownout would soon be usual, in a process that has just started
			memory = usualSeconds
		}
		t.usual += (float64(t.secondsCalls) - t.usual) / float64(memory)
		t.second, t.secondsCalls = now, 0
	}
	t.secondsCalls++
}

// throttle notes a throttled call of any fuser, and reports whether the account should pause.
func (q *quotaLog) throttle(now time.Time, t ThrottledCall) (pause bool) {
	started := now.Add(-t.Age)
	q.throttled = q.throttled[indexAfter(q.throttled, now.Add(-logMemory)):]
	q.throttled = slices.Insert(q.throttled, indexAfter(q.throttled, started), started)
	q.secondsCalls--
	q.inARow++
	first := now.Sub(q.last) > throttlingGap
	if q.last = now; first {
		q.since = started
	}
	q.notePause(now, started, t.RetryAfter)

	taken, throttled := q.countBefore(started, time.Second)
	q.lastTaken = taken
	down := taken == 0 && q.inARow >= deadThrottles || throttled >= clearThrottles && q.isBrownout(now, taken)
	if down {
		q.outageUntil, q.learned = now.Add(t.RetryAfter+outageFor), 0
	}
	return down || taken == 0 || t.RetryAfter > shortPause || first && q.rate(now) == 0 || !q.rules.on(ruleLearnedQuota)
}

func (t *throttling) notePause(now, started time.Time, retryAfter time.Duration) {
	if started.After(t.pausedUntil) { // it is not of the burst that the last pause answered
		if t.longPause = false; retryAfter <= shortPause || started.Sub(t.pausedUntil) > pauseRun {
			t.pauses = 0
		}
		if retryAfter > shortPause {
			t.pauses++
		}
	}
	if until := now.Add(retryAfter); retryAfter > shortPause && until.After(t.pausedUntil) {
		t.pausedUntil, t.longPause = until, t.longPause || retryAfter >= longPause
	}
}

// countBefore counts the calls that started in a span up to a throttled one. The
// provider had no more to give, so those it took in a second are at least its quota.
func (q *quotaLog) countBefore(at time.Time, span time.Duration) (taken, throttled int) {
	count := func(log []time.Time) int { return indexAfter(log, at) - indexAfter(log, at.Add(-span)) }
	throttled = count(q.throttled)
	return max(0, count(q.starts)-throttled), throttled
}

// throttledShareAtLeast reports whether so many calls, and such a share, were throttled in a span up to the one last judged.
func (q *quotaLog) throttledShareAtLeast(span time.Duration, calls int, share float64) bool {
	taken, throttled := q.countBefore(q.judged, span)
	return throttled >= calls && float64(throttled) >= share*float64(taken+throttled)
}

// isBrownout reports whether the provider takes far fewer calls than usual. It takes
// twice as many to end an outage, since one of our seconds can overlap two of the
// provider's, and so hold twice its quota.
func (q *quotaLog) isBrownout(now time.Time, taken int) bool {
	share := brownoutShare
	if now.Before(q.outageUntil) {
		share *= 2
	}
	return taken == 0 || float64(taken) < share*q.usual && q.rules.on(ruleBrownout)
}

// answered learns from the last throttled call that started before c. That c was
// answered shows that the provider does not refuse everything.
func (q *quotaLog) answered(now time.Time, c *Call) {
	if q.othersAnswered = true; q.isThrottledKey(c) {
		q.throttledKey = nil
	}
	if q.inARow = 0; q.longPause && c.started.Sub(q.last) > time.Second { // an operator has lifted the pause
		q.longPause, q.pausedUntil, q.outageUntil = false, now, now
	}
	i := indexAfter(q.throttled, c.started.Add(-1)) - 1
	if i < 0 || !q.throttled[i].After(q.judged) || !q.rules.on(ruleLearnedQuota) {
		return
	}
	q.judged = q.throttled[i]
	taken, _ := q.countBefore(q.judged, time.Second)
	switch rate := float64(taken); {
	case q.judged.Sub(q.since) < time.Second, // that second began before the throttling did
		q.longPause || q.isBrownout(now, taken),
		q.configured > 0 && rate >= (1-2*faintShare)*q.configured:
	case q.pauses >= repeatedPauses:
		q.learn(now, math.Ceil(pausedShare*rate), true)
	case q.throttledShareAtLeast(time.Second, clearThrottles, clearShare) || q.throttledShareAtLeast(clearSpan, clearThrottles, clearShare):
		q.learn(now, rate, true)
	case !q.hasLearned(now):
	case q.pauses > 0 && rate > q.learned: // it has crept too far
		q.learnedAt = now
	case q.throttledShareAtLeast(time.Second, faintThrottles, faintShare):
		q.learn(now, rate, false)
	}
}

func (t *throttling) learn(now time.Time, rate float64, isClear bool) {
	if isClear || rate > t.clearly {
		t.clearly = rate
	}
	if t.learned, t.learnedAt, t.outageUntil = rate, now, now; rate < strayShare*t.clearly {
		t.learned = 0
	}
}
