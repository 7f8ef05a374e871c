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
)

const (
	firstErrorPause = 250 * time.Millisecond
	maxErrorPause   = 15 * time.Second
	shutdownGrace   = 2 * time.Second
)

// worker claims and runs the jobs of one kind that its index gives a turn.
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
// already claimed, which saves a read and a write, and every other runner's try.
func (w *worker) createAndRun(ctx context.Context, j Job) error {
	t := &turn{address: addressOf(j.Queue, j.Key)}
	runCtx, seated := w.index.reserve(t.address)
	if !seated {
		return w.store.create(ctx, &j)
	}
	j = w.claimed(j)
	j.State, j.WaitsFor = slices.Clone(j.State), slices.Clone(j.WaitsFor)
	if err := w.store.create(ctx, &j); err != nil {
		w.index.release(t, outcome{})
		return err
	}
	t.created = &j
	go w.index.take(runCtx, t)
	return nil
}

func (w *worker) run(ctx context.Context, t *turn) outcome {
	if t.created != nil {
		return w.work(ctx, t, *t.created)
	}
	j, err := w.store.read(ctx, w.kind, t.address)
	switch {
	case errors.Is(err, ErrNotFound):
		return outcome{position{gone: true}, true}
	case errors.Is(err, errUnreadable):
		w.log.Warn("a job is left for a release that can read it", "err", err)
		return outcome{position{revision: t.seen.revision, due: time.Now().Add(time.Minute).UnixMilli()}, true}
	case err != nil:
		w.log.Debug("a job could not be read", "err", err)
		return outcome{}
	case t.seen.leased() && j.renewal() == t.seen.renewal:
		// The lease has run out, whatever others have written since.
	case j.Revision != t.seen.revision:
		// The turn was meant for another revision: the index must think again.
		return outcome{j.position(), true}
	}
	j = w.claimed(j)
	// Shutdown must not leave a claim behind unconfirmed.
	if err := w.store.replace(context.WithoutCancel(ctx), &j, j.Revision); err != nil {
		return outcome{}
	}
	return w.work(ctx, t, j)
}

func (w *worker) handlerContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if !w.graceful {
		return context.WithCancel(ctx)
	}
	graced, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(shutdownGrace, cancel) })
	return graced, func() { stop(); cancel() }
}

// work runs the handler on a job that is claimed.
func (w *worker) work(ctx context.Context, t *turn, j Job) outcome {
	c := &claim{store: w.store, stored: j}
	j.claim, j.started = c, func() { w.index.started(t) }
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
