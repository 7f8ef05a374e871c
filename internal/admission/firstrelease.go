package admission

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// historyHeader is on the messages of every ingest and fuser that asks the archivists.
const historyHeader = "Fl-History"

// FirstReleaseWatch listens for the ingests and fusers of the first release. They announce no
// version, but each of them sends an admission message at least once a second.
type FirstReleaseWatch struct {
	conn *nats.Conn
	sub  *nats.Subscription
	// heard is in Unix nanoseconds.
	heard atomic.Int64
}

// NewFirstReleaseWatch makes a watch, which hears nothing until Prepare.
func NewFirstReleaseWatch(conn *nats.Conn) *FirstReleaseWatch { return &FirstReleaseWatch{conn: conn} }

// Prepare subscribes. It may be repeated until it succeeds.
func (w *FirstReleaseWatch) Prepare(context.Context) (err error) {
	w.sub, err = w.conn.Subscribe(subjectAll, func(msg *nats.Msg) {
		if msg.Header.Get(historyHeader) == "" {
			w.heard.Store(time.Now().UnixNano())
		}
	})
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", subjectAll, err)
	}
	return nil
}

// Run stops the listening when ctx ends.
func (w *FirstReleaseWatch) Run(ctx context.Context) error {
	<-ctx.Done()
	_ = w.sub.Unsubscribe() // fails only when the connection is closed already
	return nil
}

// LastHeard is when one of them was last heard, and long ago if none was.
func (w *FirstReleaseWatch) LastHeard() time.Time { return time.Unix(0, w.heard.Load()) }
