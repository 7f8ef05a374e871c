package lanes

import (
	"math"
	"slices"
	"time"
)

const (
	// quotaWindow is a little over a second, since calls do not reach the
	// provider with exactly the gaps at which they started.
	quotaWindow = 1020 * time.Millisecond
	// quotaHeadroom is how many of a second's calls background work leaves for live ones to come.
	quotaHeadroom = 4
	// A call that has waited for staggeredPlaces places is delayed no more.
	maxStagger, staggeredPlaces = 50 * time.Millisecond, 10
	// logMemory is how long starts are kept. A throttled call is judged only once
	// a later one has been answered, which may take a call's timeout.
	logMemory = 10 * time.Second
)

// Quota is what a bulkhead knows of an account's limit on calls a second.
type Quota struct {
	// Rate is the limit in force across the fleet, or 0 if there is none.
	Rate float64 `json:"rate,omitempty"`
	// Free is how many live calls could start at once, if there is a limit.
	Free int `json:"free,omitempty"`
	// Learned is the limit that the provider's throttling showed, or 0. Rate creeps up from it.
	Learned float64 `json:"learned,omitempty"`
	// Outage is set while the provider throttles nearly everything, or has asked for a long pause.
	Outage bool `json:"outage,omitempty"`
}

// QuotaUse is what one member of a fleet did with an account since its last Tell.
type QuotaUse struct {
	Calls     int             `json:"calls,omitempty"`
	Throttled []ThrottledCall `json:"throttled,omitempty"`
}

// ThrottledCall is a call that the provider refused as over its rate limit.
type ThrottledCall struct {
	Age        time.Duration `json:"age"` // of the call, when it was refused
	RetryAfter time.Duration `json:"retry_after,omitempty"`
}

// quotaLog holds the fleet's calls to an account to so many in any one second. That
// is safe however the provider counts them. Every member logs the whole fleet's
// calls, so each comes to the same limit by itself.
type quotaLog struct {
	rules      switches
	configured float64

	starts  []time.Time // oldest first
	pace    pace
	unsent  QuotaUse
	heardAt time.Time // when a peer last made a call

	throttling
	// throttledKey is the Key of this member's last throttled call, until one for it is
	// answered. Background calls count under the same key as live ones here, since they
	// mostly repeat the live calls that were throttled.
	throttledKey   *string
	othersAnswered bool // since then
}

// SetRate limits an account's calls a second across the fleet. With 0, or if the
// provider throttles at fewer, the limit is learned.
func (b *Bulkhead) SetRate(account string, rate float64) { b.account(account).quota.configured = rate }

// Quota describes an account's limit.
func (b *Bulkhead) Quota(now time.Time, account string) Quota {
	q := &b.account(account).quota
	state := Quota{Rate: q.rate(now), Outage: q.outage(now)}
	if q.hasLearned(now) {
		state.Learned = q.learned
	}
	if state.Rate > 0 {
		w := q.window(now, state.Rate)
		state.Free = max(0, min(w.room, max(w.unpaced, q.pace.room(now, w.gap))))
	}
	return state
}

// Throttled says that the provider refused a seated call as over its rate limit.
// Call it before Leave. It reports whether all calls to the account should pause,
// which they need not where keeping to a quota is the remedy.
func (b *Bulkhead) Throttled(now time.Time, c *Call, retryAfter time.Duration) (pause bool) {
	q, t := &c.account.quota, ThrottledCall{Age: now.Sub(c.started), RetryAfter: retryAfter}
	// A provider that throttles one country's calls and answers the others has no quota to keep to.
	if !q.isThrottledKey(c) {
		q.throttledKey, q.othersAnswered = new(c.Key), false
	} else if q.othersAnswered && retryAfter <= shortPause {
		return false
	}
	if len(q.unsent.Throttled) < maxQueue {
		q.unsent.Throttled = append(q.unsent.Throttled, t)
	}
	return q.throttle(now, t)
}

func (q *quotaLog) isThrottledKey(c *Call) bool {
	return q.throttledKey != nil && *q.throttledKey == c.Key
}

// Tell returns what was done with an account since the last call, for the peers to Hear.
func (b *Bulkhead) Tell(account string) QuotaUse {
	q := &b.account(account).quota
	defer func() { q.unsent = QuotaUse{} }()
	return q.unsent
}

