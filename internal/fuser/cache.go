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
// could use them. With no reuse_for or max_stale it keeps nothing. A tenant gets
// only the answers that it bought, whose times would tell another when it asked.
type cache struct {
	config   *config.Live
	erasures *history.Ledger
	numbers  *otter.Cache[string, cachedNumber]
	// revokedAll is when every number was last taken to be revoked.
	revokedAll atomic.Pointer[time.Time]
}

// cachedNumber is replaced whole, never changed. The tenants are in one entry because
// a revocation names none, and must stay for as long as any of their answers.
type cachedNumber struct {
	byTenant map[string]cachedAnswers
	revoked  time.Time
}

// cachedAnswers are one tenant's.
type cachedAnswers struct {
	byProvider map[string]verification.Cached
	written    time.Time
	// users is shared with the entries that this one replaced.
	users *users
}

// maxUsers bounds the marks kept for one tenant's number. Past it, anybody's erasure drops the
// number's bad news, so it is far above the accounts that a fraudster puts on one number.
const maxUsers = 1024

// shortMark is the start of a history.Mark. Two that collide only cost an entry of the cache.
type shortMark [4]byte

// users has the keyed hashes of the number, and of each account whose requests used
// the entry. An erasure carries only such a hash, so this is how it finds the entry.
type users struct {
	mu    sync.Mutex
	marks []shortMark
}

func (u *users) add(marks []history.Mark) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, mark := range marks {
		if len(u.marks) < maxUsers && !slices.Contains(u.marks, shortMark(mark[:])) {
			u.marks = append(u.marks, shortMark(mark[:]))
		}
	}
}

// mayInclude is true of every mark, once some may have been left out.
func (u *users) mayInclude(mark history.Mark) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.marks) == maxUsers || slices.Contains(u.marks, shortMark(mark[:]))
}

func newCache(cfg *config.Live, erasures *history.Ledger) *cache {
	c := &cache{config: cfg, erasures: erasures}
	c.revokedAll.Store(&time.Time{})
	c.numbers = otter.Must(&otter.Options[string, cachedNumber]{
		MaximumWeight: maxCachedNumbers,
		Weigher:       func(_ string, n cachedNumber) uint32 { return uint32(max(len(n.byTenant), 1)) },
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
		n = c.without(n, "")
		own := n.byTenant[o.Tenant]
		byProvider := make(map[string]verification.Cached, len(own.byProvider)+1)
		maps.Copy(byProvider, own.byProvider)
		byProvider[provider] = byProvider[provider].Add(a)
		own.byProvider, own.written = byProvider, time.Now()
		if own.users == nil {
			own.users = &users{}
		}
		own.users.add(marks)
		n.byTenant[o.Tenant] = own
		return n, otter.WriteOp
	})
	if c.erasures.Covers(verdicts.RequestOf(o)) { // erase may have passed by just before the write
		c.drop(o.Phone, o.Tenant)
	}
}

// without copies an entry, less one tenant's answers and those that have expired. Other
// tenants' writes would otherwise keep them for good.
func (c *cache) without(n cachedNumber, tenant string) cachedNumber {
	kept, lifetime := make(map[string]cachedAnswers, len(n.byTenant)+1), c.lifetime()
	for name, answers := range n.byTenant {
		if name != tenant && time.Since(answers.written) <= lifetime+time.Minute {
			kept[name] = answers
		}
	}
	return cachedNumber{kept, n.revoked}
}

// use notes that an order may be served from the cache.
func (c *cache) use(o *verification.Order) {
	n, _ := c.numbers.GetIfPresent(o.Phone)
	if own, ok := n.byTenant[o.Tenant]; ok {
		own.users.add(c.marksOf(o))
	}
}

// erase drops the answers that a person's requests bought or used, bad news included.
func (c *cache) erase(person history.Mark) {
	for phone, n := range c.numbers.All() {
		for tenant, answers := range n.byTenant {
			if answers.users.mayInclude(person) {
				c.drop(phone, tenant)
			}
		}
	}
}

// drop forgets a tenant's answers about a number. With the last of them the number goes,
// unless it was just revoked: a call from before that must not bring a clean answer back.
func (c *cache) drop(phone, tenant string) {
	c.numbers.Compute(phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		if n = c.without(n, tenant); len(n.byTenant) > 0 || time.Since(n.revoked) < time.Minute {
			return n, otter.WriteOp
		}
		return n, otter.InvalidateOp
	})
}

func (c *cache) get(o *verification.Order, provider string) verification.Cached {
	n, _ := c.numbers.GetIfPresent(o.Phone)
	return n.byTenant[o.Tenant].byProvider[provider].Revoked(n.revoked).Revoked(*c.revokedAll.Load())
}

// revoke leaves only the bad news of the answers that were asked for until now.
func (c *cache) revoke(phone string) {
	c.numbers.Compute(phone, func(n cachedNumber, _ bool) (cachedNumber, otter.ComputeOp) {
		return cachedNumber{n.byTenant, time.Now()}, otter.WriteOp
	})
}

func (c *cache) revokeAll() { c.revokedAll.Store(new(time.Now())) }

func (c *cache) close() { c.numbers.StopAllGoroutines() }
