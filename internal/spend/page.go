package spend

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/money"
)

const (
	stream = "USAGE"
	// kept is how long a page stays: a year's bills, and time to settle the last.
	kept = 400 * day
	// maxLines keeps a page, which is written whole for one new lookup, to about 12 KB.
	maxLines = 128

	subjectPrefix = "fl.usage."
)

var pageFormat = bus.Format{Name: "usage", Newest: 1}

func streamConfig() jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: stream, Subjects: []string{subjectPrefix + ">"}, MaxMsgsPerSubject: 1, MaxAge: kept}
}

// Item says whose lookups are counted together.
type Item struct {
	Provider string `json:"provider,omitempty"`
	Country  string `json:"country,omitempty"`
	Tenant   string `json:"tenant,omitempty"`
	Feature  string `json:"feature,omitempty"`
}

// Total is a number of billed lookups, and what they cost.
type Total struct {
	Calls int64        `json:"calls"`
	Cost  money.Amount `json:"cost"`
}

func (t *Total) add(more Total) { t.Calls, t.Cost = t.Calls+more.Calls, t.Cost.Plus(more.Cost) }

type line struct {
	Item
	Total
}

// page is part of what one process was billed for on one day.
type page struct {
	Lines []line `json:"lines"`

	subject string
	day     time.Time
	// charges tells whether it has changed since it was copied.
	charges int64
}

func dayPrefix(start time.Time) string { return subjectPrefix + start.Format(time.DateOnly) + "." }

func newPage(start time.Time, process string, number int) *page {
	return &page{subject: fmt.Sprintf("%s%s.%d", dayPrefix(start), process, number), day: start}
}

func (p *page) write(ctx context.Context, b *bus.Bus) error {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	msg, err := pageFormat.Encode(p.subject, p)
	if err == nil {
		_, err = b.Append(ctx, msg)
	}
	return err
}

func decodePage(m bus.Message) (*page, error) {
	p := &page{subject: m.Subject}
	return p, pageFormat.Decode(m.Header, m.Data, p)
}

// readDay hands over a day's pages after a sequence, and gives the sequence of the last.
// A page that is written again meanwhile comes again.
func readDay(ctx context.Context, b *bus.Bus, start time.Time, after uint64, handle func(bus.Message) error) (uint64, error) {
	for {
		m, err := b.Next(ctx, stream, dayPrefix(start)+">", after)
		if errors.Is(err, bus.ErrNotFound) {
			return after, nil
		}
		if err == nil {
			err = handle(m)
		}
		if err != nil {
			return after, err
		}
		after = m.Seq
	}
}
