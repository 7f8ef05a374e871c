package verdicts

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
)

// Revisions gives every revision of the verdict under key that is kept, oldest
// first. The newest, which may be a hold's own copy, and the errors are Find's.
func (s *Store) Revisions(ctx context.Context, key string) (revisions []*verification.Revision, _ error) {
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
			revisions = append(revisions, found.Revision)
		}
	}
	if len(revisions)+1 < newest.Verdict.Revision { // a part must not pass for the whole
		if err := s.history.Ping(ctx); errors.Is(err, history.ErrUnavailable) {
			return nil, err
		}
	}
	return append(revisions, newest.Revision), nil
}
