package admin

import (
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/records"
)

// BackupRequest is the optional body of a request for a backup.
type BackupRequest struct {
	Reason string `json:"reason,omitempty"`
}

// AuditBackup is Audit for a request for a backup, which needs no reason.
func (r *Request) AuditBackup(action string) error {
	var body BackupRequest
	if r.ContentLength != 0 {
		if err := r.Decode(&body); err != nil {
			return err
		}
	}
	return r.Audit(records.Operator{Action: action, Reason: cmp.Or(body.Reason, "routine backup")})
}

// stallTimeout is how long a download may take no bytes.
const stallTimeout = 10 * time.Minute

// AllowStall lets an answer be written, however long it took to make.
func AllowStall(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(stallTimeout)) // fails only where there are no deadlines
}

// Download streams an answer. One that fails part-way breaks the connection,
// so that nobody takes the part for the whole.
func Download(w http.ResponseWriter, log *slog.Logger, contentType string, write func(io.Writer) error) error {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	body := downloadBody{w: w}
	err := write(&body)
	if err != nil && body.started {
		log.Warn("a download ended early", "err", err)
		panic(http.ErrAbortHandler)
	}
	return err
}

type downloadBody struct {
	w       http.ResponseWriter
	started bool
}

func (b *downloadBody) Write(p []byte) (int, error) {
	b.started = true
	AllowStall(b.w)
	return b.w.Write(p)
}
