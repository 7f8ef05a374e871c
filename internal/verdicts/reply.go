package verdicts

import (
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
)

// Reply tells the ingest that admitted an order of its stored verdict. All but
// the JSON travels in the subject, which is cheaper to read than headers.
type Reply struct {
	Key      string
	BodyHash string
	// ProviderWait is the part of the latency that was the providers'.
	ProviderWait time.Duration
	JSON         []byte
}

// Send publishes the reply. If it is lost, the caller times out and asks again.
func (r Reply) Send(conn *nats.Conn, ingestID string) error {
	wait := strconv.FormatInt(r.ProviderWait.Microseconds(), 10)
	return conn.Publish(bus.ReplySubject(ingestID)+"."+r.Key+"."+r.BodyHash+"."+wait, r.JSON)
}

// HearReplies calls hear with each reply sent to an ingest.
func HearReplies(conn *nats.Conn, ingestID string, hear func(Reply)) (*nats.Subscription, error) {
	prefix := bus.ReplySubject(ingestID) + "."
	return conn.Subscribe(prefix+"*.*.*", func(msg *nats.Msg) {
		key, rest, _ := strings.Cut(strings.TrimPrefix(msg.Subject, prefix), ".")
		bodyHash, wait, _ := strings.Cut(rest, ".")
		micros, _ := strconv.ParseInt(wait, 10, 64) // it only feeds statistics
		hear(Reply{Key: key, BodyHash: bodyHash, ProviderWait: time.Duration(micros) * time.Microsecond, JSON: msg.Data})
	})
}
