package admission

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/lanes"
)

const (
	subjectAll       = "fl.admission.*"
	subjectStarts    = "fl.admission.starts"
	subjectSpending  = "fl.admission.spending"
	subjectSummaries = "fl.admission.summaries"

	// A subscriber that falls this far behind loses messages, not memory.
	maxPending, maxPendingBytes = 4096, 16 << 20
)

var messageFormat = bus.Format{Name: "admission message", Newest: 1}

// startsMessage is a fuser's report to every ingest, and to the other fusers.
type startsMessage struct {
	Fuser   string        `json:"fuser"`
	Classes []lanes.Class `json:"classes"` // none: the fuser is stopping, or cut off
	// Free is the free seats of the fullest provider, for ingests of the first release.
	Free      int             `json:"free"`
	Providers []bulkhead.Load `json:"providers,omitempty"`
	// Started holds tickets, by the ingest that issued them.
	Started map[string][]uint64 `json:"started,omitempty"`
}

func (m *startsMessage) provider(name string) *bulkhead.Load {
	for i := range m.Providers {
		if m.Providers[i].Provider == name {
			return &m.Providers[i]
		}
	}
	return nil
}

// spendingMessage is what one ingest took from the fleet's buckets.
type spendingMessage struct {
	Ingest string           `json:"ingest"`
	Sent   time.Time        `json:"sent"`
	Spent  []lanes.Spending `json:"spent"`
}

// summaryMessage is what happened at one ingest since its last summary.
type summaryMessage struct {
	Ingest  string  `json:"ingest"`
	Waiting int     `json:"waiting"`
	Ceiling int     `json:"ceiling"`
	Tally   tally   `json:"tally"`
	Quotas  []Quota `json:"quotas,omitempty"`
}

// pubsub sends to and hears from the other processes of the fleet.
type pubsub struct {
	conn *nats.Conn
	log  *slog.Logger
	subs map[string]*nats.Subscription // by subject
}

func newPubsub(conn *nats.Conn, log *slog.Logger) *pubsub {
	return &pubsub{conn: conn, log: log, subs: make(map[string]*nats.Subscription)}
}

// publish sends a message that it is safe to lose, as it is while NATS is away.
func (p *pubsub) publish(subject string, message any) {
	msg, err := messageFormat.Encode(subject, message)
	if err == nil {
		msg.Header[historyHeader] = []string{"1"}
		err = p.conn.PublishMsg(msg)
	}
	if err != nil {
		p.log.Debug("an admission message was not sent", "subject", subject, "err", err)
	}
}

// subscribe hands each message to handle, one at a time. The subscription
// survives reconnections, and a second one to the same subject does nothing.
func subscribe[T any](p *pubsub, subject string, handle func(*T)) error {
	if p.subs[subject] != nil {
		return nil
	}
	sub, err := p.conn.Subscribe(subject, func(msg *nats.Msg) {
		var message T
		if err := messageFormat.Decode(msg.Header, msg.Data, &message); err != nil {
			p.log.Debug("an admission message was not understood", "subject", subject, "err", err)
			return
		}
		handle(&message)
	})
	if err == nil {
		err = sub.SetPendingLimits(maxPending, maxPendingBytes)
	}
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	p.subs[subject] = sub
	return nil
}

func (p *pubsub) unsubscribe() {
	for _, sub := range p.subs {
		_ = sub.Unsubscribe() // fails only when the connection is closed already
	}
}
