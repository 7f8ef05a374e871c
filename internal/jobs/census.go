package jobs

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// A server does not note in its files that a message was replaced. It works that out when
// it starts after a crash, from the later message on the same subject. A finished job has
// none once its tombstone has expired, so one of its revisions comes back: a ghost.
//
// A revision that has gone never rightly returns. So the runners keep a census in each
// stream, which lists the revisions that are left, and a reader takes any other from
// before it for a tombstone. A census that is out of date misses ghosts, but hides no job.
// It is in the stream so that the two are rolled back together.
//
// It is stored as varints: through, and then each revision's distance from the one before.
// It has no Fl-Due, so every other reader, and every release, takes it for a tombstone.
type census struct {
	through uint64
	live    []uint64 // in order, and none above through

	// revision and stored are those of its message, and zero if the stream has none.
	revision uint64
	stored   time.Time
	// newer marks one that a later release wrote. It says nothing, and is left alone.
	newer  bool
	readAt time.Time
}

var censusFormat = bus.Format{Name: "census of jobs", Newest: 1}

// censusFresh is how long a process goes by its copy. Twice this and censusEvery
// must be under bus.TombstoneTTL, for readers to know of an end before its tombstone goes.
const censusFresh = 750 * time.Millisecond

func censusSubject(kind string) string { return address{"census", "census"}.subject(kind) }

// ended reports whether a revision had gone when the census was taken.
func (c *census) ended(revision uint64) bool {
	_, live := slices.BinarySearch(c.live, revision)
	return !live && revision <= c.through
}

// hides reports whether a message is no job. The census must have been read before the message.
// The time rules out a message with an old number in a stream that has been made anew.
func (c *census) hides(header nats.Header, revision uint64, stored time.Time) bool {
	return isTombstone(header) || c.ended(revision) && !stored.After(c.stored)
}

// message makes one that lists no job expire, so that the stream empties and the server drops its files.
func (c *census) message(kind string) *nats.Msg {
	data, last := binary.AppendUvarint(nil, c.through), uint64(0)
	for _, revision := range c.live {
		data, last = binary.AppendUvarint(data, revision-last), revision
	}
	msg := censusFormat.NewMsg(censusSubject(kind), data)
	if len(c.live) == 0 {
		msg.Header.Set(jetstream.MsgTTLHeader, bus.TombstoneTTL.String())
	}
	return msg
}

// decodeCensus gives one that says nothing if the message cannot be read.
func decodeCensus(msg *jetstream.RawStreamMsg) *census {
	c := &census{revision: msg.Sequence, stored: msg.Time}
	if _, err := censusFormat.Version(msg.Header); err != nil {
		c.newer = errors.Is(err, bus.ErrNewerFormat)
		return c
	}
	through, n := binary.Uvarint(msg.Data)
	live := make([]uint64, 0, len(msg.Data))
	for data, last := msg.Data[max(n, 0):], uint64(0); n > 0 && len(data) > 0; data = data[max(n, 0):] {
		var step uint64
		step, n = binary.Uvarint(data)
		last += step
		live = append(live, last)
	}
	if n > 0 && through < msg.Sequence {
		c.through, c.live = through, live
	}
	return c
}

func (s *Store) readCensus(ctx context.Context, kind string) (*census, error) {
	began, c := time.Now(), &census{}
	switch msg, err := s.last(ctx, kind, censusSubject(kind)); {
	case err == nil:
		c = decodeCensus(msg)
	case !errors.Is(err, ErrNotFound):
		return nil, err
	}
	c.readAt = began
	s.kindStream(kind).census.Store(c)
	return c, nil
}

// recentCensus is readCensus, but seldom asks NATS.
func (s *Store) recentCensus(ctx context.Context, kind string) (*census, error) {
	stream := s.kindStream(kind)
	if c := stream.census.Load(); c != nil && time.Since(c.readAt) < 2*censusFresh {
		// One caller reads it again, while the others go on.
		if time.Since(c.readAt) < censusFresh || !stream.readingCensus.CompareAndSwap(false, true) {
			return c, nil
		}
		defer stream.readingCensus.Store(false)
	}
	return s.readCensus(ctx, kind)
}

// current reads a subject's message, and says whether that is a job.
func (s *Store) current(ctx context.Context, kind, subject string) (_ *jetstream.RawStreamMsg, isJob bool, _ error) {
	c, err := s.recentCensus(ctx, kind)
	if err != nil {
		return nil, false, err
	}
	msg, err := s.last(ctx, kind, subject)
	return msg, err == nil && !c.hides(msg.Header, msg.Sequence, msg.Time), err
}
