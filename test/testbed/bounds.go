package testbed

import (
	"context"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/fuserrole"
)

// StartFuserWithRoomFor is StartFuser for one that stores only so many jobs of each kind.
func (s *Service) StartFuserWithRoomFor(jobs int) {
	s.T.Helper()
	bound := app.Role{Wire: func(_ context.Context, w *app.Wiring) error {
		w.Jobs.SetLimit(jobs)
		return nil
	}}
	s.fuser = s.start("fuser", bound, fuserrole.Role())
}
