package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/history"
)

// erasedAgain is how far EraseAgain has got since Open.
type erasedAgain struct {
	sync.Mutex
	// The ledger that ended at last has been applied to the records up to place.
	last  time.Time
	place int64
}

// EraseAgain applies the erasures that an archive may have missed in a loss, and returns
// how many verifications they removed. It syncs before it returns.
//
// The ledger does not say whom it names, so it must be asked about each revision. A damaged
// stream has many losses in a row: while the ledger stays the same, each reads only what is new.
func (a *Archive) EraseAgain(ctx context.Context, ledger history.Erasures) (removed int, _ error) {
	if ledger.Last.IsZero() {
		return 0, a.Sync()
	}
	done := &a.erasedAgain
	done.Lock()
	defer done.Unlock()
	if !done.last.Equal(ledger.Last) {
		done.last, done.place = ledger.Last, 0
	}
	a.mu.Lock()
	tenants, place := slices.Sorted(maps.Keys(a.tenants)), a.state.Place
	a.mu.Unlock()
	var faults error // one tenant's damaged record must not spare the others
	for _, tenant := range tenants {
		n, err := a.eraseIn(ctx, recordsAfter(tenant, done.place), ledger)
		removed, faults = removed+n, errors.Join(faults, err)
	}
	if faults != nil {
		return removed, fmt.Errorf("erase again: %w", faults)
	}
	done.place = place
	return removed, a.Sync()
}

// RecordErasedAgain notes that the losses up to a time need EraseAgain no more.
func (a *Archive) RecordErasedAgain(lostUntil time.Time) error {
	return a.write(func(c *change) error {
		c.state.ErasedAgainFor = max(c.state.ErasedAgainFor, nanos(lostUntil))
		return nil
	})
}

// ErasedAgainFor is the latest time that RecordErasedAgain was given.
func (a *Archive) ErasedAgainFor() time.Time { return time.Unix(0, a.currentState().ErasedAgainFor) }

// eraseIn applies the erasures of the people whom a span of records names.
func (a *Archive) eraseIn(ctx context.Context, rest span, ledger history.Erasures) (removed int, _ error) {
	for rest.start != nil {
		if err := ctx.Err(); err != nil {
			return removed, err
		}
		tokens, next, err := a.tokensIn(rest)
		if err != nil {
			return removed, err
		}
		rest.start = next
		for token, earliest := range tokens {
			at, erased := ledger.Of(token)
			for done := !erased || earliest > nanos(at); !done; {
				var n int
				err := a.write(func(c *change) (err error) {
					n, done, err = c.erase(history.Erasure{Person: token, At: at}, a.options.now())
					return err
				})
				if err != nil {
					return removed, err
				}
				removed += n
			}
		}
	}
	return removed, nil
}

// tokensIn reads the first records of a span. It returns their tokens, each with the
// earliest time at which an erasure may take one of them, and the next key if any.
func (a *Archive) tokensIn(s span) (tokens map[history.Token]int64, next []byte, _ error) {
	tokens = map[history.Token]int64{}
	add := func(token history.Token, since int64) {
		if earliest, ok := tokens[token]; !ok || since < earliest {
			tokens[token] = since
		}
	}
	scanned := 0
	err := a.read(func(v *view) error {
		return v.scan(s, func(key, value []byte) (bool, error) {
			if scanned++; scanned > a.options.scanLimit {
				next = append(next, key...)
				return false, nil
			}
			r, err := decodeRecord(lastNumber(key), value)
			if err != nil {
				return false, err
			}
			verdict, err := summarize(r.JSON)
			if err == nil && r.first != r.place {
				r, err = v.record(verdict.Tenant, r.first)
			}
			add(history.PhoneToken(verdict.Tenant, verdict.Phone), r.began())
			if verdict.Account != "" {
				add(history.AccountToken(verdict.Tenant, verdict.Account), r.began())
			}
			return true, err
		})
	})
	return tokens, next, err
}
