package app

import (
	"context"

	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/streams"
)

type deliveryParts struct {
	// webhooks is nil unless the process is a fuser.
	webhooks *deliver.Engine
}

func (w *wiring) wireDelivery(ctx context.Context) (err error) {
	desk := deliver.NewDesk(w.env, w.jobs, w.public.url())
	desk.Routes(w.operator)
	if _, err := patiently(ctx, w, func() (struct{}, error) { return struct{}{}, desk.Prepare(ctx) }); err != nil {
		return err
	}
	if w.ingest != nil {
		w.ingest.ServeRevocations(desk)
	}
	if w.runner == nil {
		return nil
	}
	w.webhooks = deliver.NewEngine(desk, w.runner, w.servesP0())
	w.add(stageJobs, "delivery", w.webhooks.Run)
	w.announcer.Deliver = func(ctx context.Context, r *verification.Revision) error {
		return w.webhooks.Publish(ctx, deliver.Event{
			Tenant: r.Tenant, ID: r.ID, Type: deliver.TypeVerdict, Decision: r.Decision, Time: r.DecidedAt, Data: r.JSON,
		})
	}
	w.announcer.Revoke = func(ctx context.Context, tenant string, r streams.Revocation) error {
		if _, problem := desk.Revoke(ctx, tenant, r); problem != nil {
			return problem
		}
		return nil
	}
	return nil
}
