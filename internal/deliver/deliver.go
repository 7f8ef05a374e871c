// Package deliver sends what was decided to those who asked to hear of it:
// webhooks to tenants, revocations to their CAEP receivers, alerts to operators.
//
// One engine carries all three. A delivery is a job in its endpoint's queue, so
// it is made at least once, through any crash, and one endpoint never waits for
// another. What cannot be delivered becomes a dead letter. The senders know only
// their wire format.
//
// Everything here is safe for concurrent use.
package deliver

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/revocation"
)

// The kinds of job. The first three are also the kinds of endpoint.
const (
	kindWebhook    = "webhook"
	kindCAEP       = "caep"
	kindAlert      = "alert"
	kindDeadLetter = "dead-letter"
)

// Seats for each endpoint, in each fuser.
const (
	webhookSeats = 64
	caepSeats    = 64
	alertSeats   = 1
	expirySeats  = 4
)

// refreshEvery is how often a fuser reads the endpoints' states.
const refreshEvery = time.Second

// Deps is what a Service uses.
type Deps struct {
	Bus         *bus.Bus
	Config      *config.Live
	Jobs        *jobs.Store
	Log         *slog.Logger
	Transmitter *revocation.Transmitter
}

// Service is the part that every role has. It knows the endpoints and their
// states and serves the operator's routes, but works on no queue.
type Service struct {
	config      *config.Live
	store       *jobs.Store
	log         *slog.Logger
	transmitter *revocation.Transmitter
	client      *http.Client
	standings   *standings
	directory   atomic.Pointer[directory]
}

// NewService does no I/O.
func NewService(d Deps) *Service {
	return &Service{
		config: d.Config, store: d.Jobs, log: d.Log, transmitter: d.Transmitter,
		client: newClient(), standings: &standings{bus: d.Bus},
	}
}

// Prepare reads the endpoints' states. It must succeed before NewEngine is called.
func (s *Service) Prepare(ctx context.Context) error { return s.standings.refresh(ctx) }

// Engine makes the deliveries. It runs in fusers.
type Engine struct {
	*Service
	runner   *jobs.Runner
	watchdog *alerts.Watchdog
	gates    *gates
	metrics  *metrics

	capacity int // of the store, for each kind
}

// NewEngine adds its handlers to runner, and its check of the endpoints to
// watchdog. Security events are urgent, so only a fuser that serves P0 sends them.
func NewEngine(s *Service, runner *jobs.Runner, watchdog *alerts.Watchdog, registry prometheus.Registerer, servesP0 bool) *Engine {
	e := &Engine{
		Service: s, runner: runner, watchdog: watchdog,
		gates: newGates(runner), metrics: newMetrics(registry), capacity: jobs.MaxPerKind,
	}
	runner.Handle(kindWebhook, jobs.Options{Seats: webhookSeats, Graceful: true}, e.deliver)
	runner.Handle(kindAlert, jobs.Options{Seats: alertSeats, Graceful: true}, e.deliver)
	runner.Handle(kindDeadLetter, jobs.Options{Seats: expirySeats}, expire)
	if servesP0 {
		runner.Handle(kindCAEP, jobs.Options{Seats: caepSeats, Graceful: true}, e.deliver)
	}
	watchdog.Add(e.checkEndpoints)

	// This comes before the runner starts, or a failing endpoint would be sent its
	// whole backlog at once.
	e.steer()
	return e
}

// Run keeps this fuser in step with the endpoints' states, which any fuser or an
// operator may change, until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	defer e.client.CloseIdleConnections()
	for running := true; running; running = bus.Pause(ctx, refreshEvery) {
		if len(e.endpoints().all) > 0 {
			if err := e.standings.refresh(ctx); err != nil {
				e.log.Debug("the endpoints' states may be out of date", "err", err)
			}
		}
		e.steer()
	}
	return nil
}
