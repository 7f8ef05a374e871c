// Package verdicts is the one store of verifications. It knows where a verdict
// lives, and how each thing is written there: the order in its lane, the
// revisions in the verdict stream and then in the archive, and the holds and follow-ups.
//
// The verdict stream decides which revision comes next, by compare-and-set. Once
// it has been trimmed, the archive decides: its first of each number stands. A
// hold has its own copy of the latest, so retention never touches a verdict that
// is not final.
package verdicts

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/verification"
)

// Store reads and writes verifications, in any role. It is safe for concurrent use.
type Store struct {
	bus     *bus.Bus
	jobs    *jobs.Store
	history *history.Client
	orders  OrderDecoder
}

// NewStore makes a Store, whose Prepare must succeed before it is used.
func NewStore(b *bus.Bus, store *jobs.Store, archive *history.Client) *Store {
	store.Declare(KindHold, newestPlanFormat)
	store.LabelWith(KindHold, labelHold)
	store.Declare(KindFollowUp, newestPlanFormat)
	return &Store{bus: b, jobs: store, history: archive}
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
	// Received is zero for a revision that the first release stored.
	Received time.Time
	// stored is when NATS stored the revision. For a hold's copy it is the earliest that can be.
	stored time.Time
	// ConfigHash and Cost are those of a history.Revision. A hold's own copy has no cost.
	ConfigHash string
	Cost       money.Bill
	// Waiting is its order, if that was found in a lane.
	Waiting *verification.Order
	// Revision is its newest, and nil while it has none.
	*verification.Revision
}

// Find looks for the request under key, or returns bus.ErrNotFound. One that has
// no verdict yet is found only in the given lane streams. If only an archivist could
// have it, or vouch for it, and none answers, the error is history.ErrUnavailable.
//
// It looks in the order in which a request moves: a lane, a hold, the verdict
// stream, the archive. Each is written before the last is cleared, so none is missed.
func (s *Store) Find(ctx context.Context, key string, laneStreams ...string) (Found, error) {
	found, err := s.find(ctx, key, laneStreams)
	if err != nil {
		return Found{}, err
	}
	return s.reviewed(ctx, found)
}

// reviewed gives a verdict as its readers may have it, which is in doubt if a later revision may be lost.
func (s *Store) reviewed(ctx context.Context, found Found) (_ Found, err error) {
	if found.Revision == nil {
		return found, nil
	}
	if err := s.history.Losses.Vouch(ctx, &found.Verdict); err != nil {
		return Found{}, err
	}
	if data := s.history.Losses.Review(found.JSON, found.stored); !bytes.Equal(data, found.JSON) {
		found.Revision, err = decode(data, found.Grounds)
	}
	return found, err
}

// Review does for a verdict that a fuser has sent what Find does for one that it reads.
func (s *Store) Review(verdict []byte) []byte { return s.history.Losses.Review(verdict, time.Time{}) }

func (s *Store) find(ctx context.Context, key string, laneStreams []string) (Found, error) {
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
		if s.Erased(waiting) {
			continue
		}
		found = Found{BodyHash: waiting.BodyHash, Received: waiting.Received, Waiting: waiting}
		break
	}
	switch hold, err := s.hold(ctx, key); {
	case err == nil:
		found = Found{BodyHash: hold.Order.BodyHash, Received: hold.Order.Received, stored: hold.Order.Received, ConfigHash: hold.Order.Plan.ConfigHash, Revision: hold.Verdict}
	case !errors.Is(err, bus.ErrNotFound):
		return Found{}, err
	}
	switch k, err := s.read(ctx, key, onlyLatest); {
	case len(k.revisions) > 0 && !k.doubtful:
		return k.revisions[0], nil
	case found.BodyHash != "" && (err == nil || errors.Is(err, history.ErrUnavailable)):
		return found, nil
	case k.doubtful:
		return Found{}, history.ErrUnavailable
	case err != nil:
		return Found{}, err
	}
	return Found{}, bus.ErrNotFound
}

// Taken reports whether Find, given one lane stream, is worth calling. It takes one
// round trip where Find takes four, but can miss a request that moves meanwhile.
// Such a request has its verdict by then, which [Writer.Earlier] finds.
// It returns history.ErrSilent if only the archive could have it, and gave no answer.
func (s *Store) Taken(ctx context.Context, key, laneStream string) (bool, error) {
	lane := bus.Place{Stream: laneStream, Subject: bus.AnyLaneSubject(key)}
	return s.bus.Any(ctx, verdictPlace(key), lane, jobs.PlaceOf(KindHold, "", key), s.history.Place(key))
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
