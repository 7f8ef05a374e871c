package deliver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/wire"
)

// alertsQueue is the queue for handovers of alerts. An event's handover is in its tenant's queue.
const alertsQueue = kindAlert + ":"

// handover is the state of a job that keeps an event or an alert for the endpoints that
// only another process's config has.
type handover struct {
	peers.Handover
	Delivery delivery `json:"delivery"`
	// Decision is the Event's.
	Decision string `json:"decision,omitempty"`
	// Audience is the alert's.
	Audience *alerts.Audience `json:"audience,omitempty"`
}

// wanting gives the endpoints that want a tenant's event, or for alertsQueue the alert channels.
func (dir *directory) wanting(queue, eventType, decision string) (all []*endpoint) {
	if queue == alertsQueue {
		return slices.DeleteFunc(slices.Clone(dir.all), func(e *endpoint) bool { return e.kind != kindAlert })
	}
	if tenant := dir.config.Tenants[queue]; tenant != nil {
		for _, w := range tenant.Webhooks {
			if wants(w, eventType, decision) {
				all = append(all, dir.byID[webhookID(tenant.Name, w.Name)])
			}
		}
	}
	return all
}

// fanOut stores a delivery for each endpoint that has none yet. A channel that is to get
// none still counts as sent to, or its next notice would wait for this one.
func (e *Engine) fanOut(ctx context.Context, endpoints []*endpoint, h *handover) error {
	for _, to := range endpoints {
		err := h.Send(to.id, func() error {
			d, gets, err := h.deliveryFor(to)
			if err != nil || !gets {
				return err
			}
			return e.enqueue(ctx, to, d)
		})
		if err != nil {
			return fmt.Errorf("store a delivery for %s: %w", to.id, err)
		}
	}
	return nil
}

// handOver stores a handover, unless it is stored already.
func (e *Engine) handOver(ctx context.Context, queue string, h *handover) (err error) {
	j := jobs.Job{Kind: kindHandover, Queue: queue, Key: h.Delivery.ID}
	if queue != alertsQueue {
		j.Owner = queue
	}
	if j.State, err = wire.Marshal(h); err == nil {
		err = e.store.Create(ctx, j)
	}
	switch {
	case errors.Is(err, jobs.ErrFull):
		e.log.Error("an event is not kept for the endpoints of other configs, because too many are", "queue", queue, "id", h.Delivery.ID)
	case err != nil && !errors.Is(err, jobs.ErrExists):
		return fmt.Errorf("keep an event for the endpoints of other configs: %w", err)
	}
	return nil
}

// takeTurn is the handler of a handover.
func (e *Engine) takeTurn(ctx context.Context, j *jobs.Job) (done bool, err error) {
	h, err := jobs.StateOf[handover](j)
	if err != nil {
		return false, err
	}
	d, dir := &h.Delivery, e.endpoints()
	if e.erased(j.Queue, d) {
		return true, nil
	}
	if err := e.fanOut(ctx, dir.wanting(j.Queue, d.Type, h.Decision), &h); err != nil {
		return false, err
	}
	if !e.peers.Pass(j, &h.Handover, dir.config, d.Received) {
		return true, nil
	}
	j.State, err = wire.Marshal(h)
	return false, err
}

// notHandedOver reports whether an alert has yet to be stored for a channel.
func (e *Engine) notHandedOver(ctx context.Context, alertID, endpointID string) (bool, error) {
	j, err := e.store.Get(ctx, kindHandover, alertsQueue, alertID)
	if errors.Is(err, jobs.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	h, err := jobs.StateOf[handover](&j)
	return !slices.Contains(h.Sent, endpointID), err
}

// removed reports whether an endpoint that this config lacks has left the fleet's.
func (e *Engine) removed(d *delivery) bool {
	return time.Since(d.CreatedAt) > reloadSlack && e.peers.Agreed(peers.Endpoints)
}
