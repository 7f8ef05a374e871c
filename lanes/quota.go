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
	// logMemory is how long starts are kept. A throttled call is judged only once
	// a later one has been answered, which may take a call's timeout.
	logMemory = 8 * time.Second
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

// Usage is what one member of a fleet did with an account since its last Tell.
type Usage struct {
	Calls     int        `json:"calls,omitempty"`
	Throttled []Throttle `json:"throttled,omitempty"`
}

// Throttle is a call that the provider refused as over its rate limit.
type Throttle struct {
	Age        time.Duration `json:"age"` // of the call, when it was refused
	RetryAfter time.Duration `json:"retry_after,omitempty"`
}

// quota holds the fleet's calls to an account to so many in any one second. That
// is safe however the provider counts them. Every member logs the whole fleet's
// calls, so each comes to the same limit by itself.
type quota struct {
	rules      switches
	configured float64

	starts    []time.Time // oldest first
	throttled []time.Time // the starts of those that were throttled, oldest first
	pace      pace
	unsent    Usage

	learned   float64
	learnedAt time.Time
	judged    time.Time // the start of the last throttled call that was judged

	throttlingSince, lastThrottled, outageUntil time.Time
	lastTaken                                   int  // the calls taken in the second before the last throttled one
	pauses                                      bool // the last throttled call was asked for more than a short pause

	// usual is the mean of the calls taken, over the seconds that had any.
	usual        float64
	usualCount   int
	second       time.Time
	secondsCalls int
}

// SetRate limits an account's calls a second across the fleet. With 0, or if the
// provider throttles at fewer, the limit is learned.
func (b *Bulkhead) SetRate(account string, rate float64) { b.account(account).quota.configured = rate }

// Quota describes an account's limit.
func (b *Bulkhead) Quota(now time.Time, account string) Quota {
	q := &b.account(account).quota
	state := Quota{Rate: q.rate(now), Outage: now.Before(q.outageUntil)}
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
	q, t := &c.account.quota, Throttle{Age: now.Sub(c.started), RetryAfter: retryAfter}
	if len(q.unsent.Throttled) < maxQueue {
		q.unsent.Throttled = append(q.unsent.Throttled, t)
	}
	return q.throttle(now, t)
}

// Tell returns what was done with an account since the last call, for the peers to Hear.
func (b *Bulkhead) Tell(account string) Usage {
	q := &b.account(account).quota
	defer func() { q.unsent = Usage{} }()
	return q.unsent
}

// Hear applies what a peer told.
func (b *Bulkhead) Hear(now time.Time, account string, u Usage) {
	q := &b.account(account).quota
	if !b.rules.on(ruleSharedBuckets) {
		return
	}
	for range min(u.Calls, maxQueue) {
		q.log(now)
	}
	for _, t := range u.Throttled {
		q.throttle(now, t)
	}
}

func (q *quota) hasLearned(now time.Time) bool {
	return q.learned > 0 && now.Sub(q.learnedAt) < learnedFor
}

func (q *quota) rate(now time.Time) float64 {
	if !q.hasLearned(now) {
		return q.configured
	}
	age := float64(now.Sub(q.learnedAt)) / float64(creepDoubles)
	crept := q.learned * (1 + age*age*age)
	if q.configured > 0 {
		return min(crept, q.configured)
	}
	return crept
}

// backgroundRate goes by a first throttled call too. That is too little to refuse
// live requests on, but nobody waits for background work.
func (q *quota) backgroundRate(now time.Time) float64 {
	if rate := q.rate(now); rate > 0 || now.Sub(q.lastThrottled) > throttlingGap {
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

func (q *quota) window(now time.Time, rate float64) window {
	calls := int(min(max(1, rate), math.MaxInt32))
	length := time.Duration(min(float64(quotaWindow)*float64(calls)/rate, float64(longestRefill)))
	recent := q.starts[after(q.starts, now.Add(-length)):]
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
func (q *quota) next(now time.Time, c *Call) time.Time {
	rate := q.rate(now)
	if c.servedAs != Live {
		rate = q.backgroundRate(now)
	}
	if rate == 0 {
		return now
	}
	switch w := q.window(now, rate); {
	case w.room <= 0:
		return w.opens
	case c.servedAs != Live && w.room <= min(quotaHeadroom, w.calls/2) && q.rules.on(ruleHeadroom):
		return now.Add(w.gap)
	case c.urgent(q.rules) || c.servedAs == Live && w.unpaced > 0 || !q.rules.on(rulePacing):
		return now
	default:
		return q.pace.next(w.gap, c.servedAs)
	}
}

func (q *quota) start(now time.Time) {
	q.unsent.Calls++
	q.log(now)
}

func (q *quota) log(now time.Time) {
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

	if now.Sub(q.second) >= time.Second {
		// An outage must not become the usual rate of a process that started a minute ago.
		if q.usualCount = min(q.usualCount+1, usualSeconds); now.Before(q.outageUntil) {
			q.usual += (float64(q.secondsCalls) - q.usual) / usualSeconds
		} else {
			q.usual += (float64(q.secondsCalls) - q.usual) / float64(q.usualCount)
		}
		q.second, q.secondsCalls = now, 0
	}
	q.secondsCalls++
}

// after is the index of the first time in log that is after at.
func after(log []time.Time, at time.Time) int {
	i, _ := slices.BinarySearchFunc(log, at.Add(1), time.Time.Compare)
	return i
}
