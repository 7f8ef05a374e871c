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

// Census listens for the ingests and fusers of the first release. They announce no
// version, but each of them sends an admission message at least once a second.
type Census struct {
	conn *nats.Conn
	sub  *nats.Subscription
	// heard is in Unix nanoseconds.
	heard atomic.Int64
}

// NewCensus makes a Census, which hears nothing until Prepare.
func NewCensus(conn *nats.Conn) *Census { return &Census{conn: conn} }

// Prepare subscribes. It may be repeated until it succeeds.
func (c *Census) Prepare(context.Context) (err error) {
	c.sub, err = c.conn.Subscribe(subjectAll, func(msg *nats.Msg) {
		if msg.Header.Get(historyHeader) == "" {
			c.heard.Store(time.Now().UnixNano())
		}
	})
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", subjectAll, err)
	}
	return nil
}

// Run stops the listening when ctx ends.
func (c *Census) Run(ctx context.Context) error {
	<-ctx.Done()
	_ = c.sub.Unsubscribe() // fails only when the connection is closed already
	return nil
}

// FirstReleaseHeard is when one of them was last heard, and long ago if none was.
func (c *Census) FirstReleaseHeard() time.Time { return time.Unix(0, c.heard.Load()) }
