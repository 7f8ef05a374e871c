package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
)

const (
	// kindRecord is an audit record that its stream did not take. Its state is a bus.Record.
	kindRecord = "record"
	// recordPatience is how long the record stream gets before the record becomes a job.
	recordPatience = 500 * time.Millisecond
)

// Record is bus.Record for work that must go on while the record stream fails. The
// record then waits as a job. It needs an id, since it may be stored both ways.
func (s *Store) Record(ctx context.Context, id, recordType string, occurredAt time.Time, fields any) error {
	r, err := bus.NewRecord(id, recordType, occurredAt, fields)
	if err != nil {
		return err
	}
	if !s.bus.Failing(bus.StreamRecords) {
		attempt, cancel := context.WithTimeout(ctx, recordPatience)
		defer cancel()
		if s.bus.AppendRecord(attempt, r) == nil {
			return nil
		}
	}
	state, err := wire.Marshal(r)
	if err != nil {
		return err
	}
	if err := s.Create(ctx, Job{Kind: kindRecord, Key: id, State: state}); err != nil && !errors.Is(err, ErrExists) {
		return fmt.Errorf("the record stream fails, and the record cannot wait as a job: %w", err)
	}
	return nil
}

// HandleRecords has the runner store the records that wait. Call it before Run.
func (r *Runner) HandleRecords() {
	// The few jobs that have a seat keep trying, so the rest cost nothing until the stream is back.
	r.Handle(kindRecord, Options{Seats: 16}, func(ctx context.Context, j *Job) (done bool, err error) {
		record, err := StateOf[bus.Record](j)
		if err != nil {
			return false, err
		}
		err = bus.Persist(ctx, func(ctx context.Context) error { return r.store.bus.AppendRecord(ctx, record) })
		return err == nil, err
	})
}
