package jobs

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
)

// Fate is what a sweep does with a job.
type Fate int

// The fates. Replace stores the job as Update does.
const (
	Keep Fate = iota
	Replace
	Remove
)

// scanPasses is how often a scan reads on, since a job that is rewritten moves to the stream's end.
const scanPasses = 3

// scan hands over the messages of a kind's stream, tombstones included, but no ghosts. A job that is
// rewritten meanwhile may come twice.
func (s *Store) scan(ctx context.Context, kind string, handle func(bus.Message)) error {
	c, err := s.recentCensus(ctx, kind)
	if err != nil {
		return err
	}
	for pass, after := 0, uint64(0); pass < scanPasses; pass++ {
		before := after
		err := s.bus.Scan(ctx, streamName(kind), after, func(m bus.Message) error {
			if after = m.Seq; isTombstone(m.Header) || !c.hides(m.Header, m.Seq, m.Time) {
				handle(m)
			}
			return nil
		})
		if err != nil || after == before {
			return err
		}
	}
	return nil
}

// Sweep asks judge about each job of a kind whose stored bytes pass the filter, again if
// the job changes meanwhile. A job that is removed is wiped, and its run loses its claim.
// A job that cannot be read is an error, which does not keep the others from being judged.
func (s *Store) Sweep(ctx context.Context, kind string, filter func([]byte) bool, judge func(*Job) (Fate, error)) error {
	var chosen []address
	err := s.scan(ctx, kind, func(m bus.Message) {
		if !isTombstone(m.Header) && filter(m.Data) {
			chosen = append(chosen, parseAddress(kind, m.Subject))
		}
	})
	if err != nil {
		return err
	}
	var failed error
	for _, a := range chosen {
		err := ErrChanged
		for errors.Is(err, ErrChanged) {
			err = s.sweepOne(ctx, kind, a, judge)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			failed = err
		}
	}
	return failed
}

func (s *Store) sweepOne(ctx context.Context, kind string, a address, judge func(*Job) (Fate, error)) error {
	j, err := s.read(ctx, kind, a)
	if err != nil {
		return err
	}
	switch fate, err := judge(&j); {
	case err != nil || fate == Keep:
		return err
	case fate == Replace:
		return s.Update(ctx, j)
	}
	if err := s.bus.Wipe(ctx, streamName(kind), j.Revision); errors.Is(err, bus.ErrNotFound) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	// Runners hear of messages, and not of their removal.
	if _, err := s.put(ctx, tombstone(j), 0); !errors.Is(err, ErrChanged) {
		return err
	}
	return nil
}

// Roll is [bus.Bus.Roll] for a kind's stream.
func (s *Store) Roll(ctx context.Context, kind string) error {
	if err := s.Prepare(ctx, kind); err != nil {
		return err
	}
	return s.bus.Roll(ctx, streamName(kind))
}
