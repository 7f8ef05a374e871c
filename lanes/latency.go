package lanes

import (
	"math/bits"
	"time"
)

const (
	// How many answers the usual latency of a key and of a provider remembers.
	keyMemory, providerMemory = 16, 64

	// A call is overdue after overdueFactor times the usual latency, but not
	// before minOverdue. With no usual latency yet, it is after overdueIfUnknown.
	overdueFactor    = 3
	minOverdue       = 75 * time.Millisecond
	overdueIfUnknown = time.Second

	// A key is stuck while this many of its last 8 events are calls going overdue.
	stuckEvents = 4
)

// average is a moving average that starts as a plain mean.
type average struct {
	value time.Duration
	count int
}

func (a *average) add(sample time.Duration, memory int) {
	a.count = min(a.count+1, memory)
	a.value += (sample - a.value) / time.Duration(a.count)
}

// keyState is what a bulkhead knows of one country.
type keyState struct {
	usual  average
	events uint8 // a bit each, the newest lowest: 1 for a call going overdue, 0 for an answer
	seats  int   // that its calls hold
	// mayProbe lets a stuck key start one call, in place of one that has just
	// been answered or evicted.
	mayProbe bool
}

func (k *keyState) note(overdue bool) {
	k.events <<= 1
	if overdue {
		k.events |= 1
	}
}

func (k *keyState) stuck() bool { return bits.OnesCount8(k.events) >= stuckEvents }

// overdueAfter is how long a call may take before it is overdue.
func (k *keyState) overdueAfter(provider average, slo time.Duration) time.Duration {
	usual := k.usual
	if usual.count == 0 {
		usual = provider
	}
	if usual.count == 0 {
		return scaled(overdueIfUnknown, slo)
	}
	return max(scaled(minOverdue, slo), overdueFactor*usual.value)
}
