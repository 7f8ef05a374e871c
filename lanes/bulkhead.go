package lanes

import (
	"math"
	"slices"
	"time"
)

const (
	maxQueue = 1 << 14 // calls of a kind, outside P0, that may wait for one account

	// Full seats are paced at paceFactor times the rate that they can sustain,
	// until they have not been full for pacedLatencies times the usual latency.
	paceFactor     = 1.15
	pacedLatencies = 2

	// The number of live calls varies by about its square root. Background
	// calls leave room for headroomFactor times that many.
	headroomFactor = 1.35
	minHeadroom    = 2
)

// Bulkhead gives out one provider's seats, within its quotas. After any method,
// call Step by the time that Due names.
type Bulkhead struct {
	slo   time.Duration
	rules switches
	// Each live start adds recheckEarns to its account's credit. Letting a recheck
	// join the live calls takes recheckCosts from it.
	recheckEarns, recheckCosts int

	accounts   []*account
	running    []*Call // oldest first
	live       int     // of running
	seats      seatLimit
	pace       pace
	fullAt     time.Time // when a call last found the seats full of live ones
	continuing float64   // the share of recent calls that continued a lookup
	due        time.Time

	hangs
}

// account holds the calls that wait for a seat under one quota.
type account struct {
	name          string
	queues        [works][]*Call // each in the order of service
	quota         quotaLog
	recheckCredit int
}

// NewBulkhead returns a bulkhead of so many seats.
func NewBulkhead(seats int, slo time.Duration) *Bulkhead {
	b := new(Bulkhead)
	b.SetWeights([Classes]int{P1: 16, P2: 3, P3: 1})
	b.Configure(seats, slo)
	return b
}

// Configure changes the seats and the SLO. Calls keep the seats they have.
func (b *Bulkhead) Configure(seats int, slo time.Duration) {
	b.slo = slo
	if seats != b.seats.configured {
		b.seats = seatLimit{configured: seats, limit: seats}
	}
}

// SetWeights gives rechecks the share that these weights give P3. Until it is
// called, that is 1 in 20.
func (b *Bulkhead) SetWeights(weights [Classes]int) {
	b.recheckEarns, b.recheckCosts = max(1, weights[P3]), max(1, weights[P1])+max(1, weights[P2])
}

func (b *Bulkhead) account(name string) *account {
	for _, a := range b.accounts {
		if a.name == name {
			return a
		}
	}
	a := &account{name: name, quota: quotaLog{rules: b.rules}}
	b.accounts = append(b.accounts, a)
	return a
}

// Enter asks for a seat.
func (b *Bulkhead) Enter(now time.Time, c *Call) {
	b.scan(now)
	c.key, c.account, c.servedAs = b.key(c), b.account(c.Account), c.Work
	if len(c.account.queues[c.Work]) >= maxQueue && !c.urgent(b.rules) || b.barred(c) {
		c.Tell(Refused)
		return
	}
	c.state, c.entered, c.overdue = queued, now, false
	b.enqueue(c)
	b.Step(now)
}

func (b *Bulkhead) enqueue(c *Call) {
	queue := &c.account.queues[c.servedAs]
	at := len(*queue)
	for at > 0 && c.before((*queue)[at-1], b.rules) {
		at--
	}
	*queue = slices.Insert(*queue, at, c)
}

func (b *Bulkhead) dequeue(c *Call) {
	queue := &c.account.queues[c.servedAs]
	*queue = without(*queue, c)
}

// Leave gives up a seat, or a place in the queue. Answered says that the
// provider replied, so the time it took is worth learning. It may be repeated.
func (b *Bulkhead) Leave(now time.Time, c *Call, answered bool) {
	b.scan(now)
	switch c.state {
	case outside:
		return
	case queued:
		if b.dequeue(c); c.servedAs != c.Work { // its share goes to another
			c.account.recheckCredit += b.recheckCosts
		}
	case running, evicted:
		b.unseat(now, c, answered)
	}
	b.forget(c)
	b.Step(now)
}

// Step does what has come due.
func (b *Bulkhead) Step(now time.Time) {
	b.scan(now)
	for c := b.next(now); c != nil; c = b.next(now) {
		b.dequeue(c)
		b.seat(now, c)
	}
}

// next gives the call that starts now, if any. Otherwise it sets b.due.
func (b *Bulkhead) next(now time.Time) *Call {
	b.due = time.Time{}
	var first *Call
	waiting := 0 // live calls that only a seat keeps back
	for _, a := range b.accounts {
		c := a.head()
		if c == nil {
			continue
		}
		b.dueBy(b.nextScan)
		if at := a.quota.next(now, c); at.After(now) {
			b.dueBy(at)
			continue
		}
		waiting += len(a.queues[Live])
		if first == nil || c.before(first, b.rules) {
			first = c
		}
	}
	if first == nil {
		return nil
	}
	if b.freeFor(first) <= 0 {
		if b.live >= b.seats.limit {
			b.fullAt = now
		}
		b.evict(waiting)
		return nil
	}
	if first.servedAs != Live || b.paced(now) && !first.urgent(b.rules) {
		if at := b.pace.next(b.gap(), first.servedAs); at.After(now) && b.rules.on(rulePacing) {
			b.dueBy(at)
			return nil
		}
	}
	return first
}

func (a *account) head() *Call {
	for _, queue := range a.queues {
		if len(queue) > 0 {
			return queue[0]
		}
	}
	return nil
}

