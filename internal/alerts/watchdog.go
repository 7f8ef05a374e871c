package alerts

import (
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

const (
	// WatchEvery is how often the watchdog runs its checks.
	WatchEvery = 5 * time.Second

	kindWatch = "watch"
	// recreateEvery is how often the watch job is created again, in case NATS lost it.
	recreateEvery = time.Minute
	// maxAuditLag is how long a record may wait for the auditor.
	maxAuditLag = time.Minute
)

// Check lists the conditions that are firing now.
type Check func(context.Context) ([]records.Condition, error)

// Watchdog raises the conditions that are found by polling. It always checks the
// auditor, because an auditor that is down cannot say so itself.
//
// Every fuser has one, and they share one job, whose state is the conditions that
// were firing at its last run. So any fuser can end what another one started.
type Watchdog struct {
	bus    *bus.Bus
	store  *jobs.Store
	runner *jobs.Runner
	checks []Check

	maxAuditLag time.Duration
}

// watchState is the state of the watch job.
type watchState struct {
	Firing condition.Set `json:"firing,omitempty"`
}

// NewWatchdog adds its handler to runner.
func NewWatchdog(b *bus.Bus, store *jobs.Store, runner *jobs.Runner) *Watchdog {
	w := &Watchdog{bus: b, store: store, runner: runner, maxAuditLag: maxAuditLag}
	w.Add(w.checkAuditor)
	runner.Handle(kindWatch, jobs.Options{}, w.runChecks)
	return w
}

// Add adds a check, before the runner starts. Every fuser must add the same ones,
// because a condition that no check lists is taken to have ended.
func (w *Watchdog) Add(check Check) { w.checks = append(w.checks, check) }

// CheckNow has the checks run without waiting for their next turn.
func (w *Watchdog) CheckNow() { w.runner.Hurry(kindWatch, "") }

// Run makes sure that the watch job exists, until ctx ends.
func (w *Watchdog) Run(ctx context.Context) error {
	for {
		pause, lost := recreateEvery, w.store.Lost(kindWatch)
		if err := w.store.Create(ctx, jobs.Job{Kind: kindWatch, State: []byte("{}")}); err != nil && !errors.Is(err, jobs.ErrExists) {
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return nil
		case <-lost:
		case <-time.After(pause):
		}
	}
}

// runChecks is the handler of the watch job. It raises each change before the new
// state is saved, so a crash can repeat a change but cannot lose one.
func (w *Watchdog) runChecks(ctx context.Context, j *jobs.Job) (done bool, err error) {
	last, err := jobs.StateOf[watchState](j)
	if err != nil {
		return false, err
	}
	firing := condition.Set{}
	for _, check := range w.checks {
		found, err := check(ctx)
		if err != nil {
			return false, err
		}
		for _, c := range found {
			firing.Add(c)
		}
	}
	for _, c := range last.Firing.ChangesTo(firing) {
		if !c.Firing {
			c.Since = time.Now().UTC()
		}
		if err := w.bus.Raise(ctx, c); err != nil {
			return false, err
		}
	}
	j.Due = time.Now().Add(WatchEvery)
	j.State, err = wire.Marshal(watchState{firing})
	return false, err
}

// checkAuditor looks at the age of the oldest record that is not in the audit log.
func (w *Watchdog) checkAuditor(ctx context.Context) ([]records.Condition, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	backlog, err := w.bus.AuditBacklog(ctx)
	if err != nil || backlog.Oldest.IsZero() || time.Since(backlog.Oldest) < w.maxAuditLag {
		return nil, err
	}
	return []records.Condition{{
		Key: "auditor_behind", Firing: true, Since: backlog.Oldest.UTC(), Summary: "The auditor is behind, or not running",
		Meanwhile: "Verdicts are not affected. Records wait on NATS, and audit exports lack them",
	}}, nil
}
