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
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/node"
)

// The kinds of job. The first three are also the kinds of endpoint.
const (
	kindWebhook    = "webhook"
	kindCAEP       = "caep"
	kindAlert      = "alert"
	kindDeadLetter = "dead-letter"
	kindRevocation = "revocation"
	kindWatch      = "watch"
)

// Seats for each endpoint, in each fuser.
const (
	webhookSeats    = 64
	caepSeats       = 64
	alertSeats      = 1
	revocationSeats = 64
	expirySeats     = 4
)

// Desk is what any role can do without making deliveries itself: accept a
// revocation, publish the signing keys, and serve the operator.
type Desk struct {
	env       *node.Env
	store     *jobs.Store
	client    *http.Client
	keys      *keys
	standings *standings
	directory atomic.Pointer[directory]
	publicURL string
}

// NewDesk makes one. publicURL is the public listener's own URL, or empty in a
// process that has none.
func NewDesk(env *node.Env, store *jobs.Store, publicURL string) *Desk {
	return &Desk{
		env: env, store: store, client: newClient(), publicURL: publicURL,
		keys: &keys{env: env}, standings: &standings{bus: env.Bus},
	}
}

// Prepare does what the first event should not wait for. Call it before any
// other method.
func (d *Desk) Prepare(ctx context.Context) error {
	if err := d.store.Prepare(ctx, kindRevocation); err != nil {
		return err
	}
	return d.standings.refresh(ctx)
}

// Engine makes the deliveries. It runs in fusers.
type Engine struct {
	*Desk
	runner  *jobs.Runner
	gates   *gates
	metrics *metrics
	alerts  *alerts.Manager

	maxAuditLag time.Duration
	capacity    int // of the store, for each kind
}

// NewEngine adds its handlers to runner. Only an engine with urgent set, that of
// a fuser that serves P0, takes on revocations and their CAEP events.
func NewEngine(desk *Desk, runner *jobs.Runner, urgent bool) *Engine {
	e := &Engine{
		Desk: desk, runner: runner, gates: newGates(runner), metrics: newMetrics(desk.env.Metrics),
		maxAuditLag: maxAuditLag, capacity: jobs.MaxPerKind,
	}
	runner.Handle(kindWebhook, jobs.Options{Seats: webhookSeats, Graceful: true}, e.deliver)
	runner.Handle(kindAlert, jobs.Options{Seats: alertSeats, Graceful: true}, e.deliver)
	runner.Handle(kindDeadLetter, jobs.Options{Seats: expirySeats}, expire)
	runner.Handle(kindWatch, jobs.Options{}, e.watch)
	if urgent {
		runner.Handle(kindCAEP, jobs.Options{Seats: caepSeats, Graceful: true}, e.deliver)
		runner.Handle(kindRevocation, jobs.Options{Seats: revocationSeats, Graceful: true}, e.announce)
	}
	e.alerts = alerts.NewManager(desk.env, desk.store, runner, e.notify)

	// Before the runner starts, or a failing endpoint would get its whole backlog.
	e.steer()
	return e
}

// Run follows the endpoints' standing and the alerts' sources until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	defer e.client.CloseIdleConnections()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.alerts.Run(ctx) })
	group.Go(func() error { e.supervise(ctx); return nil })
	return group.Wait()
}
