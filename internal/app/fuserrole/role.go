// Package fuserrole wires the fuser role into a process, and is the command
// line of the fuser binary.
package fuserrole

import (
	"context"
	"slices"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/fuser"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/unheard"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/voice"
	"github.com/fuseline/fuseline/internal/voice/driver"
	"github.com/fuseline/fuseline/lanes"
)

// Role decides the requests in the lanes of these classes, or of all classes if
// none is given. It also runs the health consumer and the jobs: holds,
// follow-ups, deliveries and calls.
func Role(classes ...lanes.Class) app.Role {
	if len(classes) == 0 {
		classes = []lanes.Class{lanes.P0, lanes.P1, lanes.P2, lanes.P3}
	}
	classes = slices.Compact(slices.Sorted(slices.Values(classes)))
	return app.Role{Wire: func(ctx context.Context, w *app.Wiring) error { return wire(ctx, w, classes) }}
}

func wire(ctx context.Context, w *app.Wiring, classes []lanes.Class) error {
	w.Peers.JoinAsFuser()
	servesP0, servesOthers := slices.Contains(classes, lanes.P0), slices.Max(classes) > lanes.P0

	if err := w.Prepare(ctx, w.Losses.ReadTablesThrough); err != nil {
		return err
	}
	w.Add(app.StageJobs, "read-through", w.Losses.ReadOthersThrough)

	health := breakers.NewConsumer(breakers.Deps{
		ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics,
		Agreed: func() bool { return w.Peers.Agreed(peers.Whole) },
	})
	if err := w.AddPrepared(ctx, app.StageSupport, "health", health); err != nil {
		return err
	}

	bulkheads := bulkhead.NewSet(w.Config, w.Metrics)
	w.Add(app.StageSupport, "bulkheads", bulkheads.Run)

	runner := jobs.NewRunner(w.Jobs, w.ID, w.Log, w.Metrics)
	w.Add(app.StageJobs, "jobs", runner.Run)

	// The reporter stops after the fuser and the jobs, so that it stores their last counts.
	reporter := unheard.NewReporter(unheard.Deps{
		Bus: w.Bus, Config: w.Config, Jobs: w.Jobs, Runner: runner, Log: w.Log, Metrics: w.Metrics,
	})
	w.Add(app.StageSupport, "unheard", reporter.Run)

	runner.HandleRecords()
	w.Erasures.HandleJobs(runner)
	webhooks := wireDelivery(w, runner, servesP0)

	f := fuser.New(fuser.Deps{
		ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics,
		Breakers: w.Breakers, Bulkheads: bulkheads, Verdicts: w.Verdicts, Announcer: newAnnouncer(w, webhooks), Unheard: reporter,
		Peers: w.Peers, Erasures: w.History.Ledger, Spend: w.Spend, Lanes: classes, Alone: w.Embedded,
	})
	if err := w.AddPrepared(ctx, app.StageWork, "fuser", f); err != nil {
		return err
	}
	w.Ready.Check("providers", f.Ready)
	if servesOthers {
		f.HandleJobs(runner)
		w.Add(app.StageJobs, "holds", func(ctx context.Context) error { return f.WakeJobs(ctx, runner) })
	}

	// The driver runs even with no voice routes configured, since a reload may add some.
	calls := driver.New(driver.Deps{
		Config: w.Config, Log: w.Log, Metrics: w.Metrics, Store: w.Jobs, Runner: runner, Breakers: w.Breakers, Webhooks: webhooks,
		Peers: w.Peers, Erasures: w.History.Ledger,
	})
	w.Add(app.StageWork, "calls", calls.Run)
	return nil
}

// wireDelivery adds the delivery engine, and the alerts and revocations that it sends.
func wireDelivery(w *app.Wiring, runner *jobs.Runner, servesP0 bool) *deliver.Engine {
	watchdog := alerts.NewWatchdog(w.Bus, w.Jobs, runner)
	watchdog.Add(alerts.CheckHistory(w.Bus, w.History))
	watchdog.Add(w.Spend.Check)
	watchdog.Add(w.Peers.Check)
	watchdog.Add(alerts.CheckShares(w.Jobs, verdicts.KindHold, "Its new holds become final denials, and its unchecked allows final step-ups"))
	watchdog.Add(alerts.CheckShares(w.Jobs, verdicts.KindFollowUp, "Its unheard providers are reported, and not asked again"))
	watchdog.Add(alerts.CheckShares(w.Jobs, voice.JobKind, "Its new calls are refused"))
	watchdog.Add(w.Losses.Conditions)
	watchdog.Add(alerts.CheckReplicas(w.Bus))
	w.Add(app.StageJobs, "watchdog", watchdog.Run)

	engine := deliver.NewEngine(w.Deliveries, runner, watchdog, w.Metrics, servesP0)
	w.Add(app.StageJobs, "delivery", engine.Run)

	manager := alerts.NewManager(alerts.Deps{
		Bus: w.Bus, Config: w.Config, Jobs: w.Jobs, Runner: runner, Log: w.Log, Notify: engine.Notify, MayLack: engine.MayLackChannels,
	})
	w.Add(app.StageJobs, "alerts", manager.Run)

	if servesP0 {
		w.Revocations.HandleJobs(runner, engine)
		w.Add(app.StageJobs, "signing key", w.Revocations.KeepKeyLoaded)
	}
	return engine
}

func newAnnouncer(w *app.Wiring, webhooks *deliver.Engine) *verdicts.Announcer {
	return &verdicts.Announcer{
		Bus: w.Bus, Jobs: w.Jobs,
		Deliver: func(ctx context.Context, o *verification.Order, r *verification.Revision) error {
			return webhooks.Publish(ctx, deliver.Event{
				Tenant: r.Tenant, ID: r.ID, Type: deliver.TypeVerdict, Decision: r.Decision, Time: r.DecidedAt, Received: o.Received, Data: r.JSON,
			})
		},
		Revoke: w.Revocations.RevokeVerified,
	}
}
