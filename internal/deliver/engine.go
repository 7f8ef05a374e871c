package deliver

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
)

const (
	// reloadSlack is how long fusers may disagree about which endpoints there are.
	reloadSlack = time.Minute
	// orderPoll is how often a delivery looks whether the one before it has gone.
	orderPoll = time.Second
	// minLastingFailure keeps a short retry schedule from disabling its endpoint.
	minLastingFailure = 24 * time.Hour
)

// enqueue stores a delivery, unless it is stored already. With the endpoint's
// backlog at its bound, it is stored as a dead letter.
func (e *Engine) enqueue(ctx context.Context, to *endpoint, d delivery) error {
	j := jobs.Job{Kind: to.kind, Queue: to.id, Key: d.ID}
	if err := setState(&j, d); err != nil {
		return err
	}
	err := jobs.ErrFull
	if e.runner.Backlog(to.kind, to.id) < e.bound(to.kind, to) {
		err = e.store.Create(ctx, j)
	} else if _, stored := e.store.Get(ctx, j.Kind, j.Queue, j.Key); stored == nil {
		err = jobs.ErrExists
	}
	switch {
	case errors.Is(err, jobs.ErrExists):
		return nil
	case !errors.Is(err, jobs.ErrFull):
		return err
	}
	if err := e.mark(ctx, to, func(s *standing) { setOnce(&s.FullSince) }); err != nil {
		return err
	}
	return e.bury(ctx, to.id, d, CauseBacklogFull)
}

// bound is how many jobs of a kind an endpoint may have. The last fifth of the
// store is shared out evenly, so dead endpoints cannot fill it.
func (e *Engine) bound(kind string, of *endpoint) int {
	reserve := e.capacity / 5
	if e.runner.Backlog(kind, "") < e.capacity-reserve {
		return of.maxBacklog
	}
	return min(of.maxBacklog, reserve/max(1, len(e.endpoints().all)))
}

// deliver is the handler of every delivery.
func (e *Engine) deliver(ctx context.Context, j *jobs.Job) (done bool, err error) {
	d, err := stateOf[delivery](j)
	if err != nil {
		return false, err
	}
	to := e.endpoints().byID[j.Queue]
	if to == nil {
		if time.Since(d.CreatedAt) > reloadSlack {
			return true, e.bury(ctx, j.Queue, d, CauseRemoved)
		}
		j.Due = time.Now().Add(reloadSlack / 20)
		return false, nil
	}
	if disabled, err := e.disabled(ctx, to); err != nil {
		return false, err
	} else if disabled {
		return true, e.bury(ctx, to.id, d, CauseDisabled)
	}
	if until, err := e.heldBack(ctx, j, &d); err != nil || !until.IsZero() {
		j.Due = until
		return false, err
	}

	early := j.Due.After(time.Now())
	a, err := e.attempt(ctx, to, &d)
	if err != nil {
		return false, err
	}
	if a.delivered() {
		e.succeeded(ctx, to, &d)
		return true, nil
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	d.note(a.Attempt)
	e.metrics.count(to.id, resultFailed)
	return e.failed(ctx, to, j, d, a, early)
}

// disabled asks NATS before it says yes: the operator may just have enabled it.
func (e *Engine) disabled(ctx context.Context, to *endpoint) (bool, error) {
	if !e.standings.of(to).disabled() {
		return false, nil
	}
	err := e.standings.refresh(ctx)
	return e.standings.of(to).disabled(), err
}

// heldBack says until when a delivery must not be tried, if at all.
func (e *Engine) heldBack(ctx context.Context, j *jobs.Job, d *delivery) (time.Time, error) {
	if d.NotBefore.After(time.Now()) {
		return d.NotBefore, nil
	}
	if d.After == "" {
		return time.Time{}, nil
	}
	_, err := e.store.Get(ctx, j.Kind, j.Queue, d.After)
	if errors.Is(err, jobs.ErrNotFound) {
		return time.Time{}, nil
	}
	return time.Now().Add(orderPoll), err
}

func (e *Engine) succeeded(ctx context.Context, to *endpoint, d *delivery) {
	e.metrics.count(to.id, resultDelivered)
	e.gates.succeeded(to)
	// Neither write below is worth sending the delivery again for.
	if err := e.mark(ctx, to, (*standing).recover); err != nil {
		e.log.Warn("an endpoint's recovery is not stored yet", "endpoint", to.id, "err", err)
	}
	if !d.Replay {
		e.metrics.delay.WithLabelValues(to.kind).Observe(time.Since(d.CreatedAt).Seconds())
	} else if err := e.retire(ctx, to, d.ID); err != nil && !errors.Is(err, jobs.ErrNotFound) {
		e.log.Warn("a replayed dead letter is not marked as delivered", "endpoint", to.id, "err", err)
	}
}

// failed judges the endpoint, then decides what becomes of the delivery.
func (e *Engine) failed(ctx context.Context, to *endpoint, j *jobs.Job, d delivery, a answer, early bool) (done bool, err error) {
	failingSince := e.standings.of(to).FailingSince
	lasting := !failingSince.IsZero() && time.Since(failingSince) > max(to.patience(), minLastingFailure)
	if a.Status == http.StatusGone || lasting {
		if err := e.mark(ctx, to, func(s *standing) { s.disable(a.Error) }); err != nil {
			return false, err
		}
		return true, e.bury(ctx, to.id, d, CauseDisabled)
	}
	if a.refused {
		return true, e.bury(ctx, to.id, d, CauseRefused)
	}

	now := time.Now()
	outdated, tripped := e.gates.failed(to, d.ID, a, early)
	if tripped {
		if err := e.mark(ctx, to, func(s *standing) { s.fail(a.Error) }); err != nil {
			e.log.Warn("an endpoint's failure is not stored yet", "endpoint", to.id, "err", err)
		}
	}
	switch {
	case early, outdated:
		// An attempt ahead of the schedule, or from before the endpoint came back,
		// leaves the schedule as it was.
	case d.Step < len(to.retry):
		j.Due = now.Add(jitter(to.retry[d.Step]))
		d.Step++
	default:
		return true, e.bury(ctx, to.id, d, CauseExhausted)
	}
	if a.retryAfter > 0 {
		d.NotBefore = now.Add(a.retryAfter).UTC()
		if j.Due.Before(d.NotBefore) {
			j.Due = d.NotBefore
		}
	}
	return false, setState(j, d)
}

// jitter adds up to a fifth, so that what failed together does not return together.
func jitter(pause time.Duration) time.Duration { return pause + rand.N(pause/5+1) }