func (b *Bulkhead) dueBy(at time.Time) {
	if b.due.IsZero() || at.Before(b.due) {
		b.due = at
	}
}

// Due is when Step next has something to do. It is zero if nothing will happen
// until a call enters or leaves.
func (b *Bulkhead) Due() time.Time { return b.due }

// freeFor is how many seats a call can choose from. Seats that were withdrawn are
// taken from background calls first, and never from P0.
func (b *Bulkhead) freeFor(c *Call) int {
	free := b.seats.configured - len(b.running)
	switch {
	case c.urgent(b.rules):
		return free
	case c.servedAs == Live:
		return min(free, b.seats.limit-b.live)
	}
	return b.seats.limit - len(b.running) - headroom(b.live, b.seats.limit, b.rules)
}

// headroom is the part of a limit that background calls leave for live ones to come.
func headroom(live, limit int, rules switches) int {
	if !rules.on(ruleHeadroom) {
		return 0
	}
	return min(max(minHeadroom, int(headroomFactor*math.Sqrt(float64(live)))-1), limit/2)
}

// paced reports whether live calls keep to the pace. Without it, calls that start
// together also end together, so that no seat comes free in between and even P0
// waits for as long as a call takes. On fast carriers that is short enough.
func (b *Bulkhead) paced(now time.Time) bool {
	latency := b.latency()
	return latency > b.slo/2 && now.Sub(b.fullAt) < pacedLatencies*latency && b.rules.on(rulePacing)
}

// latency is the usual one, less what a queue added before seats were withdrawn.
func (b *Bulkhead) latency() time.Duration {
	if b.seats.limit < b.seats.configured {
		return min(b.all.usual.value, b.seats.base())
	}
	return b.all.usual.value
}

func (b *Bulkhead) gap() time.Duration {
	return time.Duration(float64(b.latency()) / (paceFactor * float64(b.seats.limit)))
}

// Load returns three counts of seats. Free are those that new live calls could
// have, which includes those that eviction would free and the spare ones that
// background calls hold. Busy are those in use, and seats is the present limit.
func (b *Bulkhead) Load(now time.Time) (free, busy, seats int) {
	b.Step(now)
	free = b.seats.limit - b.live + b.evicting + b.evictable()
	if b.paced(now) && b.evictable() == 0 && len(b.running) > 0 {
		free = min(free, b.pace.room(now, b.gap()))
	}
	return min(max(0, free), b.seats.limit), len(b.running), b.seats.limit
}

// QueuedInProvider reports whether a running call was in flight when a queue was
// found inside the provider. Our own calls made that queue, so how long this one
// takes says nothing of the provider's health.
func (b *Bulkhead) QueuedInProvider(c *Call) bool { return c.started.Before(b.seats.cutAt) }

// Crowded reports whether a live call waits for a seat. That can be so while Load
// reports free seats, since it counts those of background calls as free.
func (b *Bulkhead) Crowded(now time.Time) bool {
	return slices.ContainsFunc(b.accounts, func(a *account) bool {
		return len(a.queues[Live]) > 0 && !a.quota.next(now, a.head()).After(now)
	})
}

// Capacity is how many lookups a second the seats can serve, or 0 before any answer.
func (b *Bulkhead) Capacity() float64 {
	if b.all.usual.value <= 0 {
		return 0
	}
	return max(0.1, 1-b.continuing) * float64(b.seats.limit) / b.latency().Seconds()
}

func (b *Bulkhead) seat(now time.Time, c *Call) {
	b.running = append(b.running, c)
	c.state, c.started = running, now
	b.seats.start(c, len(b.running))
	if c.servedAs == Live {
		b.live++
	}
	b.pace.start(now, b.gap())
	if b.continuing += (oneIf(c.Continues) - b.continuing) / keyMemory; !c.Continues {
		c.account.quota.start(now)
	}
	b.giveRecheckShare(c)
	c.Tell(Seated)
}

// giveRecheckShare counts a start, and lets a recheck join the live calls when
// their starts have earned it that. Credit does not pile up, so rechecks never
// come in a burst.
func (b *Bulkhead) giveRecheckShare(started *Call) {
	a := started.account
	switch {
	case started.servedAs == Recheck:
		a.recheckCredit = 0
	case started.Work == Live && !started.Urgent:
		a.recheckCredit = min(a.recheckCredit+b.recheckEarns, 2*b.recheckCosts-1+b.recheckEarns)
	}
	for a.recheckCredit >= b.recheckCosts && len(a.queues[Recheck]) > 0 && b.rules.on(ruleRecheckShare) {
		a.recheckCredit -= b.recheckCosts
		c := a.queues[Recheck][0]
		b.dequeue(c)
		c.servedAs, c.Arrived = Live, time.Time{}
		b.enqueue(c)
	}
}

func (b *Bulkhead) unseat(now time.Time, c *Call, answered bool) {
	b.running = without(b.running, c)
	if c.servedAs == Live {
		b.live--
	}
	if b.seats.end(now, c, len(b.running)+1, answered); !b.rules.on(ruleHiddenQueue) {
		b.seats.limit = b.seats.configured
	}
	if answered {
		b.noteAnswer(now, c)
		c.account.quota.answered(now, c)
	}
}

func without(calls []*Call, c *Call) []*Call {
	i := slices.Index(calls, c)
	if i == 0 { // the usual case in a queue, which may be long
		calls[0] = nil
		return calls[1:]
	}
	return slices.Delete(calls, i, i+1)
}
