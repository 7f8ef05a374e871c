// Package archivistrole wires the archivist role into a process, and is the command
// line of the archivist binary.
package archivistrole

import (
	"context"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/archivist"
)

// Role keeps history. With standby, the process is still ready while its archivist
// waits for another to copy.
func Role(standby bool) app.Role {
	return app.Role{MarksFile: "history.marks", Wire: func(ctx context.Context, w *app.Wiring) error {
		firstRelease := admission.NewFirstReleaseWatch(w.Bus.Conn)
		if err := w.AddPrepared(ctx, app.StageLast, "first release", firstRelease); err != nil {
			return err
		}

		a := archivist.New(archivist.Deps{
			Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics, DataDir: w.DataDir, Verdicts: w.Verdicts, Erasures: w.Erasures,
			FirstReleaseHeard: firstRelease.LastHeard, Alone: w.Embedded, Standby: standby, Losses: w.Losses,
		})
		w.Ready.Check("history", a.Ready)
		w.WatchDisk("archivist", a.Room, "Verdicts wait on NATS for 10 minutes. After that, this archivist has to copy another")
		if err := a.Open(ctx); err != nil {
			return err
		}
		w.Add(app.StageLast, "archivist", a.Run)
		a.Routes(w.Operator)
		return w.Prepare(ctx, a.Prepare)
	}}
}
