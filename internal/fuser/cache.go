package fuser

import (
	"maps"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verification"
)

const maxCachedNumbers = 100_000

// cache keeps the providers' answers about a number, for as long as any feature
// could use them. With no reuse_for or max_stale it keeps nothing.
type cache struct {
	config  *config.Live
	numbers *otter.Cache[string, cachedNumber]
	// revokedAll is when every number was last taken to be revoked.
	revokedAll atomic.Pointer[time.Time]
}

// cachedNumber is replaced whole, never changed.
type cachedNumber struct {
	byProvider map[string]verification.Cached
	revoked    time.Time
}

func newCache(cfg *config.Live) *cache {
	c := &cache{config: cfg}
	c.revokedAll.Store(&time.Time{})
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

func (c *cache) put(phone, provider string, a *verification.Answer) {
	if c.lifetime() == 0 {
		return
	}
	c.numbers.Compute(phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		byProvider := make(map[string]verification.Cached, len(n.byProvider)+1)
		maps.Copy(byProvider, n.byProvider)
		byProvider[provider] = byProvider[provider].Add(a)
		return cachedNumber{byProvider, n.revoked}, otter.WriteOp
	})
}

func (c *cache) get(phone, provider string) verification.Cached {
	n, _ := c.numbers.GetIfPresent(phone)
	return n.byProvider[provider].Revoked(n.revoked).Revoked(*c.revokedAll.Load())
}

// revoke leaves only the bad news of the answers that were asked for until now.
func (c *cache) revoke(phone string) {
	c.numbers.Compute(phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		return cachedNumber{n.byProvider, time.Now()}, otter.WriteOp
	})
}

func (c *cache) revokeAll() { c.revokedAll.Store(new(time.Now())) }

func (c *cache) close() { c.numbers.StopAllGoroutines() }
