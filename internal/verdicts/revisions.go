package verdicts

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
)

// Revisions gives every revision of the verdict under key that is kept, oldest
// first. The newest, which may be a hold's own copy, and the errors are Find's.
func (s *Store) Revisions(ctx context.Context, key string) ([]Found, error) {
	revisions, err := s.readableRevisions(ctx, key)
	if err != nil {
		return nil, err
	}
	if len(revisions) < revisions[len(revisions)-1].Verdict.Revision { // a part must not pass for the whole
		if err := s.history.Ping(ctx); errors.Is(err, history.ErrUnavailable) {
			return nil, err
		}
	}
	return revisions, nil
}

// readableRevisions is Revisions, but leaves out those that only an absent archivist has.
func (s *Store) readableRevisions(ctx context.Context, key string) (revisions []Found, _ error) {
	newest, err := s.Find(ctx, key)
	if err != nil {
		return nil, err
	}
	k, err := s.read(ctx, key, 1)
	if err != nil && !errors.Is(err, history.ErrUnavailable) {
		return nil, err
	}
	for _, found := range k.revisions {
		if found.BodyHash == newest.BodyHash && found.Verdict.Revision < newest.Verdict.Revision {
			revisions = append(revisions, found)
		}
	}
	return append(revisions, newest), nil
}

// Whole is all that can be read of one verification.
type Whole struct {
	// Revisions are oldest first, and there is at least one.
	Revisions []Found
	// Plan is the one that it was decided under, if a hold still has that.
	Plan *verification.Plan
	// Archived is empty if the verification has expired and only its hold has it, or if NoAnswer is set.
	Archived history.Verification
	// NoAnswer is why no archivist could be asked, which may leave out early revisions too.
	NoAnswer error
}

// Whole reads the verification under key from every store. Its errors are Find's.
func (s *Store) Whole(ctx context.Context, key string) (w Whole, err error) {
	if w.Revisions, err = s.readableRevisions(ctx, key); err != nil {
		return Whole{}, err
	}
	newest := w.Revisions[len(w.Revisions)-1]
	switch hold, err := s.hold(ctx, key); {
	case err == nil && hold.Order.BodyHash == newest.BodyHash:
		w.Plan = hold.Order.Plan
	case err != nil && !errors.Is(err, bus.ErrNotFound):
		return Whole{}, err
	}
	archived, err := s.history.Whole(ctx, key)
	if w.NoAnswer = err; len(archived.Revisions) > 0 && archived.Revisions[0].BodyHash == newest.BodyHash {
		w.Archived = archived
	}
	if s.hides(newest) { // it was erased while the archivist was asked
		return Whole{}, ErrErased
	}
	return w, nil
}
