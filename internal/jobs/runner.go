package jobs

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/bus"
)

// Handler works on a job that is due. If it is done, the job is removed.
// Otherwise it is stored as by Job.Save. After an error nothing is saved, and it
// is run again after a pause, waiting for no gate. Its ctx ends at shutdown, and
// when the job is deleted or taken over.
type Handler = func(ctx context.Context, j *Job) (done bool, err error)

// Options shape how one runner works on a kind.
type Options struct {
	// Seats is how many jobs of one queue run at once. Zero means one.
	Seats int
	// SeatUntilStarted frees a run's seat when its handler calls Job.Started, and
	// not when it returns. It is for handlers that first wait for some other limit,
	// such as a bulkhead. That limit must then bound how many of them run.
	SeatUntilStarted bool
	// Gate is asked about five times a second about each name in the waiting
	// jobs' WaitsFor, and must not block. A job that it lets run can tell from
	// its Due that it is early. A job that has not started when its gate shuts
	// goes on waiting.
	Gate func(name string) Gate
	// Graceful gives a running handler two seconds more at shutdown, so that a
	// restart does not repeat an effect that it had nearly finished.
	Graceful bool
}

// Pace slows one queue in one runner. The zero value is full speed.
type Pace struct {
	// NotBefore is the earliest time at which a job starts.
	NotBefore time.Time
	// Every, if set, runs the queue's jobs singly and this far apart: the newest
	// that is due and has not run, or else each in turn, whether due or not.
	Every time.Duration
}

// Runner runs the due jobs of the kinds that it handles. Any number of runners
// share the work.
type Runner struct {
	store   *Store
	id      string
	log     *slog.Logger
	metrics promauto.Factory
	workers map[string]*worker
	faults  *prometheus.CounterVec
}

// NewRunner returns a runner that handles nothing yet. The id is written into its
// claims, so it must be unique to this run of this process.
func NewRunner(store *Store, id string, log *slog.Logger, registry prometheus.Registerer) *Runner {
	metrics := promauto.With(registry)
	return &Runner{store: store, id: id, log: log, metrics: metrics, workers: map[string]*worker{},
		faults: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_job_errors_total", Help: "Runs of a job that ended in an error, and will be repeated.",
		}, []string{"kind"})}
}

// Handle sets a kind's handler. Call it before Run, and before any other method.
func (r *Runner) Handle(kind string, o Options, handle Handler) {
	if !validKind.MatchString(kind) || r.workers[kind] != nil {
		panic(fmt.Sprintf("jobs: kind %q is malformed or already handled", kind))
	}
	w := &worker{
		kind: kind, id: r.id, store: r.store, handle: handle, graceful: o.Graceful, gate: o.Gate,
		log: r.log.With("kind", kind), faults: r.faults.WithLabelValues(kind),
	}
	w.index = &index{seats: max(1, o.Seats), seatUntilStarted: o.SeatUntilStarted, run: w.run, queues: map[string]*queue{}}
	r.workers[kind] = w
	r.store.kindStream(kind).local.Store(w)
	r.metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "fuseline_jobs", Help: "Jobs stored in the whole fleet.", ConstLabels: prometheus.Labels{"kind": kind},
	}, func() float64 { return float64(r.Backlog(kind, "")) })
}

// Run works until ctx ends, then waits for its handlers and frees their jobs.
func (r *Runner) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range r.workers {
		group.Go(func() error { return r.follow(ctx, w) })
		if w.gate != nil {
			group.Go(func() error { w.index.watchGates(ctx, w.gate); return nil })
		}
	}
	group.Go(func() error { <-ctx.Done(); return nil })
	return group.Wait()
}

func (r *Runner) follow(ctx context.Context, w *worker) error {
	for err := r.store.Prepare(ctx, w.kind); err != nil; err = r.store.Prepare(ctx, w.kind) {
		if errors.Is(err, bus.ErrNewerFormat) {
			return err
		}
		if !bus.Pause(ctx, retryPause) {
			return nil
		}
		w.log.Warn("the job stream is not set up yet", "err", err)
	}
	answering, err := w.answerOwners()
	if err != nil {
		return fmt.Errorf("answer questions about %s jobs: %w", w.kind, err)
	}
	defer answering.Unsubscribe() //nolint:errcheck // it fails only once the connection is closed
	if r.store.kindStream(w.kind).labeler != nil {
		paging, err := w.answerPages(ctx)
		if err != nil {
			return fmt.Errorf("answer questions about %s jobs: %w", w.kind, err)
		}
		defer paging.Unsubscribe() //nolint:errcheck // as above
	}
	w.index.start(ctx)
	defer w.index.stop()
	for ctx.Err() == nil {
		if err := r.readUntilLost(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// readUntilLost builds the index from the stream. No message tells of jobs that are lost,
// so it then has to be built again.
func (r *Runner) readUntilLost(ctx context.Context, w *worker) error {
	ctx, cancel := bus.Until(ctx, r.store.Lost(w.kind))
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	defer cancel()
	w.index.forget()
	caughtUp := make(chan struct{}, 1)
	upkeep.Go(func() { w.keepCensus(ctx) })
	upkeep.Go(func() { w.keepBurying(ctx, caughtUp) })
	labeler, censusAt := r.store.kindStream(w.kind).labeler, censusSubject(w.kind)
	return r.store.bus.Follow(ctx, bus.Following{
		Stream: streamName(w.kind), HeadersOnly: labeler == nil,
		Began:    func(info *jetstream.StreamInfo) { w.index.began(info, r.store.bus.Outages()) },
		CaughtUp: func() { w.index.markLoaded(); bus.Notify(caughtUp) },
		Replaced: func(*jetstream.StreamInfo) error { w.index.forget(); return nil },
		Handle: func(m bus.Message) error {
			w.index.note(parseAddress(w.kind, m.Subject), parsePosition(m.Seq, m.Header), labeler.of(m))
			if isTombstone(m.Header) && m.Subject != censusAt {
				w.index.noteEnd(m.Seq)
			}
			return nil
		},
	})
}

// Hurry makes this runner treat a queue's waiting jobs as due now, and run again
// those that it is running. An empty queue name means all queues. A handler can
// tell that it is early from the job's Due.
func (r *Runner) Hurry(kind, queue string) {
	r.eachQueue(kind, queue, (*index).hurry)
}

// SetPace slows a queue, or restores its speed.
func (r *Runner) SetPace(kind, name string, p Pace) {
	r.eachQueue(kind, name, func(x *index, q *queue) {
		q.pace = p
		x.dispatch(q)
	})
}

// Backlog is how many jobs this runner knows of in a queue, or in the kind when
// the name is empty. It does not ask NATS, and is zero for a kind not handled here.
func (r *Runner) Backlog(kind, name string) (jobs int) {
	r.eachQueue(kind, name, func(x *index, q *queue) {
		jobs += len(q.entries)
		x.dropIfIdle(q)
	})
	return jobs
}

// Loaded says whether this runner has heard of every stored job of a kind, so
// that Backlog can be trusted.
func (r *Runner) Loaded(kind string) bool {
	w := r.workers[kind]
	if w == nil {
		return false
	}
	w.index.mu.Lock()
	defer w.index.mu.Unlock()
	return w.index.loaded
}

func (r *Runner) eachQueue(kind, name string, visit func(*index, *queue)) {
	w := r.workers[kind]
	if w == nil {
		return
	}
	w.index.mu.Lock()
	defer w.index.mu.Unlock()
	if name != "" {
		visit(w.index, w.index.queue(bus.Hash(name)))
		return
	}
	for _, q := range w.index.queues {
		visit(w.index, q)
	}
}
