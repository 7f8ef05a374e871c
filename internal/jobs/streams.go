package jobs

import (
	"context"
	"fmt"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// MaxPerKind is how many jobs of one kind are stored before Create refuses or evicts.
// Writers keep the bound, because a replicated stream at its own limit also
// refuses the writes that would finish a job.
const MaxPerKind = 1_000_000

// recountEvery is how long other processes' jobs may go uncounted.
const recountEvery = 2 * time.Second

var validKind = regexp.MustCompile(`^[a-z0-9-]+$`)

// kindStream is what this process knows of the stream that holds one kind's jobs.
type kindStream struct {
	ready     atomic.Bool
	newest    atomic.Int64 // the newest format that can be read; zero until Declare
	size      atomic.Int64
	countedAt atomic.Int64 // Unix nanoseconds
	// local is this process's worker for the kind, if it has one.
	local atomic.Pointer[worker]
	// spare is nil until EvictWhenFull. Whoever evicts holds the one place in evicting.
	spare    atomic.Pointer[func(*Job) bool]
	evicting chan struct{}
}

func (s *Store) kindStream(kind string) *kindStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[kind] == nil {
		s.streams[kind] = &kindStream{evicting: make(chan struct{}, 1)}
	}
	return s.streams[kind]
}

// Declare sets the newest Format of a kind that this release can read, which is
// otherwise 1. The package that owns the kind calls it before it uses the store.
func (s *Store) Declare(kind string, newest int) { s.kindStream(kind).newest.Store(int64(newest)) }

func (s *Store) format(kind string) bus.Format {
	return bus.Format{Name: "job", Newest: max(1, int(s.kindStream(kind).newest.Load()))}
}

// Prepare makes a kind's stream now, so that its first job does not wait for that.
func (s *Store) Prepare(ctx context.Context, kind string) error {
	stream := s.kindStream(kind)
	if stream.ready.Load() {
		return nil
	}
	if !validKind.MatchString(kind) {
		return fmt.Errorf("job kind %q: want lower-case letters, digits and hyphens", kind)
	}
	made := s.setup.DoChan(kind, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*bus.AttemptTimeout)
		defer cancel()
		_, err := s.bus.EnsureStream(ctx, jetstream.StreamConfig{
			Name: streamName(kind), Subjects: []string{queueFilter(kind, ""), bus.FillerSubject(streamName(kind))},
			MaxMsgsPerSubject: 1, AllowMsgTTL: true,
		})
		if err == nil {
			stream.ready.Store(true)
		}
		return nil, err
	})
	select {
	case result := <-made:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// full reports whether a kind is at its bound. Between recounts it knows only of
// the jobs that this process has added.
func (s *Store) full(ctx context.Context, kind string, stream *kindStream) (bool, error) {
	counted, now := stream.countedAt.Load(), time.Now().UnixNano()
	if time.Duration(now-counted).Abs() > recountEvery && stream.countedAt.CompareAndSwap(counted, now) {
		ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		defer cancel()
		handle, err := s.bus.JS.Stream(ctx, streamName(kind))
		if err != nil {
			return false, fmt.Errorf("count %s jobs: %w: %w", kind, bus.ErrNotStored, err)
		}
		stream.size.Store(int64(handle.CachedInfo().State.Msgs))
	}
	return stream.size.Load() >= s.limit, nil
}
