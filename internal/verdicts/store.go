// Package verdicts is the one store of verifications. It knows where a verdict
// lives, and how each thing is written there: the order in its lane, the
// revisions in the verdict stream, and the holds and follow-ups.
//
// The verdict stream decides which revision comes next, by compare-and-set. A
// hold has its own copy of the latest, so the stream's retention never touches
// a verdict that is not final.
package verdicts

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
)

// Store reads and writes verifications, in any role. It is safe for concurrent use.
type Store struct {
	bus    *bus.Bus
	jobs   *jobs.Store
	orders OrderDecoder
}

// NewStore makes a Store, whose Prepare must succeed before it is used.
func NewStore(b *bus.Bus, store *jobs.Store) *Store {
	store.Declare(KindHold, newestPlanFormat)
	store.Declare(KindFollowUp, newestPlanFormat)
	return &Store{bus: b, jobs: store}
}

// Prepare makes the streams of holds and follow-ups, if they do not exist.
func (s *Store) Prepare(ctx context.Context) error {
	return errors.Join(s.jobs.Prepare(ctx, KindHold), s.jobs.Prepare(ctx, KindFollowUp))
}

// Key names a tenant's id in subjects.
func Key(tenant, id string) string { return bus.Hash(tenant, id) }

// KeyOf is the Key of an order.
func KeyOf(o *verification.Order) string { return Key(o.Tenant, o.ID) }

// Found is the request that has a key.
type Found struct {
	BodyHash string
	// Revision is its newest, and nil while it has none.
	*verification.Revision
	// seq is the revision's place in the verdict stream, and zero for a hold's copy.
	seq uint64
}

// Find looks for the request under key, or returns bus.ErrNotFound. One that has
// no verdict yet is found only in the given lane streams.
//
// It looks in the order in which a request moves: a lane, a hold, the
// verdicts. Each is written before the last is cleared, so none is missed.
func (s *Store) Find(ctx context.Context, key string, laneStreams ...string) (Found, error) {
	var found Found
	for _, stream := range laneStreams {
		msg, err := s.bus.Last(ctx, stream, bus.AnyLaneSubject(key))
		if errors.Is(err, bus.ErrNotFound) {
			continue
		}
		if err != nil {
			return Found{}, err
		}
		waiting, err := s.orders.Decode(msg.Header, msg.Data)
		if err != nil {
			return Found{}, err
		}
		found.BodyHash = waiting.BodyHash
		break
	}
	switch hold, err := s.hold(ctx, key); {
	case err == nil:
		found = Found{BodyHash: hold.Order.BodyHash, Revision: hold.Verdict}
	case !errors.Is(err, bus.ErrNotFound):
		return Found{}, err
	}
	latest, err := s.Latest(ctx, key)
	if errors.Is(err, bus.ErrNotFound) && found.BodyHash != "" {
		return found, nil
	}
	return latest, err
}

// Taken reports whether Find, given one lane stream, is worth calling. It takes one
// round trip where Find takes three, but can miss a request that moves meanwhile.
// Such a request has its verdict by then, which [Writer.Earlier] finds.
func (s *Store) Taken(ctx context.Context, key, laneStream string) (bool, error) {
	lane := bus.Place{Stream: laneStream, Subject: bus.AnyLaneSubject(key)}
	return s.bus.Any(ctx, verdictPlace(key), lane, jobs.PlaceOf(KindHold, "", key))
}

func verdictPlace(key string) bus.Place {
	return bus.Place{Stream: bus.StreamVerdicts, Subject: bus.VerdictSubject(key)}
}

// InLane reports whether a fuser has yet to finish with an order. Until then its
// first verdict, and what its calls bring later, are that fuser's to publish.
func (s *Store) InLane(ctx context.Context, o *verification.Order) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	_, err := s.bus.Last(ctx, bus.LaneStream(o.Class), bus.LaneSubject(o.Class, KeyOf(o)))
	if errors.Is(err, bus.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
