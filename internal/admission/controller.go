package admission

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

const (
	// spendingGap is the least time between two messages about buckets.
	spendingGap = 20 * time.Millisecond
	// spendingBatch keeps such a message below NATS's limit.
	spendingBatch = 1000
	summaryEvery  = time.Second
)

// Request is what admission needs to know about a request.
type Request struct {
	Tenant  *config.Tenant
	Key     *config.Key
	Class   lanes.Class
	Address netip.Addr // the zero Addr when none is known
	// Feature and Country say which providers it will ask. Country gives "" for a
	// number that cannot be read.
	Feature string
	Country func() string
	// BucketsOnly marks work that takes no lane, such as phone calls and revocations.
	BucketsOnly bool
	// Awaited says that the caller waits for the verdict, so that Finish,
	// Leave or Abandon will follow.
	Awaited bool
	// Queued is how long the request waited in the ingest before Admit.
	Queued time.Duration
}

// Deps are what a Controller uses.
type Deps struct {
	// ID names this process in messages and audit records.
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Fleet is prepared and run by the caller.
	Fleet    *Fleet
	Breakers Breakers
	Budgets  Budgets
}

// Controller admits or refuses one ingest's requests, from what it
// knows locally, so a decision never waits for the network.
type Controller struct {
	id       string
	bus      *bus.Bus
	config   *config.Live
	pubsub   *pubsub
	metrics  *metrics
	fleet    *Fleet
	recorder *recorder
	spent    chan struct{} // signals that there is spending to share

	resourceTable atomic.Pointer[resourceTable]
	breakers      Breakers
	budgets       Budgets
	restricted    atomic.Bool // as the breakers were at the latest report

	mu      sync.Mutex
	applied *config.Config
	buckets lanes.Buckets
	gate    *lanes.Gate
	fusers  fusers
	sharing int // the ingests that the fusers' seats are split between
	tally   tally
	// interruptions is the bus's count, as the gate was last told of it.
	interruptions uint64
}

// NewController makes one that can admit at once.
func NewController(deps Deps) *Controller {
	now, cfg := time.Now(), deps.Config.Get()
	c := &Controller{
		id:       deps.ID,
		bus:      deps.Bus,
		config:   deps.Config,
		pubsub:   newPubsub(deps.Bus.Conn, deps.Log),
		fleet:    deps.Fleet,
		recorder: newRecorder(deps.ID, deps.Bus, deps.Log),
		spent:    make(chan struct{}, 1),
		applied:  cfg,
		gate:     lanes.NewGate(now, cfg.Admission.SLO, cfg.Admission.Weights),
		fusers:   make(fusers),
		sharing:  1,
		breakers: withBudgets(deps.Breakers, deps.Budgets),
		budgets:  deps.Budgets,
	}
	c.updateRooms(now)
	c.metrics = newMetrics(deps.Metrics, c)
	return c
}

// Prepare subscribes to the fusers' reports and the other ingests' spending.
// It may be repeated until Run.
func (c *Controller) Prepare(context.Context) error {
	if err := subscribe(c.pubsub, subjectStarts, c.onStarts); err != nil {
		return err
	}
	return subscribe(c.pubsub, subjectSpending, c.onSpending)
}

// Admit lets a request in, or returns its 429, or its 503 if requests wait because of
// an outage. A refused request costs its sender no tokens. The ticket travels to the
// fuser, which reports it as started. It is 0 for a request that is BucketsOnly.
func (c *Controller) Admit(r Request) (lanes.Ticket, *streams.Problem) {
	var buffer [3]limit // on the stack, so that a flood of refusals allocates less
	limits := appendLimits(buffer[:0], r)
	ticket, refusedBy, retryAfter := c.decide(r, limits, c.resources(r))
	if refusedBy == stalled {
		return 0, wire.Unavailable("requests are held up by an outage of the store or the fusers")
	}
	if retryAfter > 0 {
		c.metrics.shed[r.Class][refusedBy].Inc()
		return 0, refusedBy.problem(retryAfter)
	}
	c.metrics.admitted[r.Class].Inc()
	if len(limits) > 0 {
		bus.Notify(c.spent)
	}
	return ticket, nil
}

func (c *Controller) resources(r Request) []string {
	if r.BucketsOnly {
		return nil
	}
	table := c.resourceTable.Load()
	if cfg := c.config.Get(); table == nil || table.config != cfg {
		table = newResourceTable(cfg)
		c.resourceTable.Store(table)
	}
	if c.restricted.Load() {
		return table.resources(r, c.breakers)
	}
	return table.resources(r, nil)
}

// stalled is what decide gives in place of a layer, when no limit is to blame.
const stalled = layers

