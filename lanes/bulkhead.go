package lanes

import (
	"slices"
	"time"
)

const (
	maxQueue = 1 << 14 // calls outside P0 that may wait for one provider

	// Paced calls start at paceFactor times the rate that the seats can
	// sustain, and up to paceBurst of them at once.
	paceFactor = 1.15
	paceBurst  = 4
	// timerSlack is how late a timer may fire without the pace losing starts.
	timerSlack = 2 * time.Millisecond

	scanEvery = 10 * time.Millisecond // for calls that have gone overdue
	// stuckSeats is how many seats a stuck key may hold, so that its recovery is noticed.
	stuckSeats = 2
	// sparedBackground is how many overdue background calls are never evicted.
	sparedBackground = 2
)

// Fate is what a Bulkhead tells a call.
type Fate uint8

// The fates. A call is Seated or Refused once, and a seated one may be Evicted.
const (
	Seated  Fate = iota + 1
	Refused      // its key is stuck, or the queue is full
	Evicted      // cancel the call, then Leave
)

// Call is one lookup at a provider, from Enter to Leave. It is not a phone call.
type Call struct {
	Key     string    // groups the calls that tend to hang together, such as those for one country
	Urgent  bool      // P0
	Arrived time.Time // when its request was admitted
	Work    Work      // Urgent and Arrived count only for Live
	// Tell is called from inside the Bulkhead's methods, and must not call them.
	Tell func(Fate)

	pool        *pool
	key         *keyState
	state       callState
	started     time.Time
	concurrency int // the live calls in flight once it had started
	overdue     bool
	onShare     bool // a recheck that was seated although no seat was spare

	unanswered bool      // it has ended with no answer
	inQuotaOf  time.Time // it was counted in the quota learned at this time
}

type callState uint8

const (
	outside callState = iota
	queued
	running
	evicted
)

// Bulkhead gives out one provider's seats. After any method, call Step by the
// time that Due names.
type Bulkhead struct {
	slo   time.Duration
	rules switches

	queue    []*Call // of live calls, in the order of service
	running  []*Call // oldest first
	evicting int     // of running

	live       pool
	background background
	quota      quota

	seats    seatLimit
	nextScan time.Time
	due      time.Time
}

// pool is what a bulkhead tracks about its live calls, or its background ones.
type pool struct {
	running int
	overdue int // of running, not counting the evicted
	keys    map[string]*keyState
	usual   average
	// nextStart is when the next call would start at an even pace. A burst may run ahead of it.
	nextStart time.Time
}

func (p *pool) key(name string) *keyState {
	if p.keys == nil {
		p.keys = make(map[string]*keyState)
	}
	if p.keys[name] == nil {
		p.keys[name] = new(keyState)
	}
	return p.keys[name]
}

