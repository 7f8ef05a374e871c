package admission

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/lanes"
)

const (
	// reportGap is the least time between two reports, so a request that has
	// started can still count as waiting for this long.
	reportGap = 3 * time.Millisecond
	// pollEvery is how often seats are counted when nothing starts.
	pollEvery = 20 * time.Millisecond
	// heartbeat is the longest time between two reports.
	heartbeat = 250 * time.Millisecond
	// fuserTimeout is how long an ingest goes by a fuser's last report.
	fuserTimeout = 2 * time.Second

	// maxUnreported keeps a report far below NATS's limit on a message.
	maxUnreported = 1 << 14
)

// Bulkheads is the part of a bulkhead.Set that a Reporter uses.
type Bulkheads interface {
	Tell() (loads []bulkhead.Load, fewest int)
	Hear([]bulkhead.Load)
}

// Reporter tells the ingests which of their requests a fuser has started, and
// what room it has. From the other fusers' reports it counts their calls against
// the quotas.
type Reporter struct {
	id        string
	pubsub    *pubsub
	bulkheads Bulkheads
	cutOff    func() bool
	classes   []lanes.Class
	wake      chan struct{}

	mu         sync.Mutex
	started    map[string][]uint64
	unreported int
}

// NewReporter makes the reporter of the fuser with this id, which serves these
// classes, except while it is cut off.
func NewReporter(id string, conn *nats.Conn, log *slog.Logger, classes []lanes.Class, bulkheads Bulkheads, cutOff func() bool) *Reporter {
	return &Reporter{id: id, pubsub: newPubsub(conn, log), bulkheads: bulkheads, cutOff: cutOff, classes: classes, wake: make(chan struct{}, 1)}
}

// Started notes that each of a request's lookups has started or been skipped.
// It never blocks. Ticket 0, of work that was not admitted by an ingest, is ignored.
func (r *Reporter) Started(ingestID string, ticket uint64) {
	if ticket == 0 {
		return
	}
	r.mu.Lock()
	if r.started == nil {
		r.started = make(map[string][]uint64, 1)
	}
	if r.unreported < maxUnreported {
		r.started[ingestID] = append(r.started[ingestID], ticket)
		r.unreported++
	}
	r.mu.Unlock()
	bus.Notify(r.wake)
}

// Run reports until ctx ends, and then withdraws the fuser's seats.
func (r *Reporter) Run(ctx context.Context) error {
	if err := subscribe(r.pubsub, subjectStarts, r.onStarts); err != nil {
		return err
	}
	defer r.pubsub.unsubscribe()
	defer func() { r.pubsub.publish(subjectStarts, startsMessage{Fuser: r.id, Started: r.takeStarted()}) }()
	poll := time.Tick(pollEvery)
	var last []bulkhead.Load
	var lastSent time.Time
	for {
		report := startsMessage{Fuser: r.id, Classes: r.classes, Started: r.takeStarted()}
		report.Providers, report.Free = r.bulkheads.Tell()
		if r.cutOff() {
			report.Classes = nil
		}
		if len(report.Started) > 0 || slices.ContainsFunc(report.Providers, wasCalled) || !reflect.DeepEqual(report.Providers, last) ||
			time.Since(lastSent) >= heartbeat {
			r.pubsub.publish(subjectStarts, report)
			last, lastSent = report.Providers, time.Now()
			if !bus.Pause(ctx, reportGap) {
				return nil
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.wake:
		case <-poll:
		}
	}
}

func wasCalled(load bulkhead.Load) bool {
	return slices.ContainsFunc(load.Accounts, func(a bulkhead.AccountLoad) bool { return a.Usage.Calls > 0 })
}

func (r *Reporter) onStarts(m *startsMessage) {
	if m.Fuser != r.id {
		r.bulkheads.Hear(m.Providers)
	}
}

func (r *Reporter) takeStarted() map[string][]uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	started := r.started
	r.started, r.unreported = nil, 0
	return started
}
