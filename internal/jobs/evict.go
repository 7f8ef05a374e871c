package jobs

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// maxEvictionScan is how many of the oldest jobs are read in search of one to drop.
const maxEvictionScan = 256

// EvictWhenFull has a full store make room for a new job of a kind, by dropping the
// least recently written one for which spare is true. Its handler is not run again.
// A tenant whose share is full drops one from the queue of its new job, which must be its own.
func (s *Store) EvictWhenFull(kind string, spare func(*Job) bool) {
	s.kindStream(kind).spare.Store(&spare)
}

// evict drops one job of a queue, or of any if that is empty, or returns ErrFull.
func (s *Store) evict(ctx context.Context, kind, queue string, stream *kindStream) error {
	spare := stream.spare.Load()
	if spare == nil {
		return ErrFull
	}
	// Callers take turns, or all of them would race for the same job.
	select {
	case stream.evicting <- struct{}{}:
		defer func() { <-stream.evicting }()
	case <-ctx.Done():
		return fmt.Errorf("make room for a job: %w: %w", bus.ErrNotStored, ctx.Err())
	}
	var after uint64
	for range maxEvictionScan {
		msg, err := s.next(ctx, kind, queue, after)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return fmt.Errorf("make room for a job: %w: %w", bus.ErrNotStored, err)
		}
		if after = msg.Sequence; isTombstone(msg.Header) {
			continue
		}
		j, err := decode(s.format(kind), kind, msg)
		if err != nil || j.lease.holder != "" || !(*spare)(&j) {
			continue
		}
		switch _, err := s.put(ctx, tombstone(j), j.Revision); {
		case err == nil:
			return nil
		case !errors.Is(err, ErrChanged):
			return fmt.Errorf("make room for a job: %w: %w", bus.ErrNotStored, err)
		}
	}
	return ErrFull
}
