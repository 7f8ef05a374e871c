package archive

import (
	"errors"
	"slices"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Feed returns a page of a tenant's revisions, oldest first. It does not wait.
//
// Without a cursor it starts after all that has expired or been dropped. So it leaves
// out a revision that is kept only for the sake of a later one: while a reader paged
// through those, the next would expire, and it could never get started.
func (a *Archive) Feed(q history.Feed) (history.Page, error) {
	page := newPager(q.Limit)
	err := a.read(func(v *view) error {
		var s state
		var t tenantState
		if err := errors.Join(v.getJSON(stateKey, &s), v.getJSON(tenantKey(q.Tenant), &t)); err != nil {
			return err
		}
		cutoff := v.retention.cutoff(q.Tenant, a.options.now())
		at := cursor{kind: feedCursor, place: max(cutoff, t.Dropped), knownLoss: s.LostUntil}
		if q.After != "" {
			var err error
			if at, err = decodeCursor(q.After, feedCursor, q.Tenant); err != nil {
				return err
			}
		}
		switch {
		case s.LostUntil > at.knownLoss && s.LostUntil > at.place:
			return cursorExpired("were lost")
		case t.Dropped > at.place:
			return cursorExpired("are no longer kept")
		}
		scanned, atEnd := 0, true
		err := v.scanRecords(q.Tenant, at.place, func(r record) (bool, error) {
			wanted, err := v.feeds(q, r, cutoff)
			if err != nil {
				return false, err
			}
			if scanned++; scanned > a.options.scanLimit || wanted && !page.add(r.Revision) {
				atEnd = false
				return false, nil
			}
			at.place = r.place
			return true, nil
		})
		if atEnd {
			// The reader has missed nothing up to the last event, whoever's that was.
			at.place = max(at.place, s.Place)
		}
		page.Next = at.encode(q.Tenant)
		return err
	})
	if err != nil {
		return history.Page{}, err
	}
	return page.Page, nil
}

// feeds reports whether the reader wants r, and fails if r has expired.
func (v *view) feeds(q history.Feed, r record, cutoff int64) (bool, error) {
	if r.place <= cutoff {
		x, err := v.verification(q.Tenant, r.first)
		if err != nil {
			return false, err
		}
		if x.latest() <= cutoff {
			return false, cursorExpired("are no longer kept")
		}
	}
	if len(q.Features) == 0 {
		return true, nil
	}
	s, err := summarize(r.JSON)
	return slices.Contains(q.Features, s.Feature), err
}

func cursorExpired(why string) error {
	return wire.Fault(streams.CodeCursorExpired, "after", "is followed by verdicts that "+why+": start again without it")
}
