package verdicts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
)

// ErrErased means that the order's person was erased after it came, so nothing more
// may be stored or said of it. It is also a bus.ErrNotFound, which ends bus.Persist.
var ErrErased = fmt.Errorf("the verification was erased: %w", bus.ErrNotFound)

// RequestOf is an order as an erasure sees it.
func RequestOf(o *verification.Order) history.Request {
	return history.Request{Tenant: o.Tenant, Phone: o.Phone, Account: o.Account, Received: o.Received}
}

// Erased reports whether an erasure has taken the order.
func (s *Store) Erased(o *verification.Order) bool { return s.history.Ledger.Covers(RequestOf(o)) }

// NextErasure is closed when Erased may have another answer.
func (s *Store) NextErasure() <-chan struct{} { return s.history.Ledger.Changed() }

func (s *Store) hides(f Found) bool {
	return s.history.Ledger.Covers(history.Request{Tenant: f.Tenant, Phone: f.Phone, Account: f.Account, Received: cmp.Or(f.Received, f.DecidedAt)})
}

// RepeatErasures tells the archivists of the recent erasures of an order's person, before the order
// takes an id that one of those has freed. If the erasure broke off they still have the id's
// old verdict, and would drop the new one as its duplicate.
func (s *Store) RepeatErasures(ctx context.Context, o *verification.Order) error {
	for _, person := range RequestOf(o).Tokens() {
		if at, ok := s.history.Ledger.Recent(person); ok {
			if err := s.history.AddErasure(ctx, history.Erasure{Person: person, At: at}); err != nil {
				return err
			}
		}
	}
	return nil
}

// WaitingOf gives the keys of a person's orders that are in the lanes.
func (s *Store) WaitingOf(ctx context.Context, person history.Person) (keys []string, _ error) {
	err := s.eachOrderOf(ctx, person, func(o *verification.Order, _ uint64) error {
		keys = append(keys, KeyOf(o))
		return nil
	})
	return keys, err
}

// EraseOrders wipes from the lanes a person's orders that came until at, and tells found their keys.
func (s *Store) EraseOrders(ctx context.Context, person history.Person, at time.Time, found func(key string)) error {
	e := history.Erasure{Person: person.Token, At: at}
	return s.eachOrderOf(ctx, person, func(o *verification.Order, seq uint64) error {
		if !e.Covers(RequestOf(o)) {
			return nil
		}
		found(KeyOf(o))
		return s.wipe(ctx, bus.LaneStream(o.Class), seq)
	})
}

func (s *Store) eachOrderOf(ctx context.Context, person history.Person, visit func(o *verification.Order, seq uint64) error) error {
	for _, stream := range []string{bus.StreamLanesP0, bus.StreamLanes} {
		err := s.bus.Scan(ctx, stream, 0, func(m bus.Message) error {
			if !person.MayBeIn(m.Data) {
				return nil
			}
			o, err := s.orders.Decode(m.Header, m.Data)
			if err != nil || !slices.Contains(RequestOf(o).Tokens(), person.Token) {
				return err
			}
			return visit(o, m.Seq)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// EraseRevisions is EraseOrders for the verdict stream. It reads the notes, the revisions
// under the given keys, and all after the given sequence.
func (s *Store) EraseRevisions(ctx context.Context, person history.Person, at time.Time, keys []string, after uint64, found func(key string)) error {
	e := history.Erasure{Person: person.Token, At: at}
	var doomed []uint64
	choose := func(m bus.Message) error {
		if !person.MayBeIn(m.Data) {
			return nil
		}
		event, err := history.Decode(m)
		switch {
		case err != nil:
		case event.Revision != nil && e.Covers(event.Revision.Request()):
			found(event.Revision.Key)
			doomed = append(doomed, m.Seq)
		case event.Note != nil && e.Covers(event.Note.Request()):
			doomed = append(doomed, m.Seq)
		}
		return err
	}
	subjects := []string{history.NoteSubject}
	for _, key := range keys {
		subjects = append(subjects, bus.VerdictSubject(key))
	}
	for _, subject := range subjects {
		for seq := uint64(0); ; {
			m, err := s.bus.Next(ctx, bus.StreamVerdicts, subject, seq)
			if errors.Is(err, bus.ErrNotFound) {
				break
			}
			if err == nil {
				seq, err = m.Seq, choose(m)
			}
			if err != nil {
				return err
			}
		}
	}
	if err := s.bus.Scan(ctx, bus.StreamVerdicts, after, choose); err != nil || len(doomed) == 0 {
		return err
	}
	slices.Sort(doomed)
	doomed = slices.Compact(doomed) // the scan meets some of them again
	// An archivist takes a hole in the stream for a loss, unless an erasure names it.
	for e.Wipes = range slices.Chunk(doomed, wipesInMessage) {
		if err := s.history.AddErasure(ctx, e); err != nil {
			return err
		}
		for _, seq := range e.Wipes {
			if err := s.wipe(ctx, bus.StreamVerdicts, seq); err != nil {
				return err
			}
		}
	}
	return nil
}

// wipesInMessage keeps an erasure's message far below the largest that NATS takes.
const wipesInMessage = 2000

func (s *Store) wipe(ctx context.Context, stream string, seq uint64) error {
	if err := s.bus.Wipe(ctx, stream, seq); !errors.Is(err, bus.ErrNotFound) {
		return err
	}
	return nil
}
