// Package fuser takes orders from the lanes, asks the providers, and stores
// the verdicts.
//
// What to do is decided by package verification, for orders, holds and follow-ups
// alike. An order is acked, or a job rewritten, only once its run has ended. So a
// crash anywhere leaves it to be run again, and that run finds what was stored.
package fuser

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/internal/tune"
	"github.com/fuseline/fuseline/internal/unheard"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
)

// Deps are what a fuser works with. The caller runs those that need running.
type Deps struct {
	// ID is the process's.
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer

	Peers     *peers.View
	Breakers  *breakers.View
	Bulkheads *bulkhead.Set
	Verdicts  *verdicts.Store
	Erasures  *history.Ledger
	Spend     *spend.Ledger
	Unheard   *unheard.Reporter
	Announcer *verdicts.Announcer
	// Lanes are the classes that it serves.
	Lanes []lanes.Class
	// Alone is set when no other fuser can take over, so that stopping first
	// empties the lanes.
	Alone bool
}

// Fuser is one process's fuser.
type Fuser struct {
	Deps
	metrics      *metrics
	reporter     *admission.Reporter
	adapters     *adapters
	workers      tune.Workers
	cache        *cache
	flights      flights
	connectivity *connectivity
	intake       *intake
	orders       verdicts.OrderDecoder
	rules        ruleSource
	revocations  *nats.Subscription

	stallWarnings rate.Sometimes

	// active counts the verifications that wait for providers.
	active atomic.Int64
	// refreshing is a semaphore. Once a recheck's missing provider has answered, it asks the
	// others again, and each of those calls holds a place here while it waits for a seat. New
	// rechecks wait for room, or they would start faster than those providers can follow.
	refreshing chan struct{}
}

// stopTimeout is how long a stopping fuser works on. What is left then stays in its lane.
// While no verdict can be stored, it gives up after stopTimeoutUnstored.
const (
	stopTimeout         = 20 * time.Second
	stopTimeoutUnstored = 2 * time.Second
)

// New makes a fuser, whose Prepare must succeed before Run.
func New(deps Deps) *Fuser {
	f := &Fuser{
		Deps: deps, metrics: newMetrics(deps.Metrics), cache: newCache(deps.Config, deps.Erasures),
		refreshing: make(chan struct{}, maxJobsUnseated), stallWarnings: rate.Sometimes{Interval: 10 * time.Second},
	}
	f.adapters = newAdapters(deps.Config, f.metrics)
	f.connectivity = newConnectivity(deps, func(lookups []breakers.Attempt) { f.Breakers.Report(int(f.active.Load()), lookups...) })
	f.intake = newIntake(f)
	f.reporter = admission.NewReporter(deps.ID, deps.Bus.Conn, deps.Log, deps.Lanes, deps.Bulkheads, f.connectivity.cutOff.Load)
	return f
}

// Prepare makes the lanes' consumers and subscribes to revocations. It may be
// repeated until it succeeds.
func (f *Fuser) Prepare(ctx context.Context) (err error) {
	if err := f.intake.prepare(ctx); err != nil {
		return err
	}
	f.revocations, err = f.Bus.Conn.Subscribe(bus.SubjectForget, func(msg *nats.Msg) { f.cache.revoke(string(msg.Data)) })
	if err != nil {
		return fmt.Errorf("subscribe to revocations: %w", err)
	}
	return nil
}

// Ready fails while this fuser alone can reach no provider.
func (f *Fuser) Ready() error { return f.connectivity.check() }

// Run works until ctx ends, and then finishes what it has taken.
func (f *Fuser) Run(ctx context.Context) error {
	working, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		defer stop()
		f.awaitStopTimeout(working)
	})()

	var helpers sync.WaitGroup
	var reporterErr error
	helpers.Go(func() { reporterErr = f.reporter.Run(working) })
	helpers.Go(func() { f.connectivity.run(working) })
	helpers.Go(func() { f.revokeAfterOutages(working) })

	f.intake.run(ctx, working)
	stop()
	helpers.Wait()
	_ = f.revocations.Unsubscribe() // it only fails when the connection is gone
	f.workers.Close()
	f.adapters.close()
	f.cache.close()
	return reporterErr
}

func (f *Fuser) awaitStopTimeout(working context.Context) {
	began := time.Now()
	for stored := began; time.Since(began) < stopTimeout && time.Since(stored) < stopTimeoutUnstored && bus.Pause(working, 100*time.Millisecond); {
		if f.canStore() {
			stored = time.Now()
		}
	}
}

// canStore is false while a provider would be paid for a verdict that cannot be stored.
func (f *Fuser) canStore() bool { return !f.Bus.Failing(bus.StreamVerdicts) && !f.Bus.Away() }

// writer gives a run its store. That tries a step for as long as it fails, so somebody must be told.
func (f *Fuser) writer(o *verification.Order) *verdicts.Writer {
	w := f.Verdicts.Writer(o)
	w.Stalled = func(err error) {
		f.stallWarnings.Do(func() {
			f.Log.Warn("a verification cannot be stored or announced, and is still being tried", "tenant", o.Tenant, "err", err)
		})
	}
	return w
}

// revokeAfterOutages treats every cached number as revoked, since a revocation may have been missed.
func (f *Fuser) revokeAfterOutages(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-f.Bus.Reconnected():
			f.cache.revokeAll()
		}
	}
}
