package erasure

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

const (
	// jobKind has a job for each erasure, and in a queue of its own the one that rolls the streams.
	jobKind   = "erasure"
	rollQueue = "roll"

	// sweepAgainAfter is longer than a write that raced the erasure can be under way.
	sweepAgainAfter = 10 * time.Second
	// rollAfter lets erasures share a roll, which writes megabytes to each stream.
	rollAfter = 2 * time.Minute
)

// task is the state of an erasure's job. It holds no number or account in clear.
type task struct {
	// ID is the job's key, and the audit record's id.
	ID     string          `json:"id"`
	Person history.Person  `json:"person"`
	Record records.Erasure `json:"record"`
	// Earlier is the time of the person's erasure before this one, if there was one.
	Earlier time.Time `json:"earlier,omitzero"`
	// Done is the time of this one, once it has been carried out.
	Done time.Time `json:"done,omitzero"`
}

// createJob stores a job that is due once Erase has run out of time.
func (s *Service) createJob(ctx context.Context, t *task) error {
	state, err := wire.Marshal(t)
	if err != nil {
		return err
	}
	return s.jobs.Create(ctx, jobs.Job{Kind: jobKind, Key: t.ID, State: state, Due: time.Now().Add(timeout + sweepAgainAfter)})
}

// finishJob leaves the job only its second sweep.
func (s *Service) finishJob(ctx context.Context, t *task, e history.Erasure) {
	// If this fails the job does it all again, and the auditor keeps the first record.
	_ = s.jobs.Modify(ctx, jobKind, "", t.ID, func(j *jobs.Job) error { return t.finish(j, e) })
}

func (t *task) finish(j *jobs.Job, e history.Erasure) (err error) {
	t.Done, j.Due = e.At, time.Now().Add(sweepAgainAfter)
	j.State, err = wire.Marshal(t)
	return err
}

// HandleJobs has runner finish the erasures that any process has begun.
func (s *Service) HandleJobs(runner *jobs.Runner) {
	runner.Handle(jobKind, jobs.Options{Seats: maxRunning}, func(ctx context.Context, j *jobs.Job) (bool, error) {
		if j.Queue == rollQueue {
			return s.runRoll(ctx, j)
		}
		return s.runJob(ctx, j)
	})
}

func (s *Service) runJob(ctx context.Context, j *jobs.Job) (done bool, _ error) {
	t, err := jobs.StateOf[task](j)
	if err != nil {
		return false, err
	}
	if !t.Done.IsZero() {
		if _, err := s.sweep(ctx, t.Person, history.Erasure{Person: t.Person.Token, At: t.Done}, survey{}); err != nil {
			return false, err
		}
		// Writing to a roll that is running makes it run again.
		roll := jobs.Job{Kind: jobKind, Queue: rollQueue, Due: time.Now().Add(rollAfter)}
		return true, s.jobs.ModifyOrCreate(ctx, roll, func(*jobs.Job) error { return nil })
	}
	erasures, err := s.All(ctx) // this process's own copy may lag
	if err != nil {
		return false, err
	}
	at, _ := erasures.Of(t.Person.Token)
	if !at.After(t.Earlier) {
		return true, nil // it never reached the ledger, and its caller was not told that it had
	}
	e := history.Erasure{Person: t.Person.Token, At: at}
	if _, err := s.carryOut(ctx, &t, e, survey{}); err != nil {
		return false, err
	}
	return false, t.finish(j, e)
}

// runRoll waits long after a failure, since the runner's own retries would write megabytes every few seconds.
func (s *Service) runRoll(ctx context.Context, j *jobs.Job) (done bool, _ error) {
	err := s.roll(ctx)
	if err == nil || ctx.Err() != nil {
		return true, err
	}
	s.log.Warn("erased data may still be in the streams' files; this is tried again", "err", err)
	j.Due = time.Now().Add(rollAfter)
	return false, nil
}

// roll lets the server drop the copies that no sweep can reach: those of messages
// that were acked, replaced or trimmed before the erasure.
func (s *Service) roll(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	roster, _, err := s.bus.Roster(attempt)
	faults := []error{err, s.bus.Roll(ctx, bus.StreamLanesP0), s.bus.Roll(ctx, bus.StreamLanes)}
	if roster.Trimming { // otherwise the sweep has reached every revision
		faults = append(faults, s.bus.Roll(ctx, bus.StreamVerdicts))
	}
	kinds := append(slices.Clone(verificationKinds), jobKind)
	for _, kind := range s.kinds {
		kinds = append(kinds, kind.Name)
	}
	for _, kind := range kinds {
		faults = append(faults, s.jobs.Roll(ctx, kind))
	}
	return errors.Join(faults...)
}
