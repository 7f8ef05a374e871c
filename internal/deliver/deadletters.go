package deliver

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
)

// bury keeps a delivery as a dead letter. If those too are at their bound, the
// delivery is dropped, and that is counted and raised.
func (e *Engine) bury(ctx context.Context, endpointID string, d delivery, cause string) error {
	if d.Replay {
		err := e.amendDeadLetter(ctx, endpointID, d.ID, func(dead *delivery) {
			for _, a := range d.Attempts {
				dead.note(a)
			}
			dead.Cause = cause
		})
		if !errors.Is(err, jobs.ErrNotFound) {
			return err
		}
	}
	d.Cause, d.DiedAt = cause, time.Now().UTC()
	j := jobs.Job{Kind: kindDeadLetter, Queue: endpointID, Key: d.ID, Due: d.DiedAt.Add(e.config.Get().Retention.DeadLetters)}
	if err := setState(&j, d); err != nil {
		return err
	}
	of, err := e.endpoints().byID[endpointID], jobs.ErrFull
	if of == nil || e.runner.Backlog(kindDeadLetter, of.id) < e.bound(kindDeadLetter, of) {
		err = e.store.Create(ctx, j)
	}
	switch {
	case err == nil:
		e.metrics.count(endpointID, resultDeadLetter)
		if cause == CauseExhausted || cause == CauseRefused { // the other causes are told once, for the endpoint
			e.log.Warn("a delivery became a dead letter", "endpoint", endpointID, "id", d.ID, "cause", cause)
		}
	case errors.Is(err, jobs.ErrExists):
	case !errors.Is(err, jobs.ErrFull):
		return err
	case of == nil:
		e.metrics.count(endpointID, resultDropped)
		e.log.Warn("a removed endpoint's delivery is dropped", "endpoint", endpointID, "id", d.ID)
	default:
		e.metrics.count(endpointID, resultDropped)
		return e.mark(ctx, of, func(s *standing) { setOnce(&s.DroppingSince) })
	}
	return nil
}

// retire marks a dead letter whose replay was delivered. It is kept to be
// replayed again, unless that would take room from those that are still owed.
func (e *Engine) retire(ctx context.Context, of *endpoint, id string) error {
	if 2*e.runner.Backlog(kindDeadLetter, of.id) <= e.bound(kindDeadLetter, of) {
		return e.amendDeadLetter(ctx, of.id, id, func(dead *delivery) { dead.DeliveredAt = time.Now().UTC() })
	}
	return e.store.Modify(ctx, kindDeadLetter, of.id, id, func(j *jobs.Job) error {
		j.Due = time.Now()
		return nil
	})
}

// expire is the handler of a dead letter, which is due when its time is up.
func expire(context.Context, *jobs.Job) (done bool, err error) { return true, nil }

func (s *Service) amendDeadLetter(ctx context.Context, endpointID, id string, amend func(*delivery)) error {
	return s.store.Modify(ctx, kindDeadLetter, endpointID, id, func(j *jobs.Job) error {
		dead, err := stateOf[delivery](j)
		if err != nil {
			return err
		}
		amend(&dead)
		return setState(j, dead)
	})
}

// replay sends a dead letter again, after the job with the key after, and
// returns the new job's key. Each replay has its own, so none hides another.
func (s *Service) replay(ctx context.Context, to *endpoint, id, after string) (key string, err error) {
	var again delivery
	err = s.amendDeadLetter(ctx, to.id, id, func(dead *delivery) {
		dead.Replays++
		again = delivery{ID: id, Type: dead.Type, Event: dead.Event, CreatedAt: dead.CreatedAt, Body: dead.Body, After: after, Replay: true}
	})
	if err != nil {
		return "", err
	}
	j := jobs.Job{Kind: to.kind, Queue: to.id, Key: id + "/" + rand.Text()}
	if err := setState(&j, again); err != nil {
		return "", err
	}
	return j.Key, s.store.Create(ctx, j)
}
