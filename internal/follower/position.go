package follower

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// Position is what a store keeps with each batch.
type Position struct {
	bus.Position
	// Time is when the stream stored the message at Seq. A server that lost its
	// last writes gives their sequence numbers to other messages.
	Time time.Time `json:"time,omitzero"`
	// Reread is how far a rolled-back stream had been read before. Holes up to
	// there are the role's own trimming.
	Reread uint64 `json:"reread,omitempty"`
}

// Read is the last sequence that the store has no need of.
func (p Position) Read() uint64 { return max(p.Seq, p.Reread) }

// ReportGap tells the fleet that a stream lacks messages before the time next. It can safely be repeated.
type ReportGap func(ctx context.Context, stream string, gap *records.Gap, next time.Time) error

func (p Position) gap(cause string) *records.Gap { return &records.Gap{Cause: cause, After: p.Time} }

// hole is the gap, if there is one, between p and the sequence number next.
func (p Position) hole(next uint64) *records.Gap {
	first := p.Read() + 1
	if next <= first {
		return nil
	}
	g := p.gap(records.GapTruncated)
	g.FirstSeq, g.Missing = first, next-first
	return g
}

// errMoved ends a read whose place in the stream no longer holds.
var errMoved = errors.New("the position in the stream must be taken up again")

// storeBatch commits a batch of messages, with a gap wherever some are missing.
func (f *Follower[T]) storeBatch(ctx context.Context, batch []bus.Message) error {
	if same, err := f.sameStream(ctx); err != nil || !same {
		return errors.Join(errMoved, err)
	}
	to := f.store.Position()
	entries := make([]Entry[T], 0, len(batch))
	var unread error
	for _, m := range batch {
		value, err := f.store.Decode(m)
		if errors.Is(err, bus.ErrNewerFormat) {
			unread = Haltf("message %d of %s was written by a newer release: upgrade the %s", m.Seq, f.Stream, f.Role)
			break
		}
		hole := to.hole(m.Seq)
		if f.CommitBeforeGap && (hole != nil || err != nil) && len(entries) > 0 {
			if err := f.commit(ctx, entries, to); err != nil {
				return err
			}
			entries = entries[:0]
		}
		if hole != nil {
			entries = append(entries, Entry[T]{Gap: hole, Time: m.Time})
		}
		if err == nil {
			entries = append(entries, Entry[T]{Value: value, Time: m.Time})
		} else {
			entries = append(entries, Entry[T]{Gap: &records.Gap{Cause: records.GapUnreadable, FirstSeq: m.Seq, Missing: 1}, Time: m.Time})
		}
		to.Position, to.Time = m.Position, m.Time
	}
	if len(entries) == 0 {
		return unread
	}
	return errors.Join(unread, f.commit(ctx, entries, to))
}

// sameStream reports whether the message at the position, if it is still
// there, is the one that was read.
func (f *Follower[T]) sameStream(ctx context.Context) (bool, error) {
	at := f.store.Position()
	if at.Seq == 0 {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	msg, err := f.Bus.Stream(f.Stream).GetMsg(ctx, at.Seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return true, nil
	}
	return err == nil && msg.Time.Equal(at.Time), err
}

// checkStream looks for losses that no message will reveal. It commits what it finds
// and returns errMoved.
func (f *Follower[T]) checkStream(ctx context.Context) error {
	backlog, err := f.measure(ctx)
	if err != nil {
		return err
	}
	same, err := f.sameStream(ctx)
	if err != nil {
		return err
	}
	at, to := f.store.Position(), Position{Position: bus.Position{Epoch: backlog.End.Epoch}}
	var gap *records.Gap
	switch {
	case at.Epoch == "":
	case at.Epoch != backlog.End.Epoch:
		gap = at.gap(records.GapRecreated)
	case at.Seq > backlog.End.Seq || !same:
		// Where the two histories part is unknown, so all is read again. The store
		// drops what it has already.
		gap, to.Reread = at.gap(records.GapRolledBack), min(at.Seq, backlog.End.Seq)
	case backlog.Records > 0 && backlog.Oldest.IsZero():
		gap, to = at.hole(backlog.End.Seq+1), at
		to.Position = backlog.End
	default:
		return nil
	}
	var entries []Entry[T]
	if gap != nil {
		next, err := f.TimeAfter(ctx, to.Position)
		if err != nil {
			return err
		}
		entries = []Entry[T]{{Gap: gap, Time: next}}
	}
	if err := f.commit(ctx, entries, to); err != nil {
		return err
	}
	return errMoved
}

// TimeAfter is when the first message after a position was stored, or now if there is
// none. A gap is given that time, so that the times of a store's entries never decrease.
func (f *Follower[T]) TimeAfter(ctx context.Context, after bus.Position) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	now := time.Now()
	backlog, err := f.Bus.BacklogAfter(ctx, f.Stream, after)
	if backlog.Oldest.IsZero() {
		return now, err
	}
	return backlog.Oldest, err
}
