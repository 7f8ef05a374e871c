package jobs

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
)

const (
	firstErrorPause = 250 * time.Millisecond
	maxErrorPause   = 15 * time.Second
	shutdownGrace   = 2 * time.Second
)

// worker claims and runs the jobs of one kind that its index gives a seat.
type worker struct {
	kind   string
	id     string
	store  *Store
	index  *index
	handle Handler
	log    *slog.Logger
	faults prometheus.Counter
	runs   atomic.Uint64

	graceful bool
	gate     func(name string) Gate
}

func (w *worker) claimed(j Job) Job {
	j.lease = leaseState{holder: w.id + "/" + strconv.FormatUint(w.runs.Add(1), 36)}
	j.Attempts++
	return j
}

// createAndRun stores a job that is due. Where a seat is free it is stored
// already claimed. That saves a read and a write, and no other runner competes for it.
func (w *worker) createAndRun(ctx context.Context, j Job) error {
	s := &seat{address: addressOf(j.Queue, j.Key)}
	runCtx, seated := w.index.reserve(s.address)
	if !seated {
		return w.store.create(ctx, &j)
	}
	j = w.claimed(j)
	j.State, j.WaitsFor = slices.Clone(j.State), slices.Clone(j.WaitsFor)
	if err := w.store.create(ctx, &j); err != nil {
		w.index.release(s, runResult{})
		return err
	}
	s.created = &j
	go w.index.take(runCtx, s)
	return nil
}

// run claims the job that has been given a seat, and works on it.
func (w *worker) run(ctx context.Context, s *seat) runResult {
	if s.created != nil {
		return w.work(ctx, s, *s.created)
	}
	j, err := w.store.read(ctx, w.kind, s.address)
	switch {
	case errors.Is(err, ErrNotFound):
		return runResult{position{gone: true}, true}
	case errors.Is(err, errUnreadable):
		w.log.Warn("a job is left for a release that can read it", "err", err)
		return runResult{position{revision: s.seen.revision, due: time.Now().Add(time.Minute).UnixMilli()}, true}
	case err != nil:
		w.log.Debug("a job could not be read", "err", err)
		return runResult{}
	case s.seen.leased() && j.renewal() == s.seen.renewal:
		// The lease has run out, whatever others have written since.
	case j.Revision != s.seen.revision:
		// The job has changed since the index chose it, and may no longer be due.
		return runResult{j.position(), true}
	}
	j = w.claimed(j)
	// If shutdown cut this write short, the claim might be stored without our
	// knowing, and the job would have to wait for its lease to expire.
	if err := w.store.replace(context.WithoutCancel(ctx), &j, j.Revision); err != nil {
		return runResult{}
	}
	return w.work(ctx, s, j)
}

// handlerContext ends with ctx, or shutdownGrace later if the kind is Graceful.
func (w *worker) handlerContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if !w.graceful {
		return context.WithCancel(ctx)
	}
	return bus.WithGrace(ctx, shutdownGrace)
}

// work runs the handler on a job that is claimed.
func (w *worker) work(ctx context.Context, s *seat, j Job) runResult {
	c := &claim{store: w.store, stored: j}
	j.claim, j.started = c, func() { w.index.started(s) }
	j.State, j.WaitsFor = slices.Clone(j.State), slices.Clone(j.WaitsFor)

	handlerCtx, cancel := w.handlerContext(ctx)
	defer cancel()
	stopRenewing := leaseTiming.Keep(func() bool { return c.renew(ctx) }, cancel)
	done, err := w.handle(handlerCtx, &j)
	stopRenewing()

	interrupted := handlerCtx.Err() != nil
	if err != nil && !interrupted && !errors.Is(err, ErrChanged) {
		w.faults.Inc()
		w.log.Warn("a job failed, and will be run again", "attempts", j.Attempts, "err", err)
	}
	return c.end(ctx, func(stored Job) *Job {
		switch {
		case err != nil && interrupted:
			stored.Due = time.Time{}
		case err != nil:
			stored.Due = time.Now().Add(min(firstErrorPause<<min(stored.failures, 10), maxErrorPause))
			stored.WaitsFor = nil // or an open gate would cut the pause short
			stored.failures++
		case done:
			return nil
		default:
			stored.adopt(&j)
			stored.failures = 0
		}
		return &stored
	})
}
