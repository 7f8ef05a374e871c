package app

import (
	"context"

	"github.com/fuseline/fuseline/internal/auditor"
)

func (w *wiring) wireAudit(ctx context.Context) error {
	if !w.options.Roles.Auditor {
		return nil
	}
	// Several `serve` processes may share an external server. One keeps the log.
	a, err := auditor.New(ctx, w.env, auditor.Options{Standby: w.options.Roles == AllRoles && w.broker == nil})
	if err != nil {
		return err
	}
	a.Routes(w.operator)
	w.add(stageLast, "auditor", a.Run)
	return nil
}
