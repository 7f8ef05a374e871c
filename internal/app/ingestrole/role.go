// Package ingestrole wires the ingest role into a process, and is the command
// line of the ingest binary.
package ingestrole

import (
	"context"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/ingest"
	"github.com/fuseline/fuseline/internal/openapi"
	"github.com/fuseline/fuseline/internal/voice"
)

// Role takes requests over HTTP and NATS, and answers the callers.
func Role() app.Role { return app.Role{Public: true, Wire: wire} }

func wire(ctx context.Context, w *app.Wiring) error {
	w.Peers.JoinAsIngest()
	controller := admission.NewController(admission.Deps{
		ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics, Fleet: w.Fleet, Breakers: w.Breakers, Budgets: w.Spend,
	})
	if err := w.AddPrepared(ctx, app.StageSupport, "admission", controller); err != nil {
		return err
	}

	calls := voice.NewIntake(w.Jobs, w.History.Ledger, w.Config, w.Metrics)
	if err := w.Prepare(ctx, calls.Prepare); err != nil {
		return err
	}

	service := ingest.New(ingest.Deps{
		ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics,
		Room: w.Room, Admission: controller, Tenants: w.Tenants,
		Verdicts: w.Verdicts, History: w.History, Erasures: w.Erasures, Revocations: w.Revocations, Calls: calls,
	})
	service.Handle(openapi.Pattern, openapi.Serve)
	service.Handle("GET /status", console.StatusHandler(w.Fleet.Snapshot))
	w.Public = service
	return nil
}