// reserveStart spreads starts evenly over so many seats. It returns when the
// next call may start. If that is now, it counts the call as started.
func (p *pool) reserveStart(now time.Time, latency time.Duration, seats int) time.Time {
	gap := time.Duration(float64(latency) / (paceFactor * float64(seats)))
	if at := p.nextStart.Add(-max((paceBurst-1)*gap, timerSlack)); at.After(now) {
		return at
	}
	if p.nextStart.Before(now) {
		p.nextStart = now
	}
	p.nextStart = p.nextStart.Add(gap)
	return now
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

// Enter asks for a seat.
func (b *Bulkhead) Enter(now time.Time, c *Call) {
	c.pool = &b.live
	if c.Work != Live {
		c.pool = &b.background.pool
	}
	if c.key = c.pool.key(c.Key); !b.rules.on(ruleSeparateKeys) {
		c.key = b.live.key(c.Key)
	}
	b.scan(now)
	switch {
	case c.Work != Live:
		b.enterBackground(c)
	case b.stuck(c.key):
		b.seatOrRefuse(now, c)
	case len(b.queue) >= maxQueue && !c.Urgent:
		c.Tell(Refused)
	default:
		at := len(b.queue)
		for at > 0 && b.before(c, b.queue[at-1]) {
			at--
		}
		c.state = queued
		b.queue = slices.Insert(b.queue, at, c)
	}
	b.Step(now)
}

// Leave gives up a seat, or a place in the queue. Answered says that the
// provider replied, so the time it took is worth learning. It may be repeated.
func (b *Bulkhead) Leave(now time.Time, c *Call, answered bool) {
	b.scan(now)
	switch c.state {
	case outside:
		return
	case queued:
		queue := &b.queue
		if c.Work != Live {
			queue = b.background.queueOf(c)
		}
		*queue = without(*queue, c)
	case running, evicted:
		b.unseat(now, c, answered)
	}
	c.state = outside
	b.Step(now)
}

// Step does what has come due.
func (b *Bulkhead) Step(now time.Time) {
	b.scan(now)
	b.due = time.Time{}
	for len(b.queue) > 0 {
		if b.startShare(now) {
			continue
		}
		if b.free() <= 0 {
			b.evict()
			b.due = b.nextScan
			return
		}
		c := b.queue[0]
		if at := b.pace(now, c); at.After(now) {
			b.due = at
			if b.nextScan.Before(at) {
				b.due = b.nextScan
			}
			return
		}
		b.queue[0] = nil
		b.queue = b.queue[1:]
		b.seat(now, c)
	}
	b.startSpare(now)
	for b.startShare(now) {
	}
}

func (b *Bulkhead) free() int { return b.seats.limit - len(b.running) }

// Due is when Step next has something to do. It is zero if nothing will happen
// until a call enters or leaves.
func (b *Bulkhead) Due() time.Time { return b.due }

// Load returns three counts of seats. Free are those that new live calls could
// have, which includes those that eviction would free and the spare ones that
// background calls hold. Busy are those in use, and seats is the present limit.
func (b *Bulkhead) Load(now time.Time) (free, busy, seats int) {
	b.Step(now)
	free = b.free() + b.lent() + b.evicting + b.evictable()
	return min(max(0, free), b.seats.limit), len(b.running), b.seats.limit
}

// lent is how many spare seats background calls hold. Each goes back to live
// calls when it ends, if they want it.
func (b *Bulkhead) lent() int {
	if !b.rules.on(ruleLentSeats) {
		return 0
	}
	return len(b.running) - b.live.running - b.background.onShare
}

func (b *Bulkhead) before(c, other *Call) bool {
	if c.Urgent != other.Urgent && b.rules.on(ruleP0First) {
		return c.Urgent
	}
	return c.Arrived.Before(other.Arrived)
}

// pace returns when c may start, and counts it as started if that is now.
// Without pacing, calls that start together also end together, so that no seat
// comes free in between and even P0 waits for as long as a call takes.
func (b *Bulkhead) pace(now time.Time, c *Call) time.Time {
	if c.Urgent || 2*b.live.running < b.seats.limit || !b.rules.on(rulePacing) {
		return now
	}
	return b.live.reserveStart(now, b.live.usual.value, b.seats.limit)
}

func (b *Bulkhead) seat(now time.Time, c *Call) {
	c.state, c.started = running, now
	b.quota.spend(now, c)
	c.key.seats++
	b.running = append(b.running, c)
	c.pool.running++
	if c.concurrency = b.live.running; !b.rules.on(ruleLiveSamples) {
		c.concurrency = len(b.running)
	}
	if c.Work == Live && !c.Urgent {
		b.background.earn()
	}
	c.Tell(Seated)
}

func (b *Bulkhead) unseat(now time.Time, c *Call, answered bool) {
	b.running = without(b.running, c)
	c.key.seats--
	c.pool.running--
	if c.onShare {
		b.background.onShare--
	}
	if c.state == evicted {
		b.evicting--
	} else if c.overdue {
		c.pool.overdue--
	}
	if !answered {
		b.quota.unanswered(c)
		return
	}
	latency := now.Sub(c.started)
	c.key.mayProbe = b.stuck(c.key) && b.rules.on(ruleStuckProbe)
	c.key.usual.add(latency, keyMemory)
	c.key.note(false)
	c.pool.usual.add(latency, providerMemory)
	if b.rules.on(ruleHiddenQueue) && (c.Work == Live || !b.rules.on(ruleLiveSamples)) {
		b.seats.observe(now, c, b.rules)
	}
}

// seatOrRefuse decides at once about a call of a stuck key, since those never wait.
func (b *Bulkhead) seatOrRefuse(now time.Time, c *Call) {
	if b.free() > 0 && (c.Urgent || c.key.mayProbe || c.key.seats < stuckSeats || 2*b.live.running < b.seats.limit) {
		c.key.mayProbe = false
		b.seat(now, c)
		return
	}
	c.state = outside
	c.Tell(Refused)
	if c.key.seats > b.spared() && b.rules.on(ruleStuckProbe) {
		b.makeRoomToProbe(c.key)
	}
}

// makeRoomToProbe evicts a stuck key's youngest call, once it is overdue, so that
// a new call can find out whether the key has recovered. Otherwise a moment's
// hang would shut the key out until its calls time out.
func (b *Bulkhead) makeRoomToProbe(key *keyState) {
	for _, c := range slices.Backward(b.running) {
		if c.key != key {
			continue
		}
		if c.overdue && c.state == running && !key.mayProbe {
			key.mayProbe = true
			b.cancel(c)
		}
		return
	}
}

func (b *Bulkhead) stuck(k *keyState) bool { return k.stuck() && b.rules.on(ruleStuckKey) }

// scan marks the calls that have gone overdue, and clears the queue of keys
// that are stuck as a result.
func (b *Bulkhead) scan(now time.Time) {
	if now.Before(b.nextScan) {
		return
	}
	b.nextScan = now.Add(scaled(scanEvery, b.slo))
	before := b.live.overdue
	for _, c := range b.running {
		if !c.overdue && now.Sub(c.started) > c.key.overdueAfter(c.pool.usual, b.slo) {
			c.overdue = true
			c.key.note(true)
			c.pool.overdue++
		}
	}
	if b.live.overdue == before {
		return
	}
	b.queue = slices.DeleteFunc(b.queue, func(c *Call) bool {
		if !b.stuck(c.key) {
			return false
		}
		b.seatOrRefuse(now, c)
		return true
	})
}

// spared is how many overdue calls are never cancelled, so that a hung
// provider still has timeouts to open its breaker.
func (b *Bulkhead) spared() int { return max(1, b.seats.limit/4) }

func (b *Bulkhead) evictable() int {
	if !b.rules.on(ruleEviction) {
		return 0
	}
	return max(0, b.live.overdue-b.spared())
}

// evict cancels overdue calls, one for each live call that waits. Background
// calls go first, but a few are spared, to end as timeouts that the breaker counts.
func (b *Bulkhead) evict() {
	if b.rules.on(ruleEviction) {
		b.evictFrom(&b.background.pool, min(len(b.queue)-b.evicting, b.background.overdue-sparedBackground))
	}
	b.evictFrom(&b.live, min(len(b.queue)-b.evicting, b.evictable()))
}

// evictFrom cancels a pool's youngest overdue calls.
func (b *Bulkhead) evictFrom(p *pool, wanted int) {
	for i := len(b.running) - 1; i >= 0 && wanted > 0; i-- {
		if c := b.running[i]; c.pool == p && c.overdue && c.state == running {
			b.cancel(c)
			wanted--
		}
	}
}

func (b *Bulkhead) cancel(c *Call) {
	c.state = evicted
	c.pool.overdue--
	b.evicting++
	c.Tell(Evicted)
}

func without(calls []*Call, c *Call) []*Call {
	i := slices.Index(calls, c)
	return slices.Delete(calls, i, i+1)
}
