package app

import (
	"context"
	"path/filepath"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/loss"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/replay"
	"github.com/fuseline/fuseline/internal/revocation"
	"github.com/fuseline/fuseline/internal/share"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/voice"
)

// This file wires the parts that every process has, whatever its roles.

func (w *Wiring) wireStreams(ctx context.Context) error {
	err := w.Prepare(ctx, w.process.setUpAtStart)
	w.Add(StageSupport, "streams", w.process.keepStreams)
	w.Add(StageSupport, "quorum", w.process.quorum.Run)
	w.Add(StageSupport, "writes", w.Bus.WatchWrites)
	return err
}

func (w *Wiring) wireLosses(ctx context.Context) error {
	deps := loss.Deps{Bus: w.Bus, Log: w.Log, Metrics: w.Metrics}
	for _, role := range w.process.options.Roles {
		if role.MarksFile != "" && deps.File == "" {
			deps.File = filepath.Join(w.DataDir, role.MarksFile)
		}
	}
	w.Losses = loss.NewMonitor(deps)
	return w.AddPrepared(ctx, StageLast, "losses", w.Losses)
}

// wireFleet makes this process's views of the others: their configs, breakers, load and spend.
func (w *Wiring) wireFleet(ctx context.Context) error {
	w.Peers = peers.NewView(peers.Deps{ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics})
	if err := w.AddPrepared(ctx, StageSupport, "peers", w.Peers); err != nil {
		return err
	}
	w.Peers.Routes(w.Operator)

	w.Breakers = breakers.NewView(breakers.Deps{ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics})
	if err := w.AddPrepared(ctx, StageSupport, "breakers", w.Breakers); err != nil {
		return err
	}
	w.Breakers.Routes(w.Operator)
	replay.Routes(w.Operator, w.Bus, func() string { return backtest.PolicyOf(w.Config.Get()).Hash() })

	w.Fleet = admission.NewFleet(w.Bus.Conn, w.Config, w.Log)
	if err := w.AddPrepared(ctx, StageSupport, "fleet", w.Fleet); err != nil {
		return err
	}
	w.Fleet.Routes(w.Operator)

	w.Spend = spend.NewLedger(spend.Deps{ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics})
	if err := w.AddPrepared(ctx, StageSupport, "spend", w.Spend); err != nil {
		return err
	}
	w.Spend.Routes(w.Operator)
	return nil
}

// wireStores makes the stores of jobs, verdicts, erasures, revocations and deliveries.
func (w *Wiring) wireStores(ctx context.Context) error {
	w.Jobs, w.Tenants = jobs.NewStore(w.Bus), share.NewTenants(w.Config, w.Metrics)
	w.Jobs.ShareAmong(w.Tenants)
	w.History = history.NewClient(w.Bus)
	w.History.Losses = w.Losses
	if err := w.AddPrepared(ctx, StageSupport, "erasures", w.History.Ledger); err != nil {
		return err
	}
	w.Verdicts = verdicts.NewStore(w.Bus, w.Jobs, w.History)
	if err := w.Prepare(ctx, w.Verdicts.Prepare); err != nil {
		return err
	}
	holds.Routes(w.Operator, holds.Deps{Config: w.Config, Verdicts: w.Verdicts, Budgets: w.Spend})
	w.Erasures = erasure.NewService(erasure.Deps{
		Bus: w.Bus, Jobs: w.Jobs, Tenants: w.Tenants, History: w.History, Verdicts: w.Verdicts, Log: w.Log,
		Kinds: append([]erasure.Kind{revocation.ErasureKind(), voice.ErasureKind(w.Jobs)}, deliver.ErasureKinds()...),
	})

	w.Revocations = revocation.NewService(revocation.Deps{
		Bus: w.Bus, Config: w.Config, Jobs: w.Jobs, Peers: w.Peers, Erasures: w.History.Ledger, Log: w.Log, PublicURL: w.process.URL(),
	})
	if err := w.Prepare(ctx, w.Revocations.Prepare); err != nil {
		return err
	}
	w.Deliveries = deliver.NewService(deliver.Deps{
		Bus: w.Bus, Config: w.Config, Jobs: w.Jobs, Peers: w.Peers, Erasures: w.History.Ledger, Log: w.Log, Transmitter: w.Revocations.Transmitter,
	})
	w.Deliveries.Routes(w.Operator)
	return w.Prepare(ctx, w.Deliveries.Prepare)
}

func (w *Wiring) wireConsole() {
	if demoRoutes := w.process.options.DemoRoutes; demoRoutes != nil {
		w.Console.Demo = true
		demoRoutes(w.Operator)
	}
	console.Mount(w.process.admin.mux)
	console.Routes(w.Operator, console.Deps{ID: w.ID, Config: w.Config, Conn: w.Bus.Conn, Verdicts: w.Verdicts, Abilities: w.Console})
}
