package archive

import (
	"bytes"
	"errors"
	"slices"
	"time"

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
		h, err = v.tally(q, endOfTime, a.options.now())
		return err
	})
	return h, err
}

// TallyThen is what Tally gave when the verification at a place was asked for. It is
// not whole if a count reaches back to what is no longer kept. That count is then a lower bound.
func (a *Archive) TallyThen(q history.Tally, place int64) (h life.History, whole bool, _ error) {
	whole = true
	err := a.read(func(v *view) (err error) {
		now := a.options.now()
		// The request's time is kept only to the millisecond.
		if h, err = v.tally(q, min(place, nanos(q.At.Add(time.Millisecond))), now); err != nil || len(h.Counts) == 0 {
			return err
		}
		gone, err := v.goneUntil(q.Tenant, v.retention.cutoff(q.Tenant, now))
		for i := range h.Counts {
			if count := &h.Counts[i]; !count.AtLeast && nanos(q.At.Add(-count.Window)) < gone {
				count.AtLeast, whole = true, false
			}
		}
		return err
	})
	return h, whole, err
}

// tally goes by the checks and reports from before a place.
func (v *view) tally(q history.Tally, before int64, now time.Time) (h life.History, err error) {
	p, cutoff := v.person(q.Tenant, q.Phone, q.Account), v.retention.cutoff(q.Tenant, now)
	for _, count := range q.Counts {
		window, limit := interval{min(max(nanos(q.At.Add(-count.Window)), cutoff)+1, before), before}, count.N
		if count.Accounts {
			count.N, count.AtLeast, err = v.countAccounts(p, window, limit)
		} else {
			count.N, count.AtLeast, err = v.countChecks(p, window, limit)
		}
		if err != nil {
			return h, err
		}
		h.Counts = append(h.Counts, count)
	}
	if !q.ReportedFraud {
		return h, nil
	}
	err = v.scan(span{p.phone.keyAt(fraudPrefix, 0), p.phone.keyAt(fraudPrefix, before)}, func(key, _ []byte) (bool, error) {
		x, err := v.verification(q.Tenant, lastNumber(key))
		h.ReportedFraud = !v.expired(x, now) && x.outcomeBefore(before) == outcomeFraud
		return !h.ReportedFraud, err
	})
	return h, err
}

func (p person) checksIn(window interval) span {
	return span{p.phone.keyAt(phonePrefix, window.From), p.phone.keyAt(phonePrefix, window.To)}
}

func (v *view) countChecks(p person, window interval, limit int) (n int, atLeast bool, _ error) {
	n = 1
	err := v.scan(p.checksIn(window), func(_, _ []byte) (bool, error) {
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
func (v *view) countAccounts(p person, window interval, limit int) (n int, atLeast bool, _ error) {
	found := accountSet{}
	if p.account != (digest{}) {
		found.add(p.account[:])
	}
	steps := limit + spareSteps
	err := v.scan(p.checksIn(window), func(_, value []byte) (bool, error) {
		entry, err := decodeIndexEntry(value)
		if len(entry.account) == accountBytes {
			found.add(entry.account)
		}
		steps--
		atLeast = steps == 0 || len(found) >= limit
		return !atLeast, err
	})
	if err == nil && atLeast && len(found) < limit {
		atLeast, err = v.walkAccounts(p, window, limit, found)
	}
	return len(found), atLeast, err
}

// walkAccounts takes at most two seeks for an account, however many checks it made.
func (v *view) walkAccounts(p person, window interval, limit int, found accountSet) (atLeast bool, _ error) {
	number := p.phone.key(pairPrefix)
	it, err := v.iterate(span{number, pairKey(p.phone, bytes.Repeat([]byte{0xff}, accountBytes), endOfTime)})
	if err != nil {
		return false, err
	}
	more := it.First()
	for steps := 2 * (limit + spareSteps); more && steps > 0 && len(found) < limit; steps-- {
		account, next := slices.Clone(it.Key()[len(number):][:accountBytes]), window.From
		if place := lastNumber(it.Key()); place >= window.From {
			if next = endOfTime; place < window.To {
				found.add(account)
			}
		}
		more = it.SeekGE(pairKey(p.phone, account, next))
	}
	return more, errors.Join(it.Error(), it.Close())
}
