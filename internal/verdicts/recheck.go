package verdicts

import (
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
)

// ErrRecheckDropped means that a hold was rewritten without its manual recheck, as an older release does.
var ErrRecheckDropped = errors.New("the hold no longer has its manual recheck")

const recheckPoll = 50 * time.Millisecond

// Recheck has a fuser ask every provider about a hold, and gives the hold as that
// leaves it. If it has ended meanwhile, its Verdict is final. Should ctx end first,
// the hold's Manual still waits, and the fuser goes on.
func (s *Store) Recheck(ctx context.Context, hold *verification.Job) (*verification.Job, error) {
	asked, err := s.requestRecheck(ctx, hold.Order)
	if err != nil {
		return nil, err
	}
	for bus.Pause(ctx, recheckPoll) {
		now, err := s.hold(ctx, KeyOf(hold.Order))
		switch {
		case errors.Is(err, bus.ErrNotFound), err == nil && now.Verdict.Final:
			return s.ended(ctx, asked)
		case err != nil: // NATS may be back in time
		case now.Manual == nil || now.Manual.AskedAt.Before(asked.Manual.AskedAt) && !now.Manual.Waits():
			return nil, ErrRecheckDropped
		case !now.Manual.Waits():
			return now, nil
		}
	}
	return asked, nil
}

// requestRecheck waits until no run has the hold.
func (s *Store) requestRecheck(ctx context.Context, o *verification.Order) (*verification.Job, error) {
	for {
		asked, err := s.tryRecheck(ctx, o)
		if !errors.Is(err, verification.ErrRunning) || !bus.Pause(ctx, recheckPoll) {
			return asked, err
		}
	}
}

func (s *Store) tryRecheck(ctx context.Context, o *verification.Order) (asked *verification.Job, _ error) {
	// Until its order leaves the lane, that order's run may write over the hold.
	inLane, err := s.InLane(ctx, o)
	if err != nil {
		return nil, err
	}
	err = s.jobs.Modify(ctx, KindHold, "", KeyOf(o), func(job *jobs.Job) error {
		hold, err := ReadJob(job)
		if err != nil {
			return err
		}
		if asked, err = verification.RecheckNow(time.Now(), hold, inLane || job.Running()); err != nil {
			return err
		}
		if asked == hold {
			return jobs.ErrSkipWrite
		}
		err = WriteJob(job, asked)
		job.Due = time.Unix(0, 0) // a person waits, so it goes before the tenant's overdue holds
		return err
	})
	if errors.Is(err, jobs.ErrNotFound) {
		return nil, verification.ErrNotHeld
	}
	return asked, err
}

// ended gives what a hold came to. With the job gone, the recheck's answers are in its revision.
func (s *Store) ended(ctx context.Context, asked *verification.Job) (*verification.Job, error) {
	found, err := s.Find(ctx, KeyOf(asked.Order))
	if errors.Is(err, bus.ErrNotFound) || err == nil && found.BodyHash != asked.Order.BodyHash {
		return nil, verification.ErrNotHeld
	} else if err != nil {
		return nil, err
	}
	ended := &verification.Job{Order: asked.Order, Verdict: found.Revision}
	if found.Cause == verification.CauseRecheck {
		ended.Manual = &verification.ManualRecheck{AskedAt: asked.Manual.AskedAt, EndedAt: found.DecidedAt, Signals: found.Signals, Unheard: found.Unheard}
	}
	return ended, nil
}