// Hear applies what a peer told.
func (b *Bulkhead) Hear(now time.Time, account string, u QuotaUse) {
	q := &b.account(account).quota
	if !b.rules.on(ruleSharedLimits) {
		return
	}
	for range min(u.Calls, maxQueue) {
		q.log(now)
		q.heardAt = now
	}
	for _, t := range u.Throttled {
		q.throttle(now, t)
	}
}

func (q *quotaLog) rate(now time.Time) float64 {
	switch {
	case !q.hasLearned(now):
		return q.configured
	case q.configured > 0:
		return min(q.crept(now), q.configured)
	}
	return q.crept(now)
}

// backgroundRate is rate, or else what the provider took before a recent throttled
// call. That is too little evidence to refuse live requests on, but it is enough to
// slow down work that nobody waits for.
func (q *quotaLog) backgroundRate(now time.Time) float64 {
	if rate := q.rate(now); rate > 0 || now.Sub(q.last) > throttlingGap {
		return rate
	}
	return float64(q.lastTaken)
}

// window is the state of the last second, under some rate.
type window struct {
	calls, room int
	// Half of a second's calls may start at once. The rest keep to a pace.
	unpaced int
	gap     time.Duration
	opens   time.Time // when there is room again, if there is none
}

func (q *quotaLog) window(now time.Time, rate float64) window {
	calls := int(min(math.Ceil(rate), math.MaxInt32))
	length := time.Duration(min(float64(quotaWindow)*float64(calls)/rate, float64(longestRefill)))
	recent := q.starts[indexAfter(q.starts, now.Add(-length)):]
	w := window{calls: calls, room: calls - len(recent), unpaced: calls/2 - len(recent), gap: length / time.Duration(calls)}
	switch {
	case w.room <= 0:
		w.opens = recent[-w.room].Add(length)
	case w.unpaced <= 0 && len(recent) > 0:
		// What a burst has left must last until the burst is out of the window.
		w.gap = max(w.gap, recent[0].Add(length).Sub(now)/time.Duration(w.room+1))
	}
	return w
}

// next is when c may start.
func (q *quotaLog) next(now time.Time, c *Call) time.Time {
	rate := q.rate(now)
	if c.servedAs != Live {
		rate = q.backgroundRate(now)
	}
	if rate == 0 || c.Continues {
		return now
	}
	switch w := q.window(now, rate); {
	case w.room <= 0:
		return q.stagger(now, w.opens, c, w.gap)
	case c.servedAs != Live && w.room <= min(quotaHeadroom, w.calls/2) && q.rules.on(ruleHeadroom):
		return now.Add(w.gap)
	case c.urgent(q.rules) || c.servedAs == Live && w.unpaced > 0 || !q.rules.on(rulePacing):
		return now
	default:
		return q.stagger(now, q.pace.next(w.gap, c.servedAs), c, w.gap)
	}
}

// stagger adds jitter to the time at which a place opens, so that the members of a
// fleet do not all take it before they hear of each other. The longer c has waited,
// the shorter its delay, and P0 has none.
func (q *quotaLog) stagger(now, opens time.Time, c *Call, gap time.Duration) time.Time {
	if now.Sub(q.heardAt) > logMemory || c.urgent(q.rules) {
		return opens
	}
	waited := fraction(opens.Sub(c.entered).Seconds(), staggeredPlaces*gap.Seconds())
	jitter := time.Duration(uint64(c.entered.UnixNano()) % uint64(1+min(gap, maxStagger)))
	return opens.Add(seconds((1 - waited) * jitter.Seconds()))
}

func (q *quotaLog) start(now time.Time) {
	q.unsent.Calls++
	q.log(now)
}

func (q *quotaLog) log(now time.Time) {
	memory := logMemory
	if rate := q.backgroundRate(now); rate > 0 {
		gap := q.window(now, rate).gap
		q.pace.start(now, gap)
		memory = max(memory, gap)
	}
	for len(q.starts) > 0 && now.Sub(q.starts[0]) > memory {
		q.starts = q.starts[1:]
	}
	q.starts = append(q.starts, now)
	q.countCall(now)
}

// indexAfter is the index of the first time in log that is after at.
func indexAfter(log []time.Time, at time.Time) int {
	i, _ := slices.BinarySearchFunc(log, at.Add(1), time.Time.Compare)
	return i
}
