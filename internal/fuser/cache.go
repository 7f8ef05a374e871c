package fuser

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
)

const maxCachedNumbers = 100_000

// cache keeps the providers' answers about a number, for as long as any feature
// could use them. With no reuse_for or max_stale it keeps nothing.
type cache struct {
	config   *config.Live
	erasures *history.Ledger
	numbers  *otter.Cache[string, cachedNumber]
	// revokedAll is when every number was last taken to be revoked.
	revokedAll atomic.Pointer[time.Time]
}

// cachedNumber is replaced whole, never changed.
type cachedNumber struct {
	byProvider map[string]verification.Cached
	revoked    time.Time
	// users is shared with the entries that this one replaced, and nil while it has no answers.
	users *users
}

// maxUsers bounds the marks kept for one number.
const maxUsers = 16

// users are the marks of each tenant's number and account that a cached number was
// asked about for. An erasure names no number, so this is how it finds the entry.
type users struct {
	mu    sync.Mutex
	marks []history.Mark
}

func (u *users) add(marks []history.Mark) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, mark := range marks {
		if len(u.marks) < maxUsers && !slices.Contains(u.marks, mark) {
			u.marks = append(u.marks, mark)
		}
	}
}

// mayInclude is true of every mark, once some may have been left out.
func (u *users) mayInclude(mark history.Mark) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.marks) == maxUsers || slices.Contains(u.marks, mark)
}

func newCache(cfg *config.Live, erasures *history.Ledger) *cache {
	c := &cache{config: cfg, erasures: erasures}
	c.revokedAll.Store(&time.Time{})
	c.numbers = otter.Must(&otter.Options[string, cachedNumber]{
		MaximumSize: maxCachedNumbers,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(otter.Entry[string, cachedNumber]) time.Duration {
			return c.lifetime() + time.Minute // a revocation must outlast any call
		}),
	})
	erasures.Watch(c.erase)
	return c
}

func (c *cache) lifetime() (longest time.Duration) {
	for _, f := range c.config.Get().Features {
		longest = max(longest, f.ReuseFor, f.MaxStale)
	}
	return longest
}

func (c *cache) marksOf(o *verification.Order) (marks []history.Mark) {
	for _, token := range verdicts.RequestOf(o).Tokens() {
		marks = append(marks, c.erasures.Mark(token))
	}
	return marks
}

// put keeps an answer that was bought for an order, unless the order has been erased.
func (c *cache) put(o *verification.Order, provider string, a *verification.Answer) {
	if c.lifetime() == 0 || c.erasures.Covers(verdicts.RequestOf(o)) {
		return
	}
	marks := c.marksOf(o)
	c.numbers.Compute(o.Phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		byProvider := make(map[string]verification.Cached, len(n.byProvider)+1)
		maps.Copy(byProvider, n.byProvider)
		byProvider[provider] = byProvider[provider].Add(a)
		if n.byProvider = byProvider; n.users == nil {
			n.users = &users{}
		}
		n.users.add(marks)
		return n, otter.WriteOp
	})
	if c.erasures.Covers(verdicts.RequestOf(o)) { // erase may have passed by just before the write
		c.drop(o.Phone)
	}
}

// use notes that an order may be served from the cache.
func (c *cache) use(o *verification.Order) {
	if n, _ := c.numbers.GetIfPresent(o.Phone); n.users != nil {
		n.users.add(c.marksOf(o))
	}
}

// erase drops each number that was asked about for a person, with its bad news too.
func (c *cache) erase(person history.Mark) {
	for phone, n := range c.numbers.All() {
		if n.users != nil && n.users.mayInclude(person) {
			c.drop(phone)
		}
	}
}

// drop forgets a number's answers. It keeps only the time of a revocation, so
// that a call from before that cannot bring a clean answer back.
func (c *cache) drop(phone string) {
	c.numbers.Compute(phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		if time.Since(n.revoked) < time.Minute {
			return cachedNumber{revoked: n.revoked}, otter.WriteOp
		}
		return n, otter.InvalidateOp
	})
}

func (c *cache) get(phone, provider string) verification.Cached {
	n, _ := c.numbers.GetIfPresent(phone)
	return n.byProvider[provider].Revoked(n.revoked).Revoked(*c.revokedAll.Load())
}

// revoke leaves only the bad news of the answers that were asked for until now.
func (c *cache) revoke(phone string) {
	c.numbers.Compute(phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		return cachedNumber{n.byProvider, time.Now(), n.users}, otter.WriteOp
	})
}

func (c *cache) revokeAll() { c.revokedAll.Store(new(time.Now())) }

func (c *cache) close() { c.numbers.StopAllGoroutines() }
