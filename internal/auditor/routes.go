package auditor

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/report"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// BehindHeader is set on an answer that may lack the newest records, and says why.
const BehindHeader = "Fuseline-Audit-Behind"

// catchUpTimeout is how long a reader waits for the newest records.
const catchUpTimeout = 5 * time.Second

// Routes adds the audit routes to the operator API.
func (a *Auditor) Routes(mux *admin.Mux) {
	mux.Handle("GET /admin/v1/audit/key", admin.Audit, admin.OwnTenants, a.afterCatchUp(a.serveText(WriteKey)))
	mux.Handle("GET /admin/v1/audit/checkpoint", admin.Audit, admin.OwnTenants, a.afterCatchUp(a.serveText(WriteCheckpoint)))
	mux.Handle("GET /admin/v1/audit/export", admin.Audit, admin.OwnTenants, a.afterCatchUp(a.serveExport))
	mux.Handle("GET /admin/v1/audit/timeline", admin.Audit, admin.OwnTenants, a.afterCatchUp(a.serveTimeline))
	mux.Handle("GET /admin/v1/audit/weights", admin.Audit, admin.OwnTenants, a.afterCatchUp(a.serveWeights))
	mux.Handle("POST /admin/v1/audit/backup", admin.Operate, admin.AllTenants, a.serveBackup)
}

// afterCatchUp makes a handler see every record stored before the request came.
func (a *Auditor) afterCatchUp(serve admin.Handler) admin.Handler {
	return func(w http.ResponseWriter, r *admin.Request) error {
		caughtUp := !a.behind.Load() && a.follower.CatchUp(r.Context(), catchUpTimeout)
		switch h := a.halted(); {
		case h != nil && !caughtUp && a.log.Released() == 0:
			return wire.Unavailable("this process has no audit log yet: " + h.Error())
		case h != nil && !caughtUp:
			w.Header().Set(BehindHeader, h.Error())
		case !caughtUp:
			w.Header().Set(BehindHeader, "the auditor has a backlog, or cannot reach NATS")
		}
		return serve(w, r)
	}
}

// WriteKey writes a log's public key as a line.
func WriteKey(log *audit.Log, w io.Writer) error {
	_, err := io.WriteString(w, log.Key()+"\n")
	return err
}

// WriteCheckpoint writes a log's signed head.
func WriteCheckpoint(log *audit.Log, w io.Writer) error {
	signed, err := log.Checkpoint()
	if err == nil {
		_, err = w.Write(signed)
	}
	return err
}

func (a *Auditor) serveText(write func(*audit.Log, io.Writer) error) admin.Handler {
	return func(w http.ResponseWriter, _ *admin.Request) error {
		return a.download(w, "text/plain; charset=utf-8", func(w io.Writer) error { return write(a.log, w) })
	}
}

func (a *Auditor) serveExport(w http.ResponseWriter, r *admin.Request) error {
	query, err := report.ParseExport(r.URL.Query(), time.Now())
	if err != nil {
		return err
	}
	r.MarkUnknown(query.Tenants...)
	if query.Tenants, err = r.Narrow(query.Tenants...); err != nil {
		return err
	}
	if r.Confined() && !query.Proves() {
		return streams.NewProblem(streams.CodeForbidden,
			"a confined token exports one of its tenants at a time, with the proof: as JSON Lines, and not narrowed by type, provider or country")
	}
	contentType := "application/jsonl"
	if query.CSV {
		contentType = "text/csv; charset=utf-8"
	}
	return a.download(w, contentType, func(w io.Writer) error { return report.Export(r.Context(), w, a.log, query) })
}

func (a *Auditor) serveTimeline(w http.ResponseWriter, r *admin.Request) error {
	query, err := report.ParseQuery(r.URL.Query(), time.Now())
	if err != nil {
		return err
	}
	if query.Tenants, err = r.Narrow(query.Tenants...); err != nil {
		return err
	}
	timeline, err := report.NewTimeline(r.Context(), a.log, query)
	if err != nil {
		return err
	}
	if r.Confined() {
		timeline.DropShared()
	}
	answer(w, timeline)
	return nil
}

func (a *Auditor) serveWeights(w http.ResponseWriter, r *admin.Request) error {
	values := r.URL.Query()
	minSamples, err := strconv.Atoi(cmp.Or(values.Get("min_samples"), strconv.Itoa(report.MinSamples)))
	if err != nil || minSamples < report.MinSamples {
		return wire.Invalid("min_samples", "must be a whole number of at least "+strconv.Itoa(report.MinSamples))
	}
	values.Del("min_samples")
	query, err := report.ParseQuery(values, time.Now())
	if err != nil {
		return err
	}
	if query.Tenants, err = r.Narrow(query.Tenants...); err != nil {
		return err
	}
	weights, err := report.NewWeights(r.Context(), a.log, query, a.Config.Get(), minSamples)
	if err == nil {
		answer(w, weights)
	}
	return err
}

// serveBackup needs an operator and is audited, since a backup holds the signing key.
func (a *Auditor) serveBackup(w http.ResponseWriter, r *admin.Request) error {
	if err := r.AuditBackup("audit.backup"); err != nil {
		return err
	}
	return a.afterCatchUp(func(w http.ResponseWriter, _ *admin.Request) error {
		return a.download(w, "application/gzip", a.log.Backup)
	})(w, r)
}

// answer writes a report, however long it took to make.
func answer(w http.ResponseWriter, v any) {
	admin.AllowStall(w)
	wire.WriteJSON(w, http.StatusOK, v)
}

func (a *Auditor) download(w http.ResponseWriter, contentType string, write func(io.Writer) error) error {
	err := admin.Download(w, a.Log, contentType, write)
	if errors.Is(err, audit.ErrNotCheckpoint) {
		return wire.Invalid("checkpoint", "is not an audit checkpoint")
	}
	return err
}
