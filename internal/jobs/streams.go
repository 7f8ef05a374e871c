package jobs

import (
	"context"
	"fmt"
	"regexp"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

var validKind = regexp.MustCompile(`^[a-z0-9-]+$`)

// kindStream is what this process knows of the stream that holds one kind's jobs.
type kindStream struct {
	ready  atomic.Bool
	newest atomic.Int64 // the newest format that can be read; zero until Declare
	usage  usage
	// local is this process's worker for the kind, if it has one.
	local atomic.Pointer[worker]
	// spare is nil until EvictWhenFull. Whoever evicts holds the one place in evicting.
	spare    atomic.Pointer[func(*Job) bool]
	evicting chan struct{}
	// labeler is nil until LabelWith. Whoever scans for labels holds the one place in scanning.
	labeler  Labeler
	scanning chan struct{}
	// census is the copy last read, if any.
	census        atomic.Pointer[census]
	readingCensus atomic.Bool
}

func (s *Store) kindStream(kind string) *kindStream {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.streams[kind] == nil {
		s.streams[kind] = &kindStream{evicting: make(chan struct{}, 1), scanning: make(chan struct{}, 1)}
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

// Lost is closed when a kind's stream is next found to have lost jobs.
func (s *Store) Lost(kind string) <-chan struct{} { return s.bus.Lost(streamName(kind)) }
