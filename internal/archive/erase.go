package archive

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/history"
)

// tombstoneLife is far longer than any request, hold or follow-up stays in flight.
const tombstoneLife = int64(30 * 24 * time.Hour)

// erase applies an erasure, and returns how many verifications it removed. Those that
// had expired go too, but do not count: another archive may have dropped them already.
// If the batch fills up first, it is not done, and must be applied again in another.
func (c *change) erase(e history.Erasure, now time.Time) (removed int, done bool, _ error) {
	token, at, done := c.sum(string(e.Person)), nanos(e.At), true
	c.state.Erasures++
	c.state.ErasedUntil = max(c.state.ErasedUntil, at)
	for _, index := range []byte{phonePrefix, accountPrefix} {
		err := c.scan(token.span(index), func(key, value []byte) (bool, error) {
			if c.room == 0 {
				done = false
				return false, nil
			}
			entry, err := decodeIndexEntry(value)
			if err != nil {
				return false, err
			}
			counts, err := c.eraseOne(entry.tenant, lastNumber(key), at, now)
			if counts {
				removed++
			}
			return true, err
		})
		if err != nil {
			return 0, false, err
		}
	}
	tombstone := token.keyAt(tombstonePrefix, at)
	before, err := c.erasedBy(tombstone)
	c.set(tombstone, binary.AppendUvarint(nil, uint64(before+removed)))
	return removed, done, err
}

func (c *change) eraseOne(tenant string, first, at int64, now time.Time) (counts bool, _ error) {
	x, err := c.verification(tenant, first)
	if err != nil {
		return false, err
	}
	records, err := c.records(x)
	if err != nil || records[0].began() > at {
		return false, err
	}
	c.room--
	for _, r := range records {
		c.queueScrub(recordPrefix, tenant, r.place)
	}
	if x.Noted {
		c.queueScrub(notesPrefix, tenant, first)
	}
	expired := c.expired(x, now)
	if t := c.tenant(tenant); expired {
		t.Dropped = max(t.Dropped, x.latest())
	}
	return !expired, c.remove(x, records)
}

// began is the earliest that is known of a first revision's request. An erasure
// from then on takes the verification.
func (r *record) began() int64 {
	if r.Received.IsZero() {
		return r.stored
	}
	return min(r.stored, nanos(r.Received))
}

// isErased reports whether a revision belongs to a request that was in flight when
// its person was erased.
func (c *change) isErased(in *arrival, continues bool, now time.Time) (erased bool, _ error) {
	asked := nanos(in.Received)
	if in.Received.IsZero() {
		// The first release does not say when the request came.
		if asked = nanos(in.summary.DecidedAt); in.summary.Revision > 1 && !continues {
			asked = 0
		}
	}
	asked = max(asked, nanos(now)-tombstoneLife+1)
	if asked > c.state.ErasedUntil {
		return false, nil
	}
	for _, token := range []digest{in.person.phone, in.person.account} {
		since := span{token.keyAt(tombstonePrefix, asked), token.keyAt(tombstonePrefix, endOfTime)}
		err := c.scan(since, func(_, _ []byte) (bool, error) {
			erased = true
			return false, nil
		})
		if erased || err != nil {
			return erased, err
		}
	}
	return false, nil
}

func (v *view) erasedBy(tombstone []byte) (int, error) {
	value, _, err := v.get(tombstone)
	n, _ := binary.Uvarint(value)
	return int(n), err
}

// Erased returns how many verifications an erasure removed, however often it was
// applied. That is zero for one that has not been applied.
func (a *Archive) Erased(e history.Erasure) (n int, _ error) {
	err := a.read(func(v *view) (err error) {
		n, err = v.erasedBy(v.sum(string(e.Person)).keyAt(tombstonePrefix, nanos(e.At)))
		return err
	})
	return n, err
}

// EraseAgain applies the erasures that a restored archive has missed, and returns how
// many verifications they removed. It asks erasedAt about each token of each kept
// revision, so it reads the whole archive. It syncs before it returns.
func (a *Archive) EraseAgain(ctx context.Context, erasedAt func(history.Token) (time.Time, bool)) (removed int, _ error) {
	for rest := prefixSpan(recordPrefix); rest.start != nil; {
		if err := ctx.Err(); err != nil {
			return removed, err
		}
		tokens, next, err := a.tokensIn(rest)
		if err != nil {
			return removed, fmt.Errorf("erase again: %w", err)
		}
		rest.start = next
		for token, earliest := range tokens {
			at, erased := erasedAt(token)
			for done := !erased || earliest > nanos(at); !done; {
				var n int
				err := a.write(func(c *change) (err error) {
					n, done, err = c.erase(history.Erasure{Person: token, At: at}, a.options.now())
					return err
				})
				if err != nil {
					return removed, fmt.Errorf("erase again: %w", err)
				}
				removed += n
			}
		}
	}
	return removed, a.Sync()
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
