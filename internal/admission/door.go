package admission

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/node"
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

// Entry is a request at the door.
type Entry struct {
	Tenant  *config.Tenant
	Key     *config.Key
	Class   lanes.Class
	Address netip.Addr // the zero Addr when none is known
	// BucketsOnly marks work that takes no lane, such as calls and revocations.
	BucketsOnly bool
	// Awaited says that the caller waits for the verdict, so that Finish,
	// Leave or Abandon will follow.
	Awaited bool
	// Queued is how long the request lay in the ingest before it got here.
	Queued time.Duration
}

// Pass is proof of admission.
type Pass struct {
	// Ticket travels to the fuser, which reports it as Started. It is 0 for
	// an Entry that is BucketsOnly.
	Ticket uint64
}

// Door admits or refuses one ingest's requests, and never asks the network.
type Door struct {
	env     *node.Env
	metrics *metrics
	fleet   *Fleet
	journal *journal
	subs    []*nats.Subscription
	spent   chan struct{}

	mu      sync.Mutex
	applied *config.Config
	buckets lanes.Buckets
	gate    *lanes.Gate
	fusers  map[string]fuserSeats
	sharing int // the ingests that the fusers' seats are split between
	tally   tally
}

type fuserSeats struct {
	classes []lanes.Class
	free    int
	heard   time.Time
}

// NewDoor opens a door, which can admit at once.
func NewDoor(ctx context.Context, env *node.Env) (*Door, error) {
	fleet, err := NewFleet(ctx, env)
	if err != nil {
		return nil, err
	}
	now, cfg := time.Now(), env.Config.Get()
	d := &Door{
		env:     env,
		fleet:   fleet,
		journal: newJournal(env),
		subs:    []*nats.Subscription{fleet.sub},
		spent:   make(chan struct{}, 1),
		applied: cfg,
		gate:    lanes.NewGate(now, cfg.Admission.SLO, cfg.Admission.Weights),
		fusers:  make(map[string]fuserSeats),
		sharing: 1,
	}
	d.countSeats(now)
	starts, err := listen(env, subjectStarts, d.hearStarts)
	if err != nil {
		unsubscribe(d.subs...)
		return nil, err
	}
	d.subs = append(d.subs, starts)
	spending, err := listen(env, subjectSpending, d.hearSpending)
	if err != nil {
		unsubscribe(d.subs...)
		return nil, err
	}
	d.subs = append(d.subs, spending)
	d.metrics = newMetrics(env.Metrics, d)
	return d, nil
}

// Admit lets a request in, or returns its 429. A refused request costs its
// sender no tokens.
func (d *Door) Admit(e Entry) (Pass, *streams.Problem) {
	var room [3]limit
	limits := appendLimits(room[:0], e)
	ticket, refusedBy, retryAfter := d.decide(e, limits)
	if retryAfter > 0 {
		d.metrics.shed[e.Class][refusedBy].Inc()
		return Pass{}, refusedBy.problem(retryAfter)
	}
	d.metrics.admitted[e.Class].Inc()
	if len(limits) > 0 {
		nudge(d.spent)
	}
	return Pass{Ticket: uint64(ticket)}, nil
}

// decide refuses by returning a time to come back after.
func (d *Door) decide(e Entry, limits []limit) (ticket lanes.Ticket, refusedBy layer, retryAfter time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	// Name the bucket with the longest wait: coming back sooner is no use.
	for _, l := range limits {
		if wait := d.buckets.Wait(now, l.bucket); wait > retryAfter {
			refusedBy, retryAfter = l.layer, wait
		}
	}
	if retryAfter > 0 {
		d.tally.Limited[e.Class]++
		return 0, refusedBy, retryAfter
	}
	if !e.BucketsOnly {
		d.followConfig(now)
		var why lanes.Refusal
		if ticket, why = d.gate.Admit(now, lanes.Request{Class: e.Class, Tenant: e.Tenant.Name, Awaited: e.Awaited, Queued: e.Queued}); why != lanes.NotRefused {
			d.tally.shed(now, e.Class)
			if why == lanes.AtCeiling {
				return 0, layerCeiling, backOff(e.Class)
			}
			return 0, layerShare, backOff(e.Class)
		}
	}
	for _, l := range limits {
		d.buckets.Take(now, l.bucket)
	}
	d.tally.Admitted[e.Class]++
	return ticket, 0, 0
}

