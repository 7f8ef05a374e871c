package jobs

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
)

// Accept stores the job of a caller's request exactly once, however often the
// request is sent. The job's key must be made from the request's id, and digestOf
// must read from a job's state the digest of the request that it was made for.
//
// It returns the job that holds the key: j, or for a repeat of the same request
// the first one's job as it is now.
//
// Every error holds the answer for the caller, which [wire.AsProblem] gives: 409
// if the id was used for a different request, 503 if nothing was stored, and 504
// if that is not known. An ErrFull is a 503 too, or a 429 if only the owner's share is full.
func (s *Store) Accept(ctx context.Context, id string, j Job, digestOf func(*Job) (string, error)) (Job, error) {
	switch err := s.Create(ctx, j); {
	case err == nil:
		return j, nil
	case errors.Is(err, ErrFull):
		return Job{}, err
	case !errors.Is(err, ErrExists):
		return Job{}, bus.FailedWrite(id, err)
	}

	first, err := s.Get(ctx, j.Kind, j.Queue, j.Key)
	if err != nil {
		return Job{}, bus.FailedWrite(id, err)
	}
	ours, ourErr := digestOf(&j)
	theirs, theirErr := digestOf(&first)
	if err := errors.Join(ourErr, theirErr); err != nil {
		return Job{}, bus.FailedWrite(id, err)
	}
	if ours != theirs {
		return Job{}, wire.Conflict()
	}
	return first, nil
}