// decide returns a retryAfter above zero if a limit refuses the request.
func (c *Controller) decide(r Request, limits []limit, resources []string) (ticket lanes.Ticket, refusedBy layer, retryAfter time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	// Name the limit with the longest wait: coming back sooner is no use.
	refusedBy, retryAfter = layerBudget, c.budgetWait(now, r)
	for _, l := range limits {
		if wait := c.buckets.Wait(now, l.bucket); wait > retryAfter {
			refusedBy, retryAfter = l.layer, wait
		}
	}
	if retryAfter > 0 {
		c.tally.Limited[r.Class]++
		return 0, refusedBy, retryAfter
	}
	if !r.BucketsOnly {
		c.applyConfig(now)
		c.noteOutages(now)
		var why lanes.Refusal
		asked := lanes.Request{Class: r.Class, Tenant: r.Tenant.Name, Awaited: r.Awaited, Queued: r.Queued}
		if ticket, why = c.gate.AdmitTo(now, asked, resources); why != lanes.NotRefused {
			if c.gate.Stalled(now) {
				c.tally.stalled++
				return 0, stalled, 0
			}
			c.tally.shed(now, r.Class)
			if why == lanes.AtCeiling {
				return 0, layerCeiling, backOff(r.Class)
			}
			return 0, layerShare, backOff(r.Class)
		}
	}
	for _, l := range limits {
		c.buckets.Take(now, l.bucket)
	}
	c.tally.Admitted[r.Class]++
	return ticket, 0, 0
}

// Leave says that an admitted request is not waiting for a fuser: it was
// refused later, was a repeat, or has its answer. It may be repeated.
func (c *Controller) Leave(ticket lanes.Ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate.Leave(time.Now(), ticket)
}

// Abandon says that nobody awaits the request any more, though it may still
// be in its lane. It may be repeated, and may follow Finish or Leave.
func (c *Controller) Abandon(ticket lanes.Ticket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.gate.Abandon(time.Now(), ticket)
}

// Finish says that a waiting caller was answered or timed out, after latency,
// of which providerWait was spent on lookups. It does not imply
// Leave, since a request that timed out may still be in its lane.
func (c *Controller) Finish(ticket lanes.Ticket, latency, providerWait time.Duration) {
	providerWait = min(max(0, providerWait), latency)
	c.mu.Lock()
	inside := c.gate.Finish(time.Now(), ticket, latency, providerWait)
	c.tally.finished(latency, latency-providerWait, inside)
	c.mu.Unlock()
	c.metrics.finished(latency-providerWait, inside)
}

// Run keeps the controller in step with the fleet until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	defer c.pubsub.unsubscribe()
	var parts sync.WaitGroup
	parts.Go(func() { c.shareSpending(ctx) })
	parts.Go(func() { c.recorder.run(ctx) })
	bus.Every(ctx, summaryEvery, nil, c.summarise)
	c.summarise()
	parts.Wait()
	c.recorder.close(ctx)
	return nil
}

func (c *Controller) shareSpending(ctx context.Context) {
	for running := true; running; running = bus.Pause(ctx, spendingGap) {
		select {
		case <-ctx.Done():
		case <-c.spent:
		}
		c.mu.Lock()
		spent := c.buckets.Tell()
		c.mu.Unlock()
		for batch := range slices.Chunk(spent, spendingBatch) {
			c.pubsub.publish(subjectSpending, spendingMessage{Ingest: c.id, Sent: time.Now(), Spent: batch})
		}
	}
}

func (c *Controller) onSpending(m *spendingMessage) {
	if m.Ingest == c.id {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.buckets.Hear(time.Now(), m.Sent, m.Spent)
}

func (c *Controller) onStarts(m *startsMessage) {
	c.restricted.Store(c.breakers.Restricted())
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.fusers.hear(now, m)
	c.updateRooms(now)
	for _, ticket := range m.Started[c.id] {
		c.gate.Started(now, lanes.Ticket(ticket))
	}
}

// noteOutages keeps the gate from taking a wait for broken storage as overload.
func (c *Controller) noteOutages(now time.Time) {
	if count := c.bus.Interruptions(); count != c.interruptions {
		c.interruptions = count
		c.gate.NoteOutage(now)
	}
}

func (c *Controller) updateRooms(now time.Time) { c.fusers.setRooms(c.gate, now, c.applied, c.sharing) }

func (c *Controller) applyConfig(now time.Time) {
	if cfg := c.config.Get(); cfg != c.applied {
		c.applied = cfg
		c.gate.Configure(cfg.Admission.SLO, cfg.Admission.Weights)
		c.updateRooms(now)
	}
}

func (c *Controller) summarise() {
	others := c.fleet.otherBusyIngests(c.id)
	c.mu.Lock()
	now := time.Now()
	c.sharing = 1 + others
	c.noteOutages(now)
	c.applyConfig(now)
	c.updateRooms(now)
	summary := summaryMessage{Ingest: c.id, Tally: c.tally, Quotas: c.fusers.quotas(c.applied)}
	summary.Waiting, summary.Ceiling = c.gate.Load(now)
	c.tally = tally{}
	c.mu.Unlock()

	c.pubsub.publish(subjectSummaries, summary)
	c.recorder.noteShedding(now, summary.Tally)
	c.recorder.noteStall(now, summary.Tally.stalled)
	c.recorder.noteQuotas(now, summary.Quotas)
	c.recorder.noteSLO(now, c.fleet.Snapshot())
}

func (c *Controller) load() (waiting, ceiling int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.gate.Load(time.Now())
}