// Leave says that an admitted request is not waiting for a fuser: it was
// refused later, was a repeat, or has its answer. It may be repeated.
func (d *Door) Leave(p Pass) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gate.Leave(time.Now(), lanes.Ticket(p.Ticket))
}

// Abandon says that nobody awaits the request any more, though it may still
// be in its lane. It may be repeated, and may follow Finish or Leave.
func (d *Door) Abandon(p Pass) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gate.Abandon(time.Now(), lanes.Ticket(p.Ticket))
}

// Finish says that a waiting caller was answered or timed out, after latency,
// of which providerWait was spent on providers' calls. It does not imply
// Leave, since a request that timed out may still be in its lane.
func (d *Door) Finish(p Pass, latency, providerWait time.Duration) {
	providerWait = min(max(0, providerWait), latency)
	d.mu.Lock()
	inside := d.gate.Finish(time.Now(), lanes.Ticket(p.Ticket), latency, providerWait)
	d.tally.finished(latency, latency-providerWait, inside)
	d.mu.Unlock()
	d.metrics.finished(latency-providerWait, inside)
}

// Run keeps the door in step with the fleet until ctx ends.
func (d *Door) Run(ctx context.Context) error {
	defer unsubscribe(d.subs...)
	var parts sync.WaitGroup
	parts.Go(func() { d.shareSpending(ctx) })
	parts.Go(func() { d.journal.run(ctx) })
	every(ctx, summaryEvery, d.summarise)
	d.summarise()
	parts.Wait()
	d.journal.close(ctx)
	return nil
}

func (d *Door) shareSpending(ctx context.Context) {
	for running := true; running; running = bus.Pause(ctx, spendingGap) {
		select {
		case <-ctx.Done():
		case <-d.spent:
		}
		d.mu.Lock()
		spent := d.buckets.Tell()
		d.mu.Unlock()
		for batch := range slices.Chunk(spent, spendingBatch) {
			announce(d.env, subjectSpending, spendingMessage{Ingest: d.env.ID, Sent: time.Now(), Spent: batch})
		}
	}
}

func (d *Door) hearSpending(m *spendingMessage) {
	if m.Ingest == d.env.ID {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.buckets.Hear(time.Now(), m.Sent, m.Spent)
}

func (d *Door) hearStarts(m *startsMessage) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if len(m.Classes) == 0 {
		delete(d.fusers, m.Fuser)
	} else {
		d.fusers[m.Fuser] = fuserSeats{classes: m.Classes, free: m.Free, heard: now}
	}
	d.countSeats(now)
	for _, ticket := range m.Started[d.env.ID] {
		d.gate.Started(now, lanes.Ticket(ticket))
	}
}

// countSeats tells the gate its part of the fleet's free seats. With no fuser
// to be heard it assumes one that is idle, so that a bounded amount of work is
// accepted for a fuser that is about to start.
func (d *Door) countSeats(now time.Time) {
	var free [lanes.Classes]int
	for id, fuser := range d.fusers {
		if now.Sub(fuser.heard) > fuserSilence {
			delete(d.fusers, id)
			continue
		}
		for _, class := range fuser.classes {
			free[class] += fuser.free
		}
	}
	assumed := len(d.fusers) == 0
	for class := range free {
		if assumed {
			free[class] = bulkhead.IdleSeats(d.applied)
		}
		free[class] /= d.sharing
	}
	d.gate.Seats(now, free, assumed)
}

func (d *Door) followConfig(now time.Time) {
	if cfg := d.env.Config.Get(); cfg != d.applied {
		d.applied = cfg
		d.gate.Configure(cfg.Admission.SLO, cfg.Admission.Weights)
		d.countSeats(now)
	}
}

func (d *Door) summarise() {
	others := d.fleet.busyBesides(d.env.ID)
	d.mu.Lock()
	now := time.Now()
	d.sharing = 1 + others
	d.followConfig(now)
	d.countSeats(now)
	summary := summaryMessage{Ingest: d.env.ID, Tally: d.tally}
	summary.Waiting, summary.Ceiling = d.gate.Load(now)
	d.tally = tally{}
	d.mu.Unlock()

	announce(d.env, subjectSummaries, summary)
	d.journal.noteShedding(now, summary.Tally)
	d.journal.noteSLO(now, d.fleet.Snapshot())
}

func (d *Door) load() (waiting, ceiling int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.gate.Load(time.Now())
}
