package archivist

import (
	"context"
	"net/http"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/wire"
)

var errBehind = wire.Unavailable("this archivist is not up to date: see its /readyz")

// Routes adds the routes that only an archivist can serve to the operator API.
func (a *Archivist) Routes(mux *admin.Mux) {
	mux.Handle("POST /admin/v1/history/backup", admin.Operate, admin.AllTenants, a.serveBackup)
	backtest.Routes(mux, a.Config, func(ctx context.Context) (backtest.Archive, error) {
		kept, err := answerer{a}.current(ctx)
		if err != nil {
			return nil, errBehind
		}
		return kept, nil
	})
}

// serveBackup needs an operator and is audited, since a backup holds everybody's personal data.
func (a *Archivist) serveBackup(w http.ResponseWriter, r *admin.Request) error {
	if err := r.AuditBackup("history.backup"); err != nil {
		return err
	}
	kept, err := answerer{a}.current(r.Context())
	if err != nil {
		return errBehind
	}
	return admin.Download(w, a.Log, "application/octet-stream", kept.Backup)
}
