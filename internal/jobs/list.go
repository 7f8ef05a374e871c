package jobs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// List yields each job of a queue once, least recently written first. An empty
// queue means all of them. A job that this release cannot read is yielded as an
// error, bus.ErrNewerFormat if that is why, and the caller may go on past it. Any
// other error ends the list.
func (s *Store) List(ctx context.Context, kind, queue string) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		c, err := s.recentCensus(ctx, kind)
		if err != nil {
			yield(Job{}, fmt.Errorf("list %s jobs: %w", kind, err))
			return
		}
		// A job that is rewritten meanwhile comes round again.
		seen := map[string]bool{}
		for after := uint64(0); ; {
			msg, err := s.next(ctx, kind, queue, after)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				return
			}
			if err != nil {
				yield(Job{}, fmt.Errorf("list %s jobs: %w", kind, err))
				return
			}
			after = msg.Sequence
			if c.hides(msg.Header, msg.Sequence, msg.Time) || seen[msg.Subject] {
				continue
			}
			seen[msg.Subject] = true
			if !yield(decode(s.format(kind), kind, msg)) {
				return
			}
		}
	}
}

func (s *Store) next(ctx context.Context, kind, queue string, after uint64) (*jetstream.RawStreamMsg, error) {
	if err := s.Prepare(ctx, kind); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	return s.bus.Stream(streamName(kind)).GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(queueFilter(kind, queue)))
}

const exactUpTo = 10_000

// Count says how many jobs a queue has, or a kind when queue is empty. It reads
// no states, so it is far quicker than List. Above exactUpTo it reads nothing,
// and so counts in the jobs that were finished in the last few seconds. Jobs that
// are being rewritten may be left out, but zero always means that there is none.
func (s *Store) Count(ctx context.Context, kind, queue string) (int, error) {
	if err := s.Prepare(ctx, kind); err != nil {
		return 0, err
	}
	n, err := s.count(ctx, kind, queue)
	if err != nil {
		return 0, fmt.Errorf("count %s jobs: %w", kind, err)
	}
	return n, nil
}

func (s *Store) count(ctx context.Context, kind, queue string) (int, error) {
	const batch = 4096
	stream := s.bus.Stream(streamName(kind))
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		FilterSubject: queueFilter(kind, queue), HeadersOnly: true, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 10 * time.Second,
	})
	if err != nil {
		return 0, err
	}
	defer stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) //nolint:errcheck // it expires anyway
	if stored := consumer.CachedInfo().NumPending; stored > exactUpTo {
		return int(stored), nil
	}

	live, last := map[string]bool{}, uint64(0)
	for read := batch; read == batch && ctx.Err() == nil; {
		fetched, err := consumer.FetchNoWait(batch)
		if err != nil {
			return 0, err
		}
		read = 0
		for msg := range fetched.Messages() {
			read++
			if meta, err := msg.Metadata(); err == nil {
				last = meta.Sequence.Stream
			}
			if isTombstone(msg.Headers()) {
				delete(live, msg.Subject())
			} else {
				live[msg.Subject()] = true
			}
		}
		if err := fetched.Error(); err != nil {
			return 0, err
		}
	}
	// A consumer can report its end while a job is being rewritten, so the stream
	// itself must confirm that there is none.
	for len(live) == 0 {
		msg, err := s.next(ctx, kind, queue, last)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			break
		} else if err != nil {
			return 0, err
		}
		if last = msg.Sequence; !isTombstone(msg.Header) {
			return 1, nil
		}
	}
	return len(live), ctx.Err()
}
