package archive

import (
	"encoding/binary"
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
