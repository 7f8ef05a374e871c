package verdicts

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
)

// encode gives a new revision its JSON.
func encode(r *verification.Revision) (err error) {
	if r.JSON != nil {
		return nil
	}
	if r.JSON, err = wire.Marshal(&r.Verdict); err != nil {
		return fmt.Errorf("encode a verdict: %w", err)
	}
	return nil
}

func decode(data []byte, grounds fusion.Grounds) (*verification.Revision, error) {
	r := &verification.Revision{JSON: data, Grounds: grounds}
	if err := json.Unmarshal(data, &r.Verdict); err != nil {
		return nil, fmt.Errorf("decode a verdict: %w", err)
	}
	return r, nil
}

func decodeStored(stored *history.Revision) (Found, error) {
	r, err := decode(stored.JSON, stored.Grounds)
	return Found{BodyHash: stored.BodyHash, Received: stored.Received, stored: stored.Stored, ConfigHash: stored.ConfigHash, Cost: stored.Cost, Revision: r}, err
}

func decodeMessage(msg *jetstream.RawStreamMsg) (Found, error) {
	stored, err := history.DecodeRevision(msg.Subject, msg.Header, msg.Data)
	if err != nil {
		return Found{}, err
	}
	stored.Stored = msg.Time
	return decodeStored(stored)
}

// Latest is Find for a verdict that can only be new, so a miss costs one read of the stream.
// What the stream has may have expired or lost to an earlier one, which the archive knows.
func (s *Store) Latest(ctx context.Context, key string) (Found, error) {
	if _, err := s.bus.Last(ctx, bus.StreamVerdicts, bus.VerdictSubject(key)); err != nil {
		return Found{}, err
	}
	k, err := s.read(ctx, key, onlyLatest)
	if len(k.revisions) == 0 {
		return Found{}, cmp.Or(err, bus.ErrNotFound)
	}
	return s.reviewed(ctx, k.revisions[0])
}

// kept is what the verdict stream and the archive have under one key.
type kept struct {
	// revisions are oldest first, and all of one request.
	revisions []Found
	// seq is the place of the key's last message in the stream, and zero if it has none.
	seq uint64
	// doubtful is set if the newest may have lost to a revision that only the archive
	// has, and no archivist answers.
	doubtful bool
}

// onlyLatest is a first revision that is above all others.
const onlyLatest = 1 << 30

// read gives a key's revisions from the one numbered first, and always its newest.
// If the stream has none and no archivist answers, it returns history.ErrUnavailable.
//
// The archive goes before the stream, whose compare-and-set cannot see what has
// been trimmed. So the stream can hold a revision whose number was taken before.
func (s *Store) read(ctx context.Context, key string, first int) (k kept, _ error) {
	question := history.Get{Key: key}
	last, err := s.bus.Last(ctx, bus.StreamVerdicts, bus.VerdictSubject(key))
	if err == nil {
		k.seq, question.Seq, question.Time = last.Sequence, last.Sequence, last.Time
	} else if !errors.Is(err, bus.ErrNotFound) {
		return k, err
	}
	switch archived, err := s.history.Get(ctx, question); {
	case err == nil && archived.Current:
		k.revisions, err = decodeArchived(archived.Revisions, first)
		return k, err
	case last != nil:
		unanswered := errors.Is(err, history.ErrUnavailable)
		k.revisions, err = s.readStream(ctx, last, first)
		k.revisions = slices.DeleteFunc(k.revisions, s.hides)
		k.doubtful = unanswered && len(k.revisions) > 0 && lateFirst(k.revisions[len(k.revisions)-1], last.Time)
		return k, err
	case errors.Is(err, history.ErrNoArchivist):
		return k, nil
	default:
		return k, err
	}
}

// lateFirst reports whether a first revision was stored so long after its request that
// a rival's may have been trimmed by then. Half the window is left for the clocks to differ.
func lateFirst(f Found, stored time.Time) bool {
	return f.Verdict.Revision == 1 && !f.Received.IsZero() && stored.Sub(f.Received) >= history.Window/2
}

func decodeArchived(archived []history.Revision, first int) (revisions []Found, _ error) {
	for i := range archived {
		found, err := decodeStored(&archived[i])
		if err != nil {
			return nil, err
		}
		if found.Verdict.Revision >= first || i == len(archived)-1 {
			revisions = append(revisions, found)
		}
	}
	return revisions, nil
}

// readStream gives the revision in last, after those of its earlier ones that are
// numbered from first and still in the stream.
func (s *Store) readStream(ctx context.Context, last *jetstream.RawStreamMsg, first int) (revisions []Found, _ error) {
	latest, err := decodeMessage(last)
	if err != nil {
		return nil, err
	}
	for seq := uint64(0); latest.Verdict.Revision > first; {
		msg, err := s.bus.Stream(bus.StreamVerdicts).GetMsg(ctx, seq+1, jetstream.WithGetMsgSubject(last.Subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && msg.Sequence >= last.Sequence {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("read a verdict's revisions: %w", err)
		}
		earlier, err := decodeMessage(msg)
		if err != nil {
			return nil, err
		}
		if seq = msg.Sequence; earlier.Verdict.Revision >= first && earlier.BodyHash == latest.BodyHash {
			revisions = append(revisions, earlier)
		}
	}
	return append(revisions, latest), nil
}

// put writes r after the revision at sequence last (zero: as the first), trying
// until ctx ends. It returns bus.ErrConflict if there is a newer one, which may
// be r itself, from an attempt that went unconfirmed.
func (w *Writer) put(ctx context.Context, r *verification.Revision, cost money.Bill, last uint64) (seq uint64, err error) {
	if err := encode(r); err != nil {
		return 0, err
	}
	o := w.order
	stored := history.Revision{Key: w.Key, BodyHash: o.BodyHash, ConfigHash: o.Plan.ConfigHash, Grounds: r.Grounds, Received: o.Received, JSON: r.JSON}
	if stored.Cost = cost; r.Unstated != nil {
		unstated, _ := json.Marshal(r.Unstated) // cannot fail
		stored.Unstated = string(unstated)
	}
	msg := stored.Msg()
	err = w.Persist(ctx, func(ctx context.Context) (err error) {
		seq, err = w.store.bus.Put(ctx, msg, last)
		return err
	})
	return seq, err
}
