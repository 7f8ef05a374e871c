package verdicts

import (
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
)

// hold reads the hold under key, or returns bus.ErrNotFound.
func (s *Store) hold(ctx context.Context, key string) (*verification.Job, error) {
	job, err := s.jobs.Get(ctx, KindHold, "", key)
	if errors.Is(err, jobs.ErrNotFound) {
		return nil, bus.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	hold, err := ReadJob(&job)
	if err == nil && s.Erased(hold.Order) {
		return nil, bus.ErrNotFound
	}
	return hold, err
}

// Hold gives the hold under key. If there is none, or its verdict is final, the
// error is verification.ErrNotHeld.
func (s *Store) Hold(ctx context.Context, key string) (*verification.Job, error) {
	hold, err := s.hold(ctx, key)
	if errors.Is(err, bus.ErrNotFound) || err == nil && hold.Verdict.Final {
		return nil, verification.ErrNotHeld
	}
	return hold, err
}

// changeHold stores what change makes of the hold, unless that is nil. It returns
// bus.ErrNotFound if there is no hold.
func (w *Writer) changeHold(ctx context.Context, change func(stored *verification.Job) *verification.Job) error {
	return bus.Persist(ctx, func(ctx context.Context) error {
		err := w.store.jobs.Modify(ctx, KindHold, "", w.Key, func(job *jobs.Job) error {
			stored, err := ReadJob(job)
			if err != nil {
				return err
			}
			if changed := change(stored); changed != nil {
				return WriteJob(job, changed)
			}
			return jobs.ErrSkipWrite
		})
		if errors.Is(err, jobs.ErrNotFound) {
			return bus.ErrNotFound
		}
		return err
	})
}

// keepHold stores a hold, and gives the verdict that stands in it. If a rival run has
// stored that revision first, the rival's stands, since a look-up may have seen it.
func (w *Writer) keepHold(ctx context.Context, hold *verification.Job) (*verification.Revision, error) {
	job := jobs.Job{Kind: KindHold, Key: w.Key}
	if err := WriteJob(&job, hold); err != nil {
		return nil, err
	}
	for {
		if !hold.Verdict.Final {
			if err := w.create(ctx, job); !errors.Is(err, jobs.ErrExists) {
				return hold.Verdict, err
			}
		}
		standing := hold
		err := w.changeHold(ctx, func(stored *verification.Job) *verification.Job {
			// An erased hold that is yet to be swept has freed its id.
			if w.store.Erased(stored.Order) || stored.Order.BodyHash == w.order.BodyHash && stored.Verdict.Revision < hold.Verdict.Revision {
				standing = hold
				return hold
			}
			standing = stored
			return nil
		})
		switch {
		case errors.Is(err, bus.ErrNotFound) && hold.Verdict.Final: // it has ended, and nothing needs it
			return hold.Verdict, nil
		case errors.Is(err, bus.ErrNotFound):
		case err == nil && standing.Order.BodyHash != w.order.BodyHash:
			return nil, &IDReusedError{Found{BodyHash: standing.Order.BodyHash, Revision: standing.Verdict}}
		default:
			return standing.Verdict, err
		}
	}
}

// UpdateHold replaces the stored hold, if that still has the same revision.
func (w *Writer) UpdateHold(ctx context.Context, hold *verification.Job) error {
	err := w.changeHold(ctx, func(stored *verification.Job) *verification.Job {
		if !stored.Verdict.Same(hold.Verdict) {
			return nil
		}
		return hold
	})
	if errors.Is(err, bus.ErrNotFound) {
		return nil
	}
	return err
}

// Settle ends the hold under key with an operator's decision: see
// verification.Settle, whose errors it returns. It calls approve just before it
// stores anything, and leaves announcing the revision to the hold's job.
func (s *Store) Settle(ctx context.Context, key string, d fusion.Decision, seen int, approve func(*verification.Order) error) (*verification.Job, error) {
	hold, err := s.Hold(ctx, key)
	if err != nil {
		return nil, err
	}
	inLane, err := s.InLane(ctx, hold.Order)
	if err != nil {
		return nil, err
	}
	w, latest := s.Writer(hold.Order), hold.Verdict
	switch stored, err := w.read(ctx, hold.Verdict.Revision); {
	case errors.As(err, new(*IDReusedError)):
		return nil, verification.ErrNotHeld
	case err != nil:
		return nil, err
	case len(stored) > 0:
		latest = stored[len(stored)-1]
	case inLane:
		return nil, verification.ErrUnannounced
	}

	settled, err := verification.Settle(time.Now(), hold, latest, d, seen)
	if errors.Is(err, verification.ErrUnannounced) {
		w.wakeHold(ctx, nil)
	}
	if err == nil {
		err = approve(hold.Order)
	}
	if err != nil {
		return nil, err
	}
	stored, err := w.append(ctx, settled.Verdict, settled.Verdict.Revision)
	if errors.Is(err, ErrErased) {
		return nil, verification.ErrNotHeld
	} else if err != nil {
		return nil, err
	}
	if !stored[0].Same(settled.Verdict) {
		return nil, verification.ErrRevised
	}
	w.wakeHold(ctx, settled.Verdict)
	return settled, nil
}

// wakeHold makes the hold's job due, and gives it a settlement to announce, if any.
func (w *Writer) wakeHold(ctx context.Context, settlement *verification.Revision) {
	// If this fails, the job finds the revision in the stream at its next run.
	_ = w.store.jobs.Modify(ctx, KindHold, "", w.Key, func(job *jobs.Job) error {
		hold, err := ReadJob(job)
		if err == nil && settlement != nil && hold.Verdict.Revision < settlement.Revision {
			hold.Verdict, hold.Unannounced = settlement, true
			err = WriteJob(job, hold)
		}
		job.Due = time.Time{}
		return err
	})
}
