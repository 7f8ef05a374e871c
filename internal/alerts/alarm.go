package alerts

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	alarmEvery = time.Second
	// subjectAlarm carries the key of an alarm that some process has raised for the fleet.
	subjectAlarm = "fl.alarm"
	// alarmHeardFor is how long that keeps the others from raising it.
	alarmHeardFor = 3 * alarmEvery
)

// Fault is something wrong that a process can see by itself.
type Fault struct {
	// Condition has the Key, Severity, Summary and Meanwhile of its alert.
	records.Condition
	// Check gives an error while the fault is present. The error becomes a line of
	// the alert. Check must not block.
	Check func() error
	// For is how long it must last before it is alerted.
	For time.Duration
	// Shared says that every process sees the same fault, so that one alert is enough.
	Shared bool
}

// Alarm alerts of faults without storing anything, so it works when NATS does not.
// Every process has one. Its incidents are lost when the process ends, so a
// condition that can be stored belongs with bus.Raise or the Watchdog.
type Alarm struct {
	id   string
	bus  *bus.Bus
	log  *slog.Logger
	send func(Notice)

	mu     sync.Mutex
	faults []*watchedFault
	heard  map[string]time.Time
}

type watchedFault struct {
	Fault
	tracker condition.Tracker
	// sent is the notice that began its incident, while there is one.
	sent *Notice
}

// NewAlarm makes the alarm of the process with this id. send must not block.
func NewAlarm(id string, b *bus.Bus, log *slog.Logger, send func(Notice)) *Alarm {
	return &Alarm{id: id, bus: b, log: log, send: send, heard: map[string]time.Time{}}
}

// Watch adds a fault. It may be called while the alarm runs.
func (a *Alarm) Watch(f Fault) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults = append(a.faults, &watchedFault{Fault: f})
}

// Run looks for the faults until ctx ends.
func (a *Alarm) Run(ctx context.Context) error {
	sub, err := a.bus.Conn.Subscribe(subjectAlarm, func(m *nats.Msg) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.heard[string(m.Data)] = time.Now()
	})
	if err != nil {
		return fmt.Errorf("subscribe to alarms: %w", err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // it fails only when the connection is gone
	var recording sync.WaitGroup
	defer recording.Wait()
	// Processes that started together must not look at the same moment, or each would be first.
	for pause := rand.N(alarmEvery); bus.Pause(ctx, pause); pause = alarmEvery {
		notices, shared := a.look(time.Now())
		for _, key := range shared {
			_ = a.bus.Conn.Publish(subjectAlarm, []byte(key)) // without NATS each process speaks for itself
		}
		for _, n := range notices {
			a.log.Warn("alert", "status", n.Status, "key", n.Key, "summary", n.Summary, "details", n.Details)
			a.send(n)
			if n.Status == StatusResolved {
				recording.Go(func() { a.record(ctx, n) })
			}
		}
	}
	return nil
}

// look gives the notices that are due, and the keys of the shared incidents that this process has open.
func (a *Alarm) look(now time.Time) (notices []Notice, shared []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, f := range a.faults {
		err, wait := f.Check(), f.For
		if f.tracker.Firing {
			wait = minQuiet
		}
		at, _ := f.tracker.Observe(now, err != nil, wait)
		switch {
		case f.tracker.Firing && f.sent == nil && err != nil && now.Sub(a.heard[f.Key]) > alarmHeardFor:
			incident := "fuseline-" + bus.Hash(f.Key, a.id, now.UTC().Format(time.RFC3339Nano))
			f.sent = &Notice{
				ID: "msg_" + bus.Hash(incident, StatusFiring), Incident: incident, Key: f.Key, Status: StatusFiring,
				Severity: f.Severity, Summary: f.Summary, Meanwhile: f.Meanwhile, Details: []string{a.id + ": " + err.Error()},
				Since: f.tracker.Since.UTC(), At: now.UTC(),
			}
			notices = append(notices, *f.sent)
		case !f.tracker.Firing && f.sent != nil:
			n := *f.sent
			n.ID, n.Status, n.Meanwhile = "msg_"+bus.Hash(n.Incident, StatusResolved), StatusResolved, ""
			n.EndedAt, n.At = at.UTC(), now.UTC()
			notices, f.sent = append(notices, n), nil
		}
		if f.sent != nil && f.Shared {
			shared = append(shared, f.Key)
		}
	}
	return notices, shared
}

// record puts an incident that has ended in the audit log, which could not be told of
// it at the time. Raising it would alert of it again.
func (a *Alarm) record(ctx context.Context, n Notice) {
	c := records.Condition{Key: n.Key, Severity: n.Severity, Summary: n.Summary, Details: n.Details}
	for i, at := range []time.Time{n.Since, n.EndedAt} {
		c.Firing, c.Since = i == 0, at
		if err := a.bus.Record(ctx, "", records.TypeCondition, at, c); err != nil {
			a.log.Warn("an alert is not in the audit log", "key", n.Key, "err", err)
			return
		}
	}
}
