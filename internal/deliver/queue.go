package deliver

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/share"
)

const (
	// reloadSlack is how long a fuser of the first release, which does not announce its
	// config, may disagree with the others about which endpoints there are.
	reloadSlack = time.Minute
	// orderPoll is how often a delivery checks whether the one that it must follow is done.
	orderPoll = time.Second
	// minLastingFailure is the least time that an endpoint must fail for before it
	// is disabled, however short its retry schedule is.
	minLastingFailure = 24 * time.Hour
)

// enqueue stores a delivery, unless it is stored already. With the endpoint's
// backlog at its bound, it is stored as a dead letter.
func (e *Engine) enqueue(ctx context.Context, to *endpoint, d delivery) error {
	j := jobs.Job{Kind: to.kind, Queue: to.id, Key: d.ID}
	if err := setDelivery(&j, d); err != nil {
		return err
	}
	err := jobs.ErrFull
	if e.runner.Backlog(to.kind, to.id) < e.bound(to.kind, to) {
		err = e.store.Create(ctx, j)
	} else if _, readErr := e.store.Get(ctx, j.Kind, j.Queue, j.Key); readErr == nil {
		err = jobs.ErrExists
	}
	switch {
	case errors.Is(err, jobs.ErrExists):
		return nil
	case !errors.Is(err, jobs.ErrFull):
		return err
	}
	if err := e.updateState(ctx, to, func(s *endpointState) { setOnce(&s.FullSince) }); err != nil {
		return err
	}
	return e.deadLetter(ctx, to.id, d, CauseBacklogFull)
}

// bound is how many jobs of a kind an endpoint may have. Tenants share the store, and a
// tenant's endpoints share its room, so that dead ones cannot take that of the others.
func (e *Engine) bound(kind string, of *endpoint) int {
	total := e.runner.Backlog(kind, "")
	if total < e.capacity/4 { // nobody's share is used up before that
		return of.maxBacklog
	}
	dir := e.endpoints()
	siblings, own := 0, 0
	for _, sibling := range dir.byTenant[of.tenant] {
		if kind == kindDeadLetter || sibling.kind == kind {
			siblings, own = siblings+1, own+e.runner.Backlog(kind, sibling.id)
		}
	}
	room := share.Room(e.capacity, len(dir.config.Tenants), total, own)
	return min(of.maxBacklog, share.Room(room, siblings, own, e.runner.Backlog(kind, of.id)))
}

// deliver is the handler of every delivery.
func (e *Engine) deliver(ctx context.Context, j *jobs.Job) (done bool, err error) {
	d, err := jobs.StateOf[delivery](j)
	if err != nil {
		return false, err
	}
	if e.erased(j.Queue, &d) {
		return true, nil
	}
	to := e.endpoints().byID[j.Queue]
	if to == nil {
		if e.removed(&d) {
			return true, e.deadLetter(ctx, j.Queue, d, CauseRemoved)
		}
		j.Due = time.Now().Add(reloadSlack / 20)
		return false, nil
	}
	if disabled, err := e.disabled(ctx, to); err != nil {
		return false, err
	} else if disabled {
		return true, e.deadLetter(ctx, to.id, d, CauseDisabled)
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
	d.addAttempt(a.Attempt)
	e.metrics.count(to.id, resultFailed)
	return e.failed(ctx, to, j, d, a, early)
}

// disabled says whether an endpoint is disabled. It reads the state from NATS
// before it says yes, because an operator may just have enabled the endpoint.
func (e *Engine) disabled(ctx context.Context, to *endpoint) (bool, error) {
	if !e.states.of(to).disabled() {
		return false, nil
	}
	err := e.states.refresh(ctx)
	return e.states.of(to).disabled(), err
}

// heldBack returns the time before which a delivery must not be tried, or zero if
// it may go now.
func (e *Engine) heldBack(ctx context.Context, j *jobs.Job, d *delivery) (time.Time, error) {
	if d.NotBefore.After(time.Now()) {
		return d.NotBefore, nil
	}
	if d.After == "" {
		return time.Time{}, nil
	}
	if j.Kind == kindAlert {
		if waits, err := e.notHandedOver(ctx, d.After, j.Queue); waits || err != nil {
			return time.Now().Add(orderPoll), err
		}
	}
	_, err := e.store.Get(ctx, j.Kind, j.Queue, d.After)
	if errors.Is(err, jobs.ErrNotFound) {
		return time.Time{}, nil
	}
	return time.Now().Add(orderPoll), err
}

func (e *Engine) succeeded(ctx context.Context, to *endpoint, d *delivery) {
	e.metrics.count(to.id, resultDelivered)
	e.throttles.succeeded(to)
	// Failures below are only logged, because an error would send the delivery again.
	if err := e.updateState(ctx, to, (*endpointState).succeed); err != nil {
		e.log.Warn("an endpoint's recovery is not stored yet", "endpoint", to.id, "err", err)
	}
	if !d.Replay {
		e.metrics.delay.WithLabelValues(to.kind).Observe(time.Since(d.CreatedAt).Seconds())
	} else if err := e.markDelivered(ctx, to, d.ID); err != nil && !errors.Is(err, jobs.ErrNotFound) {
		e.log.Warn("a replayed dead letter is not marked as delivered", "endpoint", to.id, "err", err)
	}
}

// failed updates the endpoint's state after a failed attempt, and then schedules a
// retry or makes the delivery a dead letter. early means that it was not yet due.
func (e *Engine) failed(ctx context.Context, to *endpoint, j *jobs.Job, d delivery, a answer, early bool) (done bool, err error) {
	failingSince := e.states.of(to).FailingSince
	lasting := !failingSince.IsZero() && time.Since(failingSince) > max(to.retrySpan(), minLastingFailure)
	if a.Status == http.StatusGone || lasting {
		if err := e.updateState(ctx, to, func(s *endpointState) { s.disable(a.Error) }); err != nil {
			return false, err
		}
		return true, e.deadLetter(ctx, to.id, d, CauseDisabled)
	}
	if a.refused {
		return true, e.deadLetter(ctx, to.id, d, CauseRefused)
	}

	now := time.Now()
	outdated, tripped := e.throttles.failed(to, d.ID, a, early)
	if tripped {
		if err := e.updateState(ctx, to, func(s *endpointState) { s.fail(a.Error) }); err != nil {
			e.log.Warn("an endpoint's failure is not stored yet", "endpoint", to.id, "err", err)
		}
	}
	switch {
	case early, outdated:
		// An attempt that was ahead of the schedule, or began before the endpoint
		// recovered, does not use up a retry.
	case d.Step < len(to.retry):
		j.Due = now.Add(jitter(to.retry[d.Step]))
		d.Step++
	default:
		return true, e.deadLetter(ctx, to.id, d, CauseExhausted)
	}
	if a.retryAfter > 0 {
		d.NotBefore = now.Add(a.retryAfter).UTC()
		if j.Due.Before(d.NotBefore) {
			j.Due = d.NotBefore
		}
	}
	return false, setDelivery(j, d)
}

// jitter adds up to a fifth, so that deliveries that failed together are not
// retried together.
func jitter(pause time.Duration) time.Duration { return pause + rand.N(pause/5+1) }
