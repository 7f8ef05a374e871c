package lanes

import (
	"slices"
	"time"
)

const (
	// How many answers the usual latency of a key and of a provider remembers.
	keyMemory, providerMemory = 16, 256

	// A call is overdue after overdueFactor times the usual latency, but not
	// before minOverdue. With no usual latency yet, it is after overdueIfUnknown.
	overdueFactor    = 3
	minOverdue       = 75 * time.Millisecond
	overdueIfUnknown = time.Second
	scanEvery        = 10 * time.Millisecond

	// A key is stuck once this many of its calls are overdue, and no call that
	// started after them has been answered. A long tail does not do that.
	stuckCalls = 4
)

// hangs is what a bulkhead knows of calls that take far too long.
type hangs struct {
	all      keyState // of the provider as a whole
	keys     map[keyName]*keyState
	overdue  int // of the running calls, not counting the evicted
	evicting int
	probes   int
	nextScan time.Time
}

// keyName keeps background calls apart, since a backlog may hang where live calls do not.
type keyName struct {
	name       string
	background bool
}

// keyState is what a bulkhead knows of one country.
type keyState struct {
	usual        average
	lastAnswered time.Time // the start of the youngest call that was answered
	overdueSince int       // calls that started after that, and went overdue
	probing      bool
}

func (k *keyState) noteAnswer(now time.Time, c *Call, memory int) {
	k.usual.add(now.Sub(c.started), memory)
	if k.overdueSince = 0; c.started.After(k.lastAnswered) {
		k.lastAnswered = c.started
	}
}

func (k *keyState) noteOverdue(c *Call) {
	if c.started.After(k.lastAnswered) {
		k.overdueSince++
	}
}

// average is a moving average that starts as a plain mean.
type average struct {
	value time.Duration
	count int
}

func (a *average) add(sample time.Duration, memory int) {
	a.count = min(a.count+1, memory)
	a.value += (sample - a.value) / time.Duration(a.count)
}

func (h *hangs) key(c *Call) *keyState {
	if h.keys == nil {
		h.keys = make(map[keyName]*keyState)
	}
	name := keyName{c.Key, c.Work != Live}
	if h.keys[name] == nil {
		h.keys[name] = new(keyState)
	}
	return h.keys[name]
}

func (h *hangs) noteAnswer(now time.Time, c *Call) {
	c.key.noteAnswer(now, c, keyMemory)
	h.all.noteAnswer(now, c, providerMemory)
}

// forget takes a call that leaves out of the counts.
func (h *hangs) forget(c *Call) {
	if c.state == evicted {
		h.evicting--
	} else if c.overdue {
		h.overdue--
	}
	h.endProbe(c)
	c.state = outside
}

func (h *hangs) endProbe(c *Call) {
	if c.probe {
		c.probe, c.key.probing = false, false
		h.probes--
	}
}

func (b *Bulkhead) overdueAfter(k *keyState) time.Duration {
	if b.all.usual.count == 0 {
		return scaled(overdueIfUnknown, b.slo)
	}
	return max(scaled(minOverdue, b.slo), overdueFactor*max(k.usual.value, b.all.usual.value))
}

// stuck takes a key's first overdue call as enough if the whole provider is silent.
func (b *Bulkhead) stuck(k *keyState) bool {
	return k.overdueSince > 0 && max(k.overdueSince, b.all.overdueSince) >= stuckCalls && b.rules.on(ruleStuckKey)
}

// barred reports whether a call is refused because its key is stuck. Live calls
// still get a seat while most are free, and P0 gets any that is. Otherwise the key
// has one probe at a time, which shows when it has recovered.
func (b *Bulkhead) barred(c *Call) bool {
	switch {
	case !b.stuck(c.key) || c.probe,
		c.urgent(b.rules) && b.freeFor(c) > 0,
		c.Work == Live && 2*len(b.running) < b.seats.limit:
		return false
	case c.key.probing || b.probes >= max(1, b.seats.limit/8):
		return true
	}
	c.probe, c.key.probing = true, true
	b.probes++
	return false
}

// scan marks the calls that have gone overdue, and refuses the waiting calls of
// keys that are stuck as a result.
func (b *Bulkhead) scan(now time.Time) {
	if now.Before(b.nextScan) {
		return
	}
	b.nextScan = now.Add(scaled(scanEvery, b.slo))
	anyStuck := false
	for _, c := range b.running {
		if !c.overdue && now.Sub(c.started) > b.overdueAfter(c.key) {
			c.overdue = true
			b.overdue++
			b.endProbe(c)
			c.key.noteOverdue(c)
			b.all.noteOverdue(c)
			anyStuck = anyStuck || b.stuck(c.key)
		}
	}
	if anyStuck {
		b.refuseBarred()
	}
}

func (b *Bulkhead) refuseBarred() {
	for _, a := range b.accounts {
		for work := range a.queues {
			a.queues[work] = slices.DeleteFunc(a.queues[work], func(c *Call) bool {
				if !b.barred(c) {
					return false
				}
				c.state = outside
				c.Tell(Refused)
				return true
			})
		}
	}
}

// evictable is how many overdue calls may be cancelled. They may keep a quarter
// of the seats, which is more than a long tail needs, and leaves a hung provider
// the timeouts that open its breaker.
func (b *Bulkhead) evictable() int {
	if !b.rules.on(ruleEviction) {
		return 0
	}
	return max(0, b.overdue-max(1, b.seats.configured/4))
}

// evict cancels the youngest overdue calls, one for each live call that waits.
// Those of background work go first, and then those of stuck keys.
func (b *Bulkhead) evict(waiting int) {
	b.evictWhere(waiting, func(c *Call) bool { return c.Work != Live })
	b.evictWhere(waiting, func(c *Call) bool { return b.stuck(c.key) })
	b.evictWhere(waiting, func(*Call) bool { return true })
}

func (b *Bulkhead) evictWhere(waiting int, may func(*Call) bool) {
	for i := len(b.running) - 1; i >= 0 && min(waiting-b.evicting, b.evictable()) > 0; i-- {
		if c := b.running[i]; c.overdue && c.state == running && may(c) {
			c.state = evicted
			b.overdue--
			b.evicting++
			c.Tell(Evicted)
		}
	}
}
