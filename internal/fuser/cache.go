package fuser

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/fuseline/fuseline/internal/config"
)

const maxCachedNumbers = 100_000

// cache keeps each provider's last reading of a number, for as long as any
// feature could use it. With no reuse_for or max_stale it keeps nothing.
type cache struct {
	config  *config.Live
	numbers *otter.Cache[string, cachedNumber]
	// emptied is when all was last forgotten.
	emptied atomic.Pointer[time.Time]
}

// cachedNumber is replaced whole, never changed.
type cachedNumber struct {
	readings map[string]*reading
	// forgotten keeps out the answers of calls that were under way at a revocation.
	forgotten time.Time
}

func newCache(cfg *config.Live) *cache {
	c := &cache{config: cfg}
	c.emptied.Store(&time.Time{})
	c.numbers = otter.Must(&otter.Options[string, cachedNumber]{
		MaximumSize: maxCachedNumbers,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(otter.Entry[string, cachedNumber]) time.Duration {
			return c.lifetime() + time.Minute // a revocation must outlast any call
		}),
	})
	return c
}

func (c *cache) lifetime() (longest time.Duration) {
	for _, f := range c.config.Get().Features {
		longest = max(longest, f.ReuseFor, f.MaxStale)
	}
	return longest
}

func (c *cache) put(provider string, r *reading) {
	if c.lifetime() == 0 {
		return
	}
	c.numbers.Compute(r.query.Phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		newer := n.readings[provider]
		if r.askedAt.Before(n.forgotten) || r.askedAt.Before(*c.emptied.Load()) || newer != nil && r.askedAt.Before(newer.askedAt) {
			return n, otter.CancelOp
		}
		readings := make(map[string]*reading, len(n.readings)+1)
		maps.Copy(readings, n.readings)
		readings[provider] = r
		return cachedNumber{readings, n.forgotten}, otter.WriteOp
	})
}

func (c *cache) get(phone, provider string) *reading {
	n, _ := c.numbers.GetIfPresent(phone)
	return n.readings[provider]
}

func (c *cache) forget(phone string) { c.numbers.Set(phone, cachedNumber{forgotten: time.Now()}) }

func (c *cache) forgetAll() {
	c.emptied.Store(new(time.Now()))
	c.numbers.InvalidateAll()
}

func (c *cache) close() { c.numbers.StopAllGoroutines() }
