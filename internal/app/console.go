package app

import (
	"context"

	"github.com/fuseline/fuseline/internal/console"
)

func (w *wiring) wireConsole(context.Context) error {
	demoRoutes := w.options.DemoRoutes
	console.Mount(w.admin.mux)
	console.Routes(w.operator, w.env, w.verdicts, console.Abilities{Auditor: w.options.Roles.Auditor, Demo: demoRoutes != nil})
	if demoRoutes != nil {
		demoRoutes(w.operator)
	}
	if w.ingest != nil {
		w.ingest.Handle("GET /status", console.StatusHandler(w.fleet.Snapshot))
	}
	return nil
}
