package deliver

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
)

// refreshEvery is how often a fuser reads the endpoints' states.
const refreshEvery = time.Second

// How many of one endpoint's jobs a fuser runs at once.
const (
	webhookSeats = 64
	caepSeats    = 64
	alertSeats   = 1
	expirySeats  = 4
)

// Engine makes the deliveries. It runs in fusers.
type Engine struct {
	*Service
	runner    *jobs.Runner
	watchdog  *alerts.Watchdog
	throttles *throttles
	metrics   *metrics

	capacity int // of the store, for each kind
}

// NewEngine adds its handlers to runner, and its check of the endpoints to
// watchdog. Security events are urgent, so only a fuser that serves P0 sends them.
func NewEngine(s *Service, runner *jobs.Runner, watchdog *alerts.Watchdog, registry prometheus.Registerer, servesP0 bool) *Engine {
	e := &Engine{
		Service: s, runner: runner, watchdog: watchdog,
		throttles: newThrottles(runner), metrics: newMetrics(registry), capacity: jobs.MaxPerKind,
	}
	runner.Handle(kindWebhook, jobs.Options{Seats: webhookSeats, Graceful: true}, e.deliver)
	runner.Handle(kindAlert, jobs.Options{Seats: alertSeats, Graceful: true}, e.deliver)
	runner.Handle(kindDeadLetter, jobs.Options{Seats: expirySeats}, expire)
	runner.Handle(kindHandover, jobs.Options{Seats: webhookSeats, Gate: s.peers.Gate, Graceful: true}, e.takeTurn)
	if servesP0 {
		runner.Handle(kindCAEP, jobs.Options{Seats: caepSeats, Graceful: true}, e.deliver)
	}
	watchdog.Add(e.checkEndpoints)

	// This comes before the runner starts, or a failing endpoint would be sent its
	// whole backlog at once.
	e.applyStates()
	return e
}

// Run keeps this fuser in step with the endpoints' states, which any fuser or an
// operator may change, until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	defer e.client.CloseIdleConnections()
	for running := true; running; running = bus.Pause(ctx, refreshEvery) {
		if len(e.endpoints().all) > 0 {
			if err := e.states.refresh(ctx); err != nil {
				e.log.Debug("the endpoints' states may be out of date", "err", err)
			}
		}
		e.applyStates()
	}
	return nil
}

// updateState changes an endpoint's state for the whole fleet. It does not go to NATS
// if edit would change nothing in this process's copy.
func (e *Engine) updateState(ctx context.Context, of *endpoint, edit func(*endpointState)) error {
	seen := e.states.of(of)
	edited := seen
	edit(&edited)
	if edited == seen {
		return nil
	}
	changed, err := e.states.change(ctx, of, edit)
	e.applyStates()
	if changed {
		now := e.states.of(of)
		e.log.Warn("an endpoint's state changed", "endpoint", of.id, "state", now.name(), "error", now.Error,
			"backlog_full", !now.FullSince.IsZero(), "dropping", !now.DroppingSince.IsZero())
		e.watchdog.CheckNow()
	}
	return err
}

// applyStates brings the throttles and metrics into line with the config and the
// endpoints' states.
func (e *Engine) applyStates() {
	dir := e.endpoints()
	for _, id := range e.throttles.apply(dir, e.states) {
		e.metrics.forget(id)
	}
	for _, to := range dir.all {
		e.metrics.show(to.id, e.states.of(to), e.runner.Backlog(to.kind, to.id), e.runner.Backlog(kindDeadLetter, to.id))
	}
}
