package archivist

import (
	"net/http"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/wire"
)

// Routes adds the route that only an archivist can serve to the operator API.
func (a *Archivist) Routes(mux *admin.Mux) { mux.Act("POST /admin/v1/history/backup", a.serveBackup) }

// serveBackup is an action, since a backup holds everybody's personal data.
func (a *Archivist) serveBackup(w http.ResponseWriter, r *admin.Request) error {
	if err := r.AuditBackup("history.backup"); err != nil {
		return err
	}
	kept, err := answerer{a}.current(r.Context())
	if err != nil {
		return wire.Unavailable("this archivist is not up to date: see its /readyz")
	}
	return admin.Download(w, a.Log, "application/octet-stream", kept.Backup)
}
