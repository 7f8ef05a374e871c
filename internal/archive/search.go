package archive

import (
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/fuseline/fuseline/internal/history"
)

// Search returns a page of the verifications that match, newest first and each at
// its latest revision.
func (a *Archive) Search(q history.Search) (history.Page, error) {
	at := cursor{kind: searchCursor, place: endOfTime}
	if q.After != "" {
		var err error
		if at, err = decodeCursor(q.After, searchCursor, q.Tenants...); err != nil {
			return history.Page{}, err
		}
	}
	page := newPager(q.Limit)
	err := a.read(func(v *view) error {
		var st state
		if err := v.getJSON(stateKey, &st); err != nil {
			return err
		}
		if q.After != "" && at.place > max(st.Place, st.LostUntil) {
			// The page before came from an archive that is ahead. Going on would skip some.
			page.Next = q.After
			return nil
		}
		s := &search{view: v, Search: q, now: a.options.now()}
		err := s.start(at.place)
		if err == nil {
			err = s.fill(page, at, a.options.scanLimit)
		}
		return errors.Join(err, s.close())
	})
	if err != nil {
		return history.Page{}, err
	}
	return page.Page, nil
}

type search struct {
	*view
	history.Search
	now     time.Time
	sources []*source
}

// source is one tenant's candidates, newest first: an index, or else its records.
// Either way each key ends with a place.
type source struct {
	*pebble.Iterator
	tenant string
	person person
}

func (s *search) start(before int64) error {
	for _, tenant := range distinct(s.Tenants) {
		var t tenantState
		if err := s.getJSON(tenantKey(tenant), &t); err != nil {
			return err
		}
		from, to := int64(0), before
		if !s.From.IsZero() {
			from = t.around(s.From).From
		}
		if !s.To.IsZero() {
			to = min(to, t.around(s.To).To+1)
		}
		if t.Verifications == 0 || from >= to {
			continue
		}
		p := s.person(tenant, s.Phone, s.Account)
		keys := span{recordKey(tenant, from), recordKey(tenant, to)}
		if s.Phone != "" {
			keys = span{p.phone.keyAt(phonePrefix, from), p.phone.keyAt(phonePrefix, to)}
		} else if s.Account != "" {
			keys = span{p.account.keyAt(accountPrefix, from), p.account.keyAt(accountPrefix, to)}
		}
		it, err := s.iterate(keys)
		if err != nil {
			return err
		}
		it.Last()
		s.sources = append(s.sources, &source{Iterator: it, tenant: tenant, person: p})
	}
	return nil
}

// close also reports a source that ended early for an error.
func (s *search) close() (err error) {
	for _, src := range s.sources {
		err = errors.Join(err, src.Close())
	}
	return err
}

// fill goes on past a full page until it meets another match, so that the last page has no Next.
func (s *search) fill(page *pager, at cursor, scanLimit int) error {
	for scanned := 0; ; scanned++ {
		src := s.newest()
		if src == nil {
			return nil
		}
		latest, err := s.match(src)
		if err != nil {
			return err
		}
		if scanned == scanLimit || latest != nil && !page.add(latest.Revision) {
			page.Next = at.encode(s.Tenants...)
			return nil
		}
		at.place = lastNumber(src.Key())
		src.Prev()
	}
}

func (s *search) newest() (newest *source) {
	for _, src := range s.sources {
		if src.Valid() && (newest == nil || lastNumber(src.Key()) > lastNumber(newest.Key())) {
			newest = src
		}
	}
	return newest
}

// match returns the latest revision of the verification that src is at, or nil if it is not wanted.
func (s *search) match(src *source) (*record, error) {
	first, err := s.candidate(src)
	if err != nil || first.first != first.place {
		return nil, err
	}
	if s.Phone != "" && s.Account != "" {
		if _, found, err := s.get(src.person.account.keyAt(accountPrefix, first.place)); !found {
			return nil, err
		}
	}
	x, err := s.verification(src.tenant, first.place)
	if err != nil || s.expired(x, s.now) {
		return nil, err
	}
	latest := first
	if x.latest() != x.first {
		if latest, err = s.record(src.tenant, x.latest()); err != nil {
			return nil, err
		}
	}
	if passes, err := s.passes(&first, &latest); !passes {
		return nil, err
	}
	return &latest, nil
}

// passes applies the filters that no index has. Most searches have none, and so decode no verdict.
func (s *search) passes(first, latest *record) (bool, error) {
	if len(s.Features) == 0 && s.From.IsZero() && s.To.IsZero() && s.Decision == "" {
		return true, nil
	}
	verdict, err := summarize(first.JSON)
	if err != nil || len(s.Features) > 0 && !slices.Contains(s.Features, verdict.Feature) ||
		!s.From.IsZero() && verdict.DecidedAt.Before(s.From) || !s.To.IsZero() && !verdict.DecidedAt.Before(s.To) {
		return false, err
	}
	if s.Decision != "" && latest.place != first.place {
		verdict, err = summarize(latest.JSON)
	}
	return err == nil && (s.Decision == "" || verdict.Decision == s.Decision), err
}

func (s *search) candidate(src *source) (record, error) {
	place := lastNumber(src.Key())
	if src.Key()[0] != recordPrefix {
		return s.record(src.tenant, place)
	}
	value, err := src.ValueAndErr()
	if err != nil {
		return record{}, err
	}
	return decodeRecord(place, value)
}
