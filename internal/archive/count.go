package archive

import (
	"bytes"
	"errors"
	"slices"

	"github.com/fuseline/fuseline/internal/history"
	life "github.com/fuseline/fuseline/internal/verification"
)

// spareSteps is how many index entries a count of accounts may read in vain, in each
// of its two ways, beyond one for each account that it may find.
const spareSteps = 256

// Tally counts a number's checks and accounts, with one more that is not stored yet.
// It reads only indexes, and how much of them depends on the question's limits and
// not on how often the number was checked.
func (a *Archive) Tally(q history.Tally) (h life.History, _ error) {
	err := a.read(func(v *view) (err error) {
		p, now := v.person(q.Tenant, q.Phone, q.Account), a.options.now()
		cutoff := v.retention.cutoff(q.Tenant, now)
		for _, count := range q.Counts {
			from, limit := max(nanos(q.At.Add(-count.Window)), cutoff)+1, count.N
			if count.Accounts {
				count.N, count.AtLeast, err = v.countAccounts(p, from, limit)
			} else {
				count.N, count.AtLeast, err = v.countChecks(p, from, limit)
			}
			if err != nil {
				return err
			}
			h.Counts = append(h.Counts, count)
		}
		if !q.ReportedFraud {
			return nil
		}
		return v.scan(p.phone.span(fraudPrefix), func(key, _ []byte) (bool, error) {
			x, err := v.verification(q.Tenant, lastNumber(key))
			h.ReportedFraud = !v.expired(x, now)
			return !h.ReportedFraud, err
		})
	})
	return h, err
}

func (p person) checksFrom(place int64) span {
	return span{p.phone.keyAt(phonePrefix, place), p.phone.keyAt(phonePrefix, endOfTime)}
}

func (v *view) countChecks(p person, from int64, limit int) (n int, atLeast bool, _ error) {
	n = 1
	err := v.scan(p.checksFrom(from), func(_, _ []byte) (bool, error) {
		if atLeast = n >= limit; !atLeast {
			n++
		}
		return !atLeast, nil
	})
	return n, atLeast, err
}

type accountSet map[[accountBytes]byte]struct{}

func (s accountSet) add(account []byte) { s[[accountBytes]byte(account)] = struct{}{} }

// countAccounts first goes through the window's checks, which is quick unless a few
// accounts made very many. It then goes from account to account instead, which is quick
// unless the number has very many old ones. If both fail, it gives what it has found.
func (v *view) countAccounts(p person, from int64, limit int) (n int, atLeast bool, _ error) {
	found := accountSet{}
	if p.account != (digest{}) {
		found.add(p.account[:])
	}
	steps := limit + spareSteps
	err := v.scan(p.checksFrom(from), func(_, value []byte) (bool, error) {
		entry, err := decodeIndexEntry(value)
		if len(entry.account) == accountBytes {
			found.add(entry.account)
		}
		steps--
		atLeast = steps == 0 || len(found) >= limit
		return !atLeast, err
	})
	if err == nil && atLeast && len(found) < limit {
		atLeast, err = v.walkAccounts(p, from, limit, found)
	}
	return len(found), atLeast, err
}

// walkAccounts takes at most two seeks for an account, however many checks it made.
func (v *view) walkAccounts(p person, from int64, limit int, found accountSet) (atLeast bool, _ error) {
	number := p.phone.key(pairPrefix)
	it, err := v.iterate(span{number, pairKey(p.phone, bytes.Repeat([]byte{0xff}, accountBytes), endOfTime)})
	if err != nil {
		return false, err
	}
	more := it.First()
	for steps := 2 * (limit + spareSteps); more && steps > 0 && len(found) < limit; steps-- {
		account, next := slices.Clone(it.Key()[len(number):][:accountBytes]), from
		if lastNumber(it.Key()) >= from {
			found.add(account)
			next = endOfTime
		}
		more = it.SeekGE(pairKey(p.phone, account, next))
	}
	return more, errors.Join(it.Error(), it.Close())
}

func pairKey(phone digest, account []byte, first int64) []byte {
	return withNumber(append(phone.key(pairPrefix), account[:accountBytes]...), first)
}

// indexFraud makes the index of fraud agree with a verification's latest feedback.
func (c *change) indexFraud(x *verification) error {
	first, err := c.record(x.tenant, x.first)
	if err != nil {
		return err
	}
	s, err := summarize(first.JSON)
	if err != nil {
		return err
	}
	key := c.person(x.tenant, s.Phone, "").phone.keyAt(fraudPrefix, x.first)
	if x.Feedback[len(x.Feedback)-1].Outcome == "fraud" {
		c.set(key, nil)
	} else {
		c.delete(key)
	}
	return nil
}
