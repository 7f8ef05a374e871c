package deliver

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
)

// deadLetter keeps a delivery as a dead letter. If the endpoint's dead letters are at
// their bound, the delivery is dropped, which is counted and raises an alert.
func (e *Engine) deadLetter(ctx context.Context, endpointID string, d delivery, cause string) error {
	if e.erased(endpointID, &d) { // while it was being sent
		return nil
	}
	if d.Replay {
		err := e.amendDeadLetter(ctx, endpointID, d.ID, func(dead *delivery) {
			for _, a := range d.Attempts {
				dead.addAttempt(a)
			}
			dead.Cause = cause
		})
		if !errors.Is(err, jobs.ErrNotFound) {
			return err
		}
	}
	d.Cause, d.DiedAt = cause, time.Now().UTC()
	j := jobs.Job{Kind: kindDeadLetter, Queue: endpointID, Key: d.ID, Due: d.DiedAt.Add(e.config.Get().Retention.DeadLetters)}
	if err := setDelivery(&j, d); err != nil {
		return err
	}
	of, err := e.endpoints().byID[endpointID], jobs.ErrFull
	if of == nil || e.runner.Backlog(kindDeadLetter, of.id) < e.bound(kindDeadLetter, of) {
		err = e.store.Create(ctx, j)
	}
	switch {
	case err == nil:
		e.metrics.count(endpointID, resultDeadLetter)
		if cause == CauseExhausted || cause == CauseRefused { // other causes are logged once, for the endpoint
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
		return e.updateState(ctx, of, func(s *endpointState) { setOnce(&s.DroppingSince) })
	}
	return nil
}

// markDelivered notes that a dead letter's replay arrived. The dead letter is kept, to be
// replayed again, unless over half of the endpoint's room for them is used: it
// then expires at once, to leave room for those that have never arrived.
func (e *Engine) markDelivered(ctx context.Context, of *endpoint, id string) error {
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
		dead, err := jobs.StateOf[delivery](j)
		if err != nil {
			return err
		}
		amend(&dead)
		return setDelivery(j, dead)
	})
}

// replay sends a dead letter again, after the job with the key after, and
// returns the new job's key. Each replay has a key of its own, so that it is not
// taken for a repeat of an earlier one.
func (s *Service) replay(ctx context.Context, to *endpoint, id, after string) (key string, err error) {
	var again delivery
	err = s.amendDeadLetter(ctx, to.id, id, func(dead *delivery) {
		dead.Replays++
		again = delivery{
			ID: id, Type: dead.Type, Event: dead.Event, CreatedAt: dead.CreatedAt, Body: dead.Body, Received: dead.Received, Phone: dead.Phone,
			After: after, Replay: true,
		}
	})
	if err != nil {
		return "", err
	}
	j := jobs.Job{Kind: to.kind, Queue: to.id, Key: id + "/" + rand.Text()}
	if err := setDelivery(&j, again); err != nil {
		return "", err
	}
	return j.Key, s.store.Create(ctx, j)
}
