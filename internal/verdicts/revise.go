package verdicts

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/verification"
)

// Writer is the store as one run of one verification uses it. Its methods wait
// out an outage of NATS, until their context ends.
type Writer struct {
	store *Store
	order *verification.Order
	// Key is the order's.
	Key string
	// seq is the place of the newest revision that this run has read or written.
	seq uint64
}

// Writer starts a run.
func (s *Store) Writer(o *verification.Order) *Writer {
	return &Writer{store: s, order: o, Key: KeyOf(o)}
}

// IDReusedError says that another request has the order's id.
type IDReusedError struct{ By Found }

func (*IDReusedError) Error() string { return "the id names another request" }

// Earlier gives the revisions of an order that was worked on before, if any.
// After a crash the newest may be only in its hold, and is then stored from that.
func (w *Writer) Earlier(ctx context.Context, crashed bool) ([]*verification.Revision, error) {
	var hold *verification.Job
	if crashed {
		err := bus.Persist(ctx, func(ctx context.Context) (err error) {
			hold, err = w.store.hold(ctx, w.Key)
			return err
		})
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return nil, err
		}
	} else if found, err := w.store.bus.Any(ctx, verdictPlace(w.Key)); err == nil && !found {
		return nil, nil
	}
	revisions, err := w.read(ctx, 1)
	switch {
	case err != nil || hold == nil || !ahead(hold.Verdict, revisions):
		return revisions, err
	case hold.Order.BodyHash != w.order.BodyHash:
		return nil, &IDReusedError{Found{BodyHash: hold.Order.BodyHash, Revision: hold.Verdict}}
	}
	newer, err := w.append(ctx, hold.Verdict, hold.Verdict.Revision)
	return append(revisions, newer...), err
}

// Unannounced gives the revisions that a job may not have announced: those after
// its copy, and the one in its copy's place if that is new or another. A hold's
// copy that is ahead of the stream is stored first.
func (w *Writer) Unannounced(ctx context.Context, job *verification.Job, hold bool) ([]*verification.Revision, error) {
	copied := job.Verdict
	revisions, err := w.read(ctx, copied.Revision)
	switch {
	case err != nil:
		return nil, err
	case len(revisions) == 0 && !job.Unannounced: // retention took it
		return nil, nil
	case hold && ahead(copied, revisions):
		return w.append(ctx, copied, copied.Revision)
	case len(revisions) > 0 && revisions[0].Same(copied) && !job.Unannounced:
		return revisions[1:], nil
	}
	return revisions, nil
}

func ahead(r *verification.Revision, stored []*verification.Revision) bool {
	return len(stored) == 0 || stored[len(stored)-1].Revision < r.Revision
}

// Revise carries out the command, and gives the revisions that now follow its
// Previous. With no room for the hold it stores nothing, and returns ErrFull.
func (w *Writer) Revise(ctx context.Context, c verification.Revise) ([]*verification.Revision, error) {
	if c.Hold != nil && (c.Previous == nil || c.Previous.Final) {
		// A rival may have finished while this run was cut off from NATS. A new hold
		// would then show operators a verdict that was never given.
		known := w.seq
		if rivals, err := w.read(ctx, c.Next.Revision); err != nil || len(rivals) > 0 && w.seq != known {
			return rivals, err
		}
	}
	next := c.Next
	if c.Hold != nil {
		var err error
		if next, err = w.keepHold(ctx, c.Hold); err != nil {
			return nil, err
		}
	}
	return w.append(ctx, next, c.Next.Revision)
}

// append stores r, unless the stream has gone on meanwhile. It gives what the
// stream then has, from the revision numbered first.
func (w *Writer) append(ctx context.Context, r *verification.Revision, first int) ([]*verification.Revision, error) {
	for {
		seq, err := w.store.put(ctx, w.Key, w.order.BodyHash, r, w.seq)
		if err == nil {
			w.seq = seq
			return []*verification.Revision{r}, nil
		}
		if !errors.Is(err, bus.ErrConflict) {
			return nil, err
		}
		// With nothing there, retention took the revision before r.
		if revisions, err := w.read(ctx, first); err != nil || len(revisions) > 0 {
			return revisions, err
		}
	}
}

// read gives the stream's revisions from the one numbered first, and always its newest.
func (w *Writer) read(ctx context.Context, first int) (revisions []*verification.Revision, err error) {
	var latest Found
	err = bus.Persist(ctx, func(ctx context.Context) (err error) {
		if latest, err = w.store.Latest(ctx, w.Key); err == nil && latest.BodyHash == w.order.BodyHash {
			revisions, err = w.store.revisionsUpTo(ctx, w.Key, first, latest)
		}
		return err
	})
	switch {
	case errors.Is(err, bus.ErrNotFound):
		w.seq = 0
		return nil, nil
	case err != nil:
		return nil, err
	case latest.BodyHash != w.order.BodyHash:
		return nil, &IDReusedError{latest}
	}
	w.seq = latest.seq
	return revisions, nil
}
