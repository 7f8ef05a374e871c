package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/auditor"
	"github.com/fuseline/fuseline/internal/program"
)

// logSource is where the log is read: from a running auditor, or from the data
// folder of a stopped one.
type logSource struct {
	adminFlags
	DataDir string `placeholder:"DIR" help:"Use this data folder, whose auditor is stopped, and no running service."`
}

// auditRequest is one query in two forms: route, query and body ask a running
// auditor, and offline answers it from a log on disk.
type auditRequest struct {
	route   string
	query   url.Values
	body    any
	offline func(*audit.Log, io.Writer) error
}

// read writes the answer to w.
func (l *logSource) read(ctx context.Context, s *program.Stdio, w io.Writer, r auditRequest) (err error) {
	if l.DataDir == "" {
		return l.askAuditor(ctx, s, w, r)
	}
	log, err := audit.OpenReadOnly(auditor.Folder(l.DataDir), warningsTo(s))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if waiting := log.Head().Size - log.Released(); waiting > 0 {
		fmt.Fprintf(s.Stderr, "Warning: the newest %d records are left out. They are under no checkpoint until the auditor runs again.\n", waiting)
	}
	return r.offline(log, interruptibleWriter{ctx, w})
}

// askAuditor copies the answer of an audit route to w.
func (f *adminFlags) askAuditor(ctx context.Context, s *program.Stdio, w io.Writer, r auditRequest) error {
	method := http.MethodGet
	if r.body != nil {
		method = http.MethodPost
	}
	resp, err := f.send(ctx, method, "/admin/v1/audit/"+r.route, r.query, r.body)
	if err != nil {
		return f.needsRole("auditor", err)
	}
	defer resp.Body.Close()
	if why := resp.Header.Get(auditor.BehindHeader); why != "" {
		fmt.Fprintf(s.Stderr, "Warning: the newest records may be missing: %s.\n", why)
	}
	// An export is passed on unread, and has gaps and a proof in any case, so this warns even if it has records.
	warnOfUnknownTenants(s, resp.Header)
	return download(w, resp.Body)
}
