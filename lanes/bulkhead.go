package lanes

import (
	"slices"
	"time"
)

const (
	maxQueue = 1 << 14 // calls outside P0 that may wait for one provider

	paceHeadroom = 1.15
	paceBurst    = 4
	// timerSlack is how late a timer may fire without the pace losing starts.
	timerSlack = 2 * time.Millisecond

	recheckEvery = 10 * time.Millisecond
	stuckSeats   = 2 // what a stuck key may always hold, to notice its recovery
)

// Fate is what a Bulkhead tells a call.
type Fate uint8

// The fates. A call is Seated or Refused once, and a seated one may be Evicted.
const (
	Seated  Fate = iota + 1
	Refused      // its key is stuck, or the queue is full
	Evicted      // cancel the call, then Leave
)

// Call is one call to a provider, from Enter to Leave.
type Call struct {
	Key     string    // calls that hang together: a country
	Urgent  bool      // P0
	Arrived time.Time // when its request was admitted
	// Tell is called from inside the Bulkhead's methods, and must not call them.
	Tell func(Fate)

	key     *keyState
	state   callState
	started time.Time
	company int // the seats in use once it had started
	overdue bool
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
	slo time.Duration
	off rules

	queue    []*Call // in the order of service
	running  []*Call // oldest first
	overdue  int     // of running, not counting the evicted
	evicting int     // of running

	keys     map[string]*keyState
	usual    average
	seats    seatLimit
	paidTo   time.Time // the pace allows a start once this is near
	nextScan time.Time
	due      time.Time
}

// NewBulkhead returns a bulkhead of so many seats.
func NewBulkhead(seats int, slo time.Duration) *Bulkhead {
	b := &Bulkhead{keys: make(map[string]*keyState)}
	b.Configure(seats, slo)
	return b
}

// Configure changes the seats and the SLO. Calls keep the seats they have.
func (b *Bulkhead) Configure(seats int, slo time.Duration) {
	b.slo = slo
	if seats != b.seats.most {
		b.seats = seatLimit{most: seats, now: seats}
	}
}

// Enter asks for a seat.
func (b *Bulkhead) Enter(now time.Time, c *Call) {
	if c.key = b.keys[c.Key]; c.key == nil {
		c.key = new(keyState)
		b.keys[c.Key] = c.key
	}
	b.scan(now)
	switch {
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
		b.queue = without(b.queue, c)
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
		if len(b.running) >= b.seats.now {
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
}

// Due is when Step next has something to do, or zero when no call waits.
func (b *Bulkhead) Due() time.Time { return b.due }

// Load returns the seats that new calls could have, counting those that
// eviction would free, then the seats in use and the seats there are.
func (b *Bulkhead) Load(now time.Time) (free, busy, seats int) {
	b.Step(now)
	return max(0, b.seats.now-len(b.running)+b.evicting+b.evictable()), len(b.running), b.seats.now
}

func (b *Bulkhead) before(c, other *Call) bool {
	if c.Urgent != other.Urgent && b.off.applies(ruleP0First) {
		return c.Urgent
	}
	return c.Arrived.Before(other.Arrived)
}

// pace returns when c may start, and books the start if that is now. Calls
// that start together end together, and the next ones wait for the whole convoy.
func (b *Bulkhead) pace(now time.Time, c *Call) time.Time {
	if c.Urgent || 2*len(b.running) < b.seats.now || !b.off.applies(rulePacing) {
		return now
	}
	gap := time.Duration(float64(b.usual.value) / (paceHeadroom * float64(b.seats.now)))
	if at := b.paidTo.Add(-max((paceBurst-1)*gap, timerSlack)); at.After(now) {
		return at
	}
	if b.paidTo.Before(now) {
		b.paidTo = now
	}
	b.paidTo = b.paidTo.Add(gap)
	return now
}

func (b *Bulkhead) seat(now time.Time, c *Call) {
	c.state, c.started = running, now
	c.key.seats++
	b.running = append(b.running, c)
	c.company = len(b.running)
	c.Tell(Seated)
}

func (b *Bulkhead) unseat(now time.Time, c *Call, answered bool) {
	b.running = without(b.running, c)
	c.key.seats--
	if c.state == evicted {
		b.evicting--
	} else if c.overdue {
		b.overdue--
	}
	if !answered {
		return
	}
	latency := now.Sub(c.started)
	c.key.mayProbe = b.stuck(c.key) && b.off.applies(ruleStuckProbe)
	c.key.usual.add(latency, keyMemory)
	c.key.note(false)
	b.usual.add(latency, providerMemory)
	if b.off.applies(ruleHiddenQueue) {
		b.seats.observe(now, c, b.off)
	}
}

// seatOrRefuse settles a call of a stuck key, which never waits.
func (b *Bulkhead) seatOrRefuse(now time.Time, c *Call) {
	free := b.seats.now - len(b.running)
	if free > 0 && (c.Urgent || c.key.mayProbe || c.key.seats < stuckSeats || 2*free > b.seats.now) {
		c.key.mayProbe = false
		b.seat(now, c)
		return
	}
	c.state = outside
	c.Tell(Refused)
	if c.key.seats > b.spared() && b.off.applies(ruleStuckProbe) {
		b.makeRoomToProbe(c.key)
	}
}

// makeRoomToProbe trades a stuck key's youngest call, once it is overdue, for
// a new one. Otherwise a moment's hang would shut the key out until its calls
// time out.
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

func (b *Bulkhead) stuck(k *keyState) bool { return k.stuck() && b.off.applies(ruleStuckKey) }

// scan marks the calls that have gone overdue, and clears the queue of keys
// that are stuck as a result.
func (b *Bulkhead) scan(now time.Time) {
	if now.Before(b.nextScan) {
		return
	}
	b.nextScan = now.Add(scaled(recheckEvery, b.slo))
	before := b.overdue
	for _, c := range b.running {
		if !c.overdue && now.Sub(c.started) > c.key.patience(b.usual, b.slo) {
			c.overdue = true
			c.key.note(true)
			b.overdue++
		}
	}
	if b.overdue == before {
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
func (b *Bulkhead) spared() int { return max(1, b.seats.now/4) }

func (b *Bulkhead) evictable() int {
	if !b.off.applies(ruleEviction) {
		return 0
	}
	return max(0, b.overdue-b.spared())
}

// evict cancels the youngest overdue calls, one for each call that waits.
func (b *Bulkhead) evict() {
	wanted := min(len(b.queue)-b.evicting, b.evictable())
	for i := len(b.running) - 1; i >= 0 && wanted > 0; i-- {
		if c := b.running[i]; c.overdue && c.state == running {
			b.cancel(c)
			wanted--
		}
	}
}

func (b *Bulkhead) cancel(c *Call) {
	c.state = evicted
	b.overdue--
	b.evicting++
	c.Tell(Evicted)
}

func without(calls []*Call, c *Call) []*Call {
	i := slices.Index(calls, c)
	return slices.Delete(calls, i, i+1)
}
