package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/share"
)

// Store reads and writes jobs. Each exchange with NATS is bounded in time. After
// an error other than this package's own, a write may or may not be stored.
type Store struct {
	bus   *bus.Bus
	limit int
	// tenants is nil until ShareAmong.
	tenants *share.Tenants

	mu      sync.Mutex
	streams map[string]*kindStream
	setup   singleflight.Group
}

// NewStore returns a store. A kind's stream is made when the kind is first used.
func NewStore(b *bus.Bus) *Store {
	return &Store{bus: b, limit: MaxPerKind, streams: map[string]*kindStream{}}
}

// Create stores a new job, or returns ErrExists or ErrFull. A key is free again
// once its job is done.
func (s *Store) Create(ctx context.Context, j Job) error {
	if err := s.Prepare(ctx, j.Kind); err != nil {
		return err
	}
	stream := s.kindStream(j.Kind)
	if err := s.recount(ctx, j.Kind, &stream.usage); err != nil {
		return err
	}
	if own, room, shared := s.room(&stream.usage, j.Owner); own >= room {
		switch _, err := s.Get(ctx, j.Kind, j.Queue, j.Key); {
		case err == nil:
			return ErrExists
		case !errors.Is(err, ErrNotFound):
			return err
		}
		queue := ""
		if shared {
			queue = j.Queue
		}
		if err := s.evict(ctx, j.Kind, queue, stream); errors.Is(err, ErrFull) {
			return s.refuse(&j, shared)
		} else if err != nil {
			return err
		}
	}
	// A job that was read from the store must not bring its lease or revision along.
	j = Job{Kind: j.Kind, Queue: j.Queue, Key: j.Key, Owner: j.Owner, Due: j.Due, WaitsFor: j.WaitsFor, Attempts: j.Attempts, State: j.State, Format: j.Format}
	var err error
	if w := stream.local.Load(); w != nil && !j.Due.After(time.Now()) {
		err = w.createAndRun(ctx, j)
	} else {
		err = s.create(ctx, &j)
	}
	if err == nil {
		stream.usage.add(j.Owner)
	}
	return err
}

// create writes j where there is nothing, or only a tombstone or a ghost.
func (s *Store) create(ctx context.Context, j *Job) error {
	for last := uint64(0); ; {
		if err := s.replace(ctx, j, last); !errors.Is(err, ErrChanged) {
			return err
		}
		switch msg, isJob, err := s.current(ctx, j.Kind, j.subject()); {
		case errors.Is(err, ErrNotFound):
			last = 0
		case err != nil:
			return err
		case !isJob:
			last = msg.Sequence
		default:
			return ErrExists
		}
	}
}

// Get returns a job as last written, or ErrNotFound.
func (s *Store) Get(ctx context.Context, kind, queue, key string) (Job, error) {
	return s.read(ctx, kind, addressOf(queue, key))
}

func (s *Store) read(ctx context.Context, kind string, a address) (Job, error) {
	msg, isJob, err := s.current(ctx, kind, a.subject(kind))
	if err != nil {
		return Job{}, err
	}
	if !isJob {
		return Job{}, ErrNotFound
	}
	return decode(s.format(kind), kind, msg)
}

// Update stores the Owner, Due, WaitsFor, State and Format of a job that Get or
// List returned, or returns ErrChanged. If the job is running, that run goes on,
// but what it saves and returns is dropped; the handler is then run on this
// state, when it is due.
func (s *Store) Update(ctx context.Context, j Job) error {
	if j.Revision == 0 {
		return ErrChanged
	}
	j.lease.superseded, j.lease.renewed = j.lease.holder != "", j.renewal()
	j.failures = 0
	return s.replace(ctx, &j, j.Revision)
}

// Modify reads a job, lets change alter it, and updates it; again if it changed
// in between. An error from change ends that, with nothing written, and is returned
// unless it is ErrSkipWrite.
func (s *Store) Modify(ctx context.Context, kind, queue, key string, change func(*Job) error) error {
	for {
		j, err := s.Get(ctx, kind, queue, key)
		if err != nil {
			return err
		}
		if err := change(&j); err != nil {
			return unlessSkipped(err)
		}
		if err := s.Update(ctx, j); !errors.Is(err, ErrChanged) {
			return err
		}
	}
}

// ModifyOrCreate is Modify for the job with blank's kind, queue and key. If there
// is none, it creates what change makes of blank.
func (s *Store) ModifyOrCreate(ctx context.Context, blank Job, change func(*Job) error) error {
	for {
		err := s.Modify(ctx, blank.Kind, blank.Queue, blank.Key, change)
		if !errors.Is(err, ErrNotFound) {
			return err
		}
		j := blank
		if err := change(&j); err != nil {
			return unlessSkipped(err)
		}
		if err := s.Create(ctx, j); !errors.Is(err, ErrExists) {
			return err
		}
	}
}

func unlessSkipped(err error) error {
	if errors.Is(err, ErrSkipWrite) {
		return nil
	}
	return err
}

// replace writes j if the stored revision is still last, and sets j.Revision.
func (s *Store) replace(ctx context.Context, j *Job, last uint64) error {
	if j.Due.IsZero() {
		j.Due = time.Now().Truncate(time.Millisecond)
	}
	msg, err := encode(s.format(j.Kind), *j)
	if err != nil {
		return err
	}
	revision, err := s.put(ctx, msg, last)
	if err == nil {
		j.Revision = revision
	}
	return err
}

func (s *Store) put(ctx context.Context, msg *nats.Msg, last uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	revision, err := s.bus.Put(ctx, msg, last)
	switch {
	case errors.Is(err, bus.ErrConflict):
		return 0, ErrChanged
	case err != nil:
		return 0, fmt.Errorf("write a job: %w", err)
	}
	return revision, nil
}

func (s *Store) last(ctx context.Context, kind, subject string) (*jetstream.RawStreamMsg, error) {
	if err := s.Prepare(ctx, kind); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	msg, err := s.bus.Last(ctx, streamName(kind), subject)
	if errors.Is(err, bus.ErrNotFound) {
		return nil, ErrNotFound
	}
	return msg, err
}
