package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// sweepBatch is how many records one batch of upkeep reads, while Apply waits.
const sweepBatch = 256

// sweepBatches bounds each kind of sweep in one call of Maintain, so that a long
// backlog does not hold up a scrub.
const sweepBatches = 1024

// upkeep is what Maintain remembers between calls.
type upkeep struct {
	sync.Mutex
	// oldest is, by tenant, a place before which there is nothing to sweep.
	oldest           map[string]int64
	tombstonesPruned time.Time
	compacted        time.Time
	pending          *scrub
}

// Maintain keeps the filter of keys, removes what has expired or is over MaxVerdicts, and clears
// removed data out of the files. Call it every few seconds. It returns ctx's error if that ends first.
func (a *Archive) Maintain(ctx context.Context) error {
	a.upkeep.Lock()
	defer a.upkeep.Unlock()
	// A step that keeps failing, as on a damaged block, must not stop expiry or a scrub.
	var err error
	for _, step := range []func(context.Context) error{a.renewFilter, a.drop, a.pruneTombstones, a.clearFiles} {
		err = errors.Join(err, step(ctx))
	}
	if err != nil {
		return fmt.Errorf("maintain the archive: %w", err)
	}
	return nil
}

func (a *Archive) currentTenants() map[string]tenantState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.tenants)
}

// drop keeps to MaxVerdicts only once nothing expired is left, or live verifications would go in its place.
func (a *Archive) drop(ctx context.Context) error {
	if done, err := a.expire(ctx); !done || err != nil {
		return err
	}
	return a.enforceMax(ctx)
}

// expire goes on with the other tenants if one's records are damaged.
func (a *Archive) expire(ctx context.Context) (done bool, faults error) {
	if a.upkeep.oldest == nil {
		a.upkeep.oldest = map[string]int64{}
	}
	retention, now, failed := a.options.Retention(), a.options.now(), map[string]bool{}
	for round := 0; round < sweepBatches && !done; round++ {
		done = true
		for name, t := range a.currentTenants() {
			cutoff := retention.cutoff(name, now)
			if failed[name] || t.Verifications == 0 || cutoff <= t.Swept || cutoff < a.upkeep.oldest[name] {
				continue
			}
			if err := ctx.Err(); err != nil {
				return false, err
			}
			var next int64
			err := a.write(func(c *change) (err error) {
				next, err = c.sweep(name, cutoff, sweepBatch)
				return err
			})
			if err != nil {
				failed[name], faults = true, errors.Join(faults, err)
				continue
			}
			a.upkeep.oldest[name], done = next, done && next > cutoff
		}
	}
	return done, faults
}

// sweep drops up to quota of a tenant's oldest verifications, none of them revised
// after cutoff. It returns the first place that it did not pass.
func (c *change) sweep(tenant string, cutoff int64, quota int) (next int64, _ error) {
	t, scanned := c.tenant(tenant), 0
	next = c.state.Place + 1
	err := c.scanRecords(tenant, t.Swept, func(r record) (bool, error) {
		if scanned++; r.place > cutoff || quota == 0 || scanned > sweepBatch {
			next = r.place
			return false, nil
		}
		t.Swept = r.place
		x, err := c.verification(tenant, r.first)
		if err != nil || x.latest() != r.place {
			return true, err // it goes when the sweep reaches its latest revision
		}
		records := []record{r}
		if r.first != r.place {
			if records, err = c.records(x); err != nil {
				return false, err
			}
		}
		t.Dropped = max(t.Dropped, r.place)
		t.Unreclaimed++
		quota--
		return true, c.remove(x, records)
	})
	return next, err
}

func (a *Archive) enforceMax(ctx context.Context) error {
	limit := a.options.Retention().MaxVerdicts
	for range sweepBatches {
		tenants := a.currentTenants()
		if limit <= 0 || total(tenants) <= limit {
			break
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		err := a.write(func(c *change) error {
			for name, quota := range shareDrops(c.before, min(total(c.before)-limit, sweepBatch)) {
				if _, err := c.sweep(name, endOfTime, quota); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// shareDrops takes n verifications, each from the tenant that then holds the most.
func shareDrops(tenants map[string]tenantState, n int64) map[string]int {
	names := slices.Sorted(maps.Keys(tenants))
	held := make([]int64, len(names))
	for i, name := range names {
		held[i] = tenants[name].Verifications
	}
	quotas := map[string]int{}
	for range n {
		most := slices.Index(held, slices.Max(held))
		held[most]--
		quotas[names[most]]++
	}
	return quotas
}

// pruneTombstones also takes the early feedback whose verdict never came.
func (a *Archive) pruneTombstones(ctx context.Context) error {
	now := a.options.now()
	if s := a.currentState(); s.Erasures == 0 && s.EarlyUntil == 0 || now.Sub(a.upkeep.tombstonesPruned).Abs() < time.Hour {
		return nil
	}
	for rest := (span{[]byte{earlyPrefix}, prefixSpan(tombstonePrefix).end}); rest.start != nil; {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := a.write(func(c *change) error {
			batch, scanned := rest, 0
			rest.start = nil
			return c.scan(batch, func(key, _ []byte) (bool, error) {
				if scanned++; scanned > sweepBatch {
					rest.start = bytes.Clone(key)
					return false, nil
				}
				if lastNumber(key) <= nanos(now)-tombstoneLife {
					c.delete(key)
					c.state.Removed++
				}
				return true, nil
			})
		})
		if err != nil {
			return err
		}
	}
	a.upkeep.tombstonesPruned = now
	return nil
}
