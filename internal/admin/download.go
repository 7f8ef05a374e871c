package admin

import (
	"io"
	"log/slog"
	"net/http"
	"time"
)

// stallTimeout is how long a download waits for a client that has stopped reading.
const stallTimeout = 10 * time.Minute

// AllowStall renews the write deadline, which may have passed while a long answer was being made.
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
