package verdicts

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verification"
)

// ErrFull means that there is no room for another hold, or another follow-up.
var ErrFull = jobs.ErrFull

// FollowUp stores a follow-up, or returns ErrFull. Its key names the revision, so
// a run that is repeated makes no second one.
func (w *Writer) FollowUp(ctx context.Context, j *verification.Job) error {
	job := jobs.Job{Kind: KindFollowUp, Key: RevisionID(j.Verdict)}
	if err := WriteJob(&job, j); err != nil {
		return err
	}
	if err := w.create(ctx, job); !errors.Is(err, jobs.ErrExists) {
		return err
	}
	return nil
}

// create is jobs.Store.Create, through an outage.
func (w *Writer) create(ctx context.Context, job jobs.Job) (refusal error) {
	err := w.Persist(ctx, func(ctx context.Context) error {
		err := w.store.jobs.Create(ctx, job)
		if errors.Is(err, jobs.ErrExists) || errors.Is(err, jobs.ErrFull) {
			refusal, err = err, nil
		}
		return err
	})
	return errors.Join(refusal, err)
}
