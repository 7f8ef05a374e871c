package unheard

import (
	"cmp"
	"sync/atomic"
	"time"
)

// swapCounter counts one country's swap checks in one process, without a lock.
// Times are Unix nanoseconds, and are written before the counts that they date.
type swapCounter struct {
	checked, allowed, notAllowed         atomic.Int64
	firstMissed, lastMissed, lastChecked atomic.Int64
}

// swapCounts is what a swapCounter counted between two flushes. allowed and
// notAllowed split the misses: the verdicts whose check an outage hid.
type swapCounts struct {
	checked, allowed, notAllowed         int64
	firstMissed, lastMissed, lastChecked time.Time
}

func (c swapCounts) missed() int64 { return c.allowed + c.notAllowed }

func (c *swapCounter) count(now time.Time, checked, allowed bool) {
	if checked {
		c.lastChecked.Store(now.UnixNano())
		c.checked.Add(1)
		return
	}
	c.lastMissed.Store(now.UnixNano())
	if c.firstMissed.CompareAndSwap(0, now.UnixNano()) {
		c.checked.Store(0) // checks from before the first miss are no evidence against an outage
	}
	if allowed {
		c.allowed.Add(1)
	} else {
		c.notAllowed.Add(1)
	}
}

// take empties the counts. A miss that races it is in this result or the next.
func (c *swapCounter) take() swapCounts {
	counts := swapCounts{checked: c.checked.Swap(0), allowed: c.allowed.Swap(0), notAllowed: c.notAllowed.Swap(0)}
	counts.lastChecked = time.Unix(0, c.lastChecked.Load()).UTC()
	if counts.missed() > 0 {
		first, last := c.firstMissed.Swap(0), c.lastMissed.Load()
		counts.firstMissed, counts.lastMissed = time.Unix(0, cmp.Or(first, last)).UTC(), time.Unix(0, last).UTC()
	}
	return counts
}
