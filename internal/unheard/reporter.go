// Package unheard tells the operator when a swap could have gone unseen: while
// an outage hides the swap check in a country, and when a verification gives up
// on a provider.
//
// Each fuser counts in memory and adds its counts to tallies that the fleet
// shares. A tally is a job, so it outlives any fuser. Its rules, in swaps.go and
// ended.go, take the time as an argument and do no I/O.
package unheard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
)

const (
	// flushEvery is how long a swap check is only in memory, where a crash loses it.
	flushEvery = time.Second
	// commitEvery is the least time between two groups of calls to Ended.
	commitEvery = 50 * time.Millisecond
	// commitTimeout is how long a group is tried before its callers get an error.
	commitTimeout = 10 * time.Second
	// parallelWrites is how many tallies one group writes at once.
	parallelWrites = 16
	// stopGrace is how long the last counts may take to store at shutdown.
	stopGrace = time.Second
)

var errStopped = errors.New("the process is stopping")

// Reporter is one fuser's side of the tallies. It is safe for concurrent use.
type Reporter struct {
	config  *config.Live
	log     *slog.Logger
	runner  *jobs.Runner
	tallies *tallies
	total   *prometheus.CounterVec

	// countries has a *swapCounter for each country that has had a verdict.
	countries sync.Map

	mu      sync.Mutex
	waiting *group
	stopped bool
	wake    chan struct{}
}

// group is the calls to Ended that are stored together.
type group struct {
	byTenant map[string]endedCounts
	done     chan struct{}
	err      error // set before done is closed
}

// Deps is what a Reporter uses.
type Deps struct {
	Bus     *bus.Bus
	Config  *config.Live
	Jobs    *jobs.Store
	Runner  *jobs.Runner
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// NewReporter adds its handler to the runner, which must not be running yet.
func NewReporter(d Deps) *Reporter {
	r := &Reporter{
		config: d.Config, log: d.Log, runner: d.Runner, wake: make(chan struct{}, 1),
		tallies: &tallies{bus: d.Bus, store: d.Jobs, now: time.Now},
		total: promauto.With(d.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_unheard_total", Help: "Verifications that gave up on a provider without having heard it.",
		}, []string{"provider"}),
	}
	r.exportProviders()
	d.Runner.Handle(jobKind, jobs.Options{Seats: 4, Graceful: true}, r.tallies.handle)
	return r
}

// exportProviders starts each series at zero, or Prometheus would miss its first rise.
func (r *Reporter) exportProviders() {
	for name := range r.config.Get().Providers {
		r.total.WithLabelValues(name)
	}
}

// SwapCheck counts a first verdict that needed a swap check. checked is false if
// an outage hid the check, and allowed is true if the decision was allow. It
// never blocks.
func (r *Reporter) SwapCheck(country string, checked, allowed bool) {
	counter, known := r.countries.Load(country)
	if !known {
		counter, _ = r.countries.LoadOrStore(country, &swapCounter{})
	}
	counter.(*swapCounter).count(r.tallies.now(), checked, allowed)
}

// Ended counts a verification that gave up on these providers. The count is
// durable once it returns nil. After an error it may or may not be.
func (r *Reporter) Ended(ctx context.Context, tenant, country string, providers []string) error {
	if len(providers) == 0 {
		return nil
	}
	g, err := r.join(tenant, country, providers)
	if err == nil {
		select {
		case <-g.done:
			err = g.err
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("count unheard providers: %w", err)
	}
	return nil
}

func (r *Reporter) join(tenant, country string, providers []string) (*group, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return nil, errStopped
	}
	if r.waiting == nil {
		r.waiting = &group{byTenant: map[string]endedCounts{}, done: make(chan struct{})}
		bus.Notify(r.wake)
	}
	if r.waiting.byTenant[tenant] == nil {
		r.waiting.byTenant[tenant] = endedCounts{}
	}
	for _, provider := range providers {
		r.waiting.byTenant[tenant].add(provider, country, 1)
	}
	return r.waiting, nil
}

// Run stores the counts until ctx ends, and then those that are left.
func (r *Reporter) Run(ctx context.Context) error {
	writes, cancel := bus.WithGrace(ctx, stopGrace)
	defer cancel()

	var loops sync.WaitGroup
	loops.Go(func() {
		for running := true; running; {
			running = bus.Pause(ctx, flushEvery)
			r.exportProviders() // a reload may have added one
			if err := r.flush(writes); err != nil {
				r.log.Warn("counts of missed swap checks were not stored", "err", err)
			}
		}
	})
	loops.Go(func() {
		for running := true; running; {
			select {
			case <-r.wake:
			case <-ctx.Done():
				running = false
			}
			r.commit(writes, !running)
			bus.Pause(ctx, commitEvery)
		}
	})
	loops.Wait()
	return nil
}

// flush adds the swap checks since the last flush to the fleet's tally. It tries
// until ctx ends, and the counters go on counting meanwhile.
func (r *Reporter) flush(ctx context.Context) error {
	now, batch, missed := r.tallies.now(), map[string]swapCounts{}, false
	for country, counter := range r.countries.Range {
		counts := counter.(*swapCounter).take()
		// The time of the last check is sent again for a while. The tally ignores a
		// country with no misses, and another fuser may not have stored its miss yet.
		if counts.missed() > 0 || counts.checked > 0 || now.Sub(counts.lastChecked) < recoverAfter {
			batch[country.(string)], missed = counts, missed || counts.missed() > 0
		}
	}
	noTally := r.runner.Loaded(jobKind) && r.runner.Backlog(jobKind, queueSwaps) == 0
	if !missed && (noTally || len(batch) == 0) {
		return nil // a healthy fleet writes nothing to NATS
	}
	return r.tallies.add(ctx, addition{
		id: rand.Text(), queue: queueSwaps, key: queueSwaps, due: now.Add(evaluateEvery),
		apply: func(t *tally) bool { return ensure(&t.Swaps).add(batch) },
	})
}

// commit stores the waiting group, and wakes its callers. After the last commit,
// Ended returns errStopped.
func (r *Reporter) commit(ctx context.Context, last bool) {
	r.mu.Lock()
	g := r.waiting
	r.waiting, r.stopped = nil, last
	r.mu.Unlock()
	if g == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	id, now, all := rand.Text(), r.tallies.now(), endedCounts{}
	minute := now.UTC().Truncate(time.Minute)
	for tenant, counts := range g.byTenant {
		all.merge(counts)
		writes.Go(func() error {
			return r.tallies.add(ctx, addition{
				id: id, queue: queueMinutes, key: minute.Format(time.RFC3339) + " " + tenant, due: minuteCloses(minute),
				apply: func(t *tally) bool { ensure(&t.Minute).add(tenant, minute, counts); return true },
			})
		})
	}
	for provider, byCountry := range all {
		writes.Go(func() error {
			return r.tallies.add(ctx, addition{
				id: id, queue: queueProviders, key: provider, due: now.Add(evaluateEvery),
				apply: func(t *tally) bool { ensure(&t.Provider).add(provider, now, byCountry); return true },
			})
		})
	}
	if g.err = writes.Wait(); g.err == nil {
		for provider, byCountry := range all {
			r.total.WithLabelValues(provider).Add(float64(sum(byCountry)))
		}
	}
	close(g.done)
}

// ensure returns what p points to, after making it if it was nil.
func ensure[T any](p **T) *T {
	if *p == nil {
		*p = new(T)
	}
	return *p
}
