// Package auditorrole wires the auditor role into a process, and is the command
// line of the auditor binary.
package auditorrole

import (
	"context"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/auditor"
)

// Role keeps the audit log. With standby, the process is still ready while
// another one keeps the log.
func Role(standby bool) app.Role {
	return app.Role{MarksFile: "audit.marks", Wire: func(ctx context.Context, w *app.Wiring) error {
		a := auditor.New(auditor.Deps{
			Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics, DataDir: w.DataDir, Standby: standby, ReportGap: w.Losses.ReportGap,
		})
		w.Ready.Check("audit log", a.Ready)
		w.WatchDisk("auditor", a.Room, "Verdicts are not affected. Records wait on NATS, and audit exports lack them")
		if err := a.Open(ctx); err != nil {
			return err
		}
		a.Routes(w.Operator)
		w.Console.Auditor = true
		w.Add(app.StageLast, "auditor", a.Run)
		return nil
	}}
}
