package jobs

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// leaderCheckEvery is how soon a new leader's ghosts are removed. Each replica has its own.
const leaderCheckEvery = 30 * time.Second

// keepBurying removes the ghosts after each Notify of caughtUp and each election, until ctx ends.
// Readers do not see them, but they take room, and keep a person's data in the files.
func (w *worker) keepBurying(ctx context.Context, caughtUp <-chan struct{}) {
	var due bool
	var leader string
	var elected time.Time
	for tick := time.Tick(leaderCheckEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-caughtUp:
			due = true
		case <-tick:
		}
		info, err := w.store.info(ctx, w.kind)
		if err != nil {
			continue
		}
		if c := info.Cluster; c != nil {
			var since time.Time
			if c.LeaderSince != nil {
				since = *c.LeaderSince
			}
			due = due || c.Leader != leader || !since.Equal(elected)
			leader, elected = c.Leader, since
		}
		if !due {
			continue
		}
		buried, err := w.bury(ctx)
		if buried > 0 {
			w.log.Info("NATS brought back finished jobs after a crash; they are removed, and were not run", "jobs", buried)
		}
		due = err != nil
	}
}

func (w *worker) bury(ctx context.Context) (buried int, _ error) {
	ctx, cancel := w.store.bus.UntilReconnect(ctx)
	defer cancel()
	c, err := w.store.readCensus(ctx, w.kind)
	if err != nil {
		return 0, err
	}
	w.index.dropEnded(c)
	leader := seeker{store: w.store, kind: w.kind}
	err = leader.eachUnlisted(ctx, c, 0, c.through, func(m bus.Message) error {
		if !c.hides(m.Header, m.Seq, m.Time) {
			return nil
		}
		_, err := w.store.put(ctx, tombstoneAt(m.Subject), m.Seq)
		if err == nil {
			buried++
		} else if !errors.Is(err, ErrChanged) {
			return err
		}
		return nil
	})
	return buried, err
}

// dropEnded forgets the ghosts that were read, perhaps from a replica that the leader's tombstones will not mend.
func (x *index) dropEnded(c *census) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.newest < c.through { // a job may only have been rewritten
		return
	}
	for _, q := range x.queues {
		for key, e := range q.entries {
			if !e.running() && e.revision != 0 && c.ended(e.revision) {
				q.waiting.remove(e)
				delete(q.entries, key)
			}
		}
		x.dropIfIdle(q)
	}
}

// seeker reads forward through a kind's stream at its leader. One read passes any number of messages that have gone.
type seeker struct {
	store *Store
	kind  string
	// doubtsEnd takes no read's word that nothing follows. A leader that was replaced says that of all
	// that it has missed, and any server does when its store fails. So a tombstone is written, and must be found.
	doubtsEnd bool
	// Message is the last one read. Past the stream's end, its Seq is the highest there can be.
	bus.Message
}

// seek moves to the first message from a sequence on, unless it is that far already.
func (s *seeker) seek(ctx context.Context, from uint64) (err error) {
	if s.Seq >= from {
		return nil
	}
	s.Message, err = s.store.bus.Next(ctx, streamName(s.kind), ">", from-1)
	if !errors.Is(err, bus.ErrNotFound) {
		return err
	}
	if !s.doubtsEnd {
		s.Seq = math.MaxUint64
		return nil
	}
	attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	if _, err := s.store.bus.Append(attempt, tombstoneAt(address{"census", "end"}.subject(s.kind))); err != nil {
		return err
	}
	s.Message, err = s.store.bus.Next(ctx, streamName(s.kind), ">", from-1)
	return err
}

// eachUnlisted visits the stored jobs that a census lacks, with revisions above after and up to through.
func (s *seeker) eachUnlisted(ctx context.Context, c *census, after, through uint64, visit func(bus.Message) error) error {
	for after < through {
		if after++; !c.ended(after) {
			continue
		}
		if err := s.seek(ctx, after); err != nil {
			return err
		}
		if after = s.Seq; after <= through && c.ended(after) && !isTombstone(s.Header) {
			if err := visit(s.Message); err != nil {
				return err
			}
		}
	}
	return nil
}

// info gives a kind's stream as its leader has it.
func (s *Store) info(ctx context.Context, kind string) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	stream, err := s.bus.JS.Stream(ctx, streamName(kind))
	if err != nil {
		return nil, err
	}
	if !s.bus.FromLeader(stream.CachedInfo().Cluster) {
		return nil, errors.New("the stream has no leader")
	}
	return stream.CachedInfo(), nil
}
