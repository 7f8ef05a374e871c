package verdicts

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
)

// Writer is the store as one run of one verification uses it. Its methods wait
// out an outage of NATS, until their context ends.
type Writer struct {
	store *Store
	order *verification.Order
	// Key is the order's.
	Key string
	// Stalled, if set, is told of each failure of a step that has failed for longer than an election takes.
	Stalled func(error)
	// seq is the place of the key's last message in the stream, as this run last read or wrote it.
	seq uint64
	// readAt is when the archive was last asked about the key. At first the ingest has asked.
	readAt time.Time
	cost   unstoredCost
}

// Writer starts a run.
func (s *Store) Writer(o *verification.Order) *Writer {
	return &Writer{store: s, order: o, Key: KeyOf(o), readAt: o.Received}
}

var errLedgerBehind = errors.New("the erasures that were made during an outage are not yet read")

// Persist is bus.Persist, until the order is erased.
func (w *Writer) Persist(ctx context.Context, try func(context.Context) error) error {
	began := time.Now()
	return bus.Persist(ctx, func(ctx context.Context) (err error) {
		switch {
		case w.store.history.Ledger.Behind():
			err = errLedgerBehind
		case w.store.Erased(w.order):
			return ErrErased
		default:
			err = try(ctx)
		}
		if !bus.Settled(err) && w.Stalled != nil && time.Since(began) > bus.LongestElection {
			w.Stalled(err)
		}
		return err
	})
}

// streamSuffices reports whether every revision that was stored since the archive was
// asked is still in the stream. Half the window is left for the clocks to differ.
func (w *Writer) streamSuffices() bool {
	return time.Since(w.readAt.Round(0)) < history.Window/2 // the monotonic clock stops while a machine is suspended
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
	} else if w.looksNew(ctx) {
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

// looksNew reports whether one round trip shows that the order has no verdict yet.
// An ingest that was frozen or cut off hears no archivist though they are all there,
// so an id is taken for new without the archive only if this process hears none either.
func (w *Writer) looksNew(ctx context.Context) bool {
	places := []bus.Place{verdictPlace(w.Key)}
	if w.order.ArchiveSilent {
		places = append(places, w.store.history.Place(w.Key))
	}
	found, err := w.store.bus.Any(ctx, places...)
	return !found && (err == nil || errors.Is(err, history.ErrSilent)) && w.streamSuffices()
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
		if rivals, err := w.read(ctx, c.Next.Revision); err != nil || !ahead(c.Next, rivals) {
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

// append stores r, unless a rival has gone on meanwhile. It gives the revisions that
// then stand, from the one numbered first.
func (w *Writer) append(ctx context.Context, r *verification.Revision, first int) ([]*verification.Revision, error) {
	for {
		last, cost := w.seq, w.cost.take()
		seq, err := w.put(ctx, r, cost, last)
		stored := err == nil
		if stored && r.Revision > 1 && r.Decision != string(fusion.Allow) {
			_ = w.store.bus.Conn.Publish(bus.SubjectRevised, nil) // it only makes the check for lost data 2 s sooner
		}
		if stored && (last != 0 || w.streamSuffices()) {
			w.seq = seq
			return []*verification.Revision{r}, nil
		}
		if !stored && !errors.Is(err, bus.ErrConflict) {
			return nil, err
		}
		// Either a rival came first, or the subject was trimmed. After a trim, compare-and-set fails
		// a write that follows a trimmed revision, and lets through one that a rival's should have stopped.
		revisions, err := w.read(ctx, first)
		// A conflict can be with its own attempt, which went unconfirmed and has the cost.
		if !stored && !slices.ContainsFunc(revisions, r.Same) {
			w.cost.add(cost)
		}
		if err != nil || len(revisions) > 0 && revisions[len(revisions)-1].Revision >= first {
			return revisions, err
		}
		if stored {
			return []*verification.Revision{r}, nil
		}
	}
}

// read gives the revisions from the one numbered first, and always the newest. While no
// archivist answers it gives only the stream's, since a verification must go on.
func (w *Writer) read(ctx context.Context, first int) (revisions []*verification.Revision, _ error) {
	var k kept
	err := bus.Persist(ctx, func(ctx context.Context) (err error) {
		began := time.Now()
		switch k, err = w.store.read(ctx, w.Key, first); {
		case err == nil:
			w.readAt = began
		case errors.Is(err, history.ErrUnavailable):
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, found := range k.revisions {
		if found.BodyHash != w.order.BodyHash {
			return nil, &IDReusedError{k.revisions[len(k.revisions)-1]}
		}
		revisions = append(revisions, found.Revision)
	}
	w.seq = k.seq
	return revisions, nil
}
