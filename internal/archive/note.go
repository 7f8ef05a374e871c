package archive

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/history"
)

// addNote drops a note whose verification has gone, as it has after an erasure.
func (c *change) addNote(a *history.Annotation, now time.Time) error {
	x, err := c.holder(c.sum(a.Key))
	if err != nil || x == nil || c.expired(x, now) {
		return err
	}
	first, err := c.record(x.tenant, x.first)
	if err != nil || first.BodyHash != a.BodyHash || !first.Received.Equal(a.Received) {
		return err
	}
	notes, err := c.notes(x)
	// A publish that was tried again may be in the stream twice.
	if err != nil || len(notes) >= history.MaxNotes || slices.ContainsFunc(notes, a.Note.Equal) {
		return err
	}
	c.setJSON(notesKey(x.tenant, x.first), append(notes, a.Note))
	x.Noted, c.tenant(x.tenant).Noted = true, true
	c.setHead(x)
	return nil
}

func (v *view) notes(x *verification) (notes []history.Note, err error) {
	if x.Noted {
		err = v.getJSON(notesKey(x.tenant, x.first), &notes)
	}
	return notes, err
}
