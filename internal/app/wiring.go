package app

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/historyapi"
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

// Role is one job that a process can do. To add one, write a package like
// auditorrole, give it a main under cmd, and list it in package serve.
type Role struct {
	// Public says that the role needs the public listener. Wire must then set
	// Wiring.Public.
	Public bool
	// MarksFile is set by a role that has a disk. It names the file in the data folder
	// that says how far each stream had got, so that a loss shows after a restart.
	MarksFile string
	// Wire makes the role's parts and adds them to the process.
	Wire func(context.Context, *Wiring) error
}

// PublicAPI serves the public listener.
type PublicAPI interface {
	http.Handler
	// Listen starts taking requests over NATS. It is called once every role is wired.
	Listen() error
	// EndWaits is called when the public listener begins to stop. It ends the
	// requests that only wait for news.
	EndWaits()
	// Run is called only if Listen succeeded.
	Run(context.Context) error
}

// Wiring is what a role builds on: the parts that every process has.
type Wiring struct {
	// ID is unique to this run of this process, and safe in a subject.
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Ready   *Readiness
	// Alarm is for faults that cannot be alerted through NATS.
	Alarm *alerts.Alarm
	// Room fails while the disk has no room for new requests.
	Room    func() error
	DataDir string
	// Embedded says that the NATS server is in this process, and stops with it.
	Embedded bool

	Operator    *admin.Mux
	Peers       *peers.View
	Losses      *loss.Monitor
	Breakers    *breakers.View
	Fleet       *admission.Fleet
	Spend       *spend.Ledger
	Tenants     *share.Tenants
	Jobs        *jobs.Store
	History     *history.Client
	Verdicts    *verdicts.Store
	Revocations *revocation.Service
	Deliveries  *deliver.Service
	Erasures    *erasure.Service

	// A role may set these.
	Public  PublicAPI
	Console console.Abilities

	process *Process
	parts   []part
}

// Add gives the process a part to run until it stops.
func (w *Wiring) Add(when Stage, name string, run func(context.Context) error) {
	w.parts = append(w.parts, part{when, name, run})
}

// Prepare waits for NATS and calls prepare, again and again for as long as it
// fails because NATS is away. This is what lets processes start in any order.
// A part's constructor does no I/O, and leaves what needs NATS to such a function.
func (w *Wiring) Prepare(ctx context.Context, prepare func(context.Context) error) error {
	for attempt := 0; ; attempt++ {
		err := w.Bus.Connected()
		if err == nil {
			if err = prepare(ctx); err == nil || !bus.Transient(err) {
				return err
			}
		}
		if attempt%50 == 4 { // after a second, and then every ten
			w.Log.Warn("waiting for NATS", "err", err)
		}
		if !bus.Pause(ctx, 200*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// wire makes every part, and then opens the listeners to more than probes.
func (w *Wiring) wire(ctx context.Context) error {
	p := w.process
	if err := w.wireStreams(ctx); err != nil {
		return err
	}
	if err := w.wireLosses(ctx); err != nil {
		return err
	}
	if err := w.wireShared(ctx); err != nil {
		return err
	}
	for _, role := range p.options.Roles {
		if err := role.Wire(ctx, w); err != nil {
			return err
		}
	}
	historyapi.Routes(w.Operator, historyapi.Deps{Config: w.Config, History: w.History, Verdicts: w.Verdicts, Erasures: w.Erasures})
	w.wireConsole()
	w.Operator.Handle("POST "+admin.ShrinkPath, admin.Operate, admin.AllTenants, p.serveShrink)
	if err := w.wirePolicy(ctx); err != nil {
		return err
	}
	p.admin.mux.Handle("/admin/", w.Operator)
	p.admin.opened.Store(true)
	if w.Public == nil {
		return nil
	}
	if err := w.Public.Listen(); err != nil {
		return err
	}
	w.Add(StageIntake, "ingest", w.Public.Run)
	p.public.server.RegisterOnShutdown(w.Public.EndWaits)
	p.public.mux.Handle("/", w.Public)
	p.public.opened.Store(true)
	return nil
}

func (w *Wiring) wireStreams(ctx context.Context) error {
	err := w.Prepare(ctx, w.process.setUpAtStart)
	w.Add(StageSupport, "streams", w.process.keepStreams)
	w.Add(StageSupport, "quorum", w.process.quorum.Run)
	w.Add(StageSupport, "writes", w.Bus.WatchWrites)
	return err
}

// wireShared makes the parts behind the operator routes that every role serves.
func (w *Wiring) wireShared(ctx context.Context) error {
	w.Operator = admin.NewMux(w.Config, w.Bus, w.Log)

	w.Peers = peers.NewView(peers.Deps{ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics})
	if err := w.Prepare(ctx, w.Peers.Prepare); err != nil {
		return err
	}
	w.Add(StageSupport, "peers", w.Peers.Run)
	w.Peers.Routes(w.Operator)

	w.Breakers = breakers.NewView(breakers.Deps{ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics})
	if err := w.Prepare(ctx, w.Breakers.Prepare); err != nil {
		return err
	}
	w.Add(StageSupport, "breakers", w.Breakers.Run)
	w.Breakers.Routes(w.Operator)
	replay.Routes(w.Operator, w.Bus, func() string { return backtest.PolicyOf(w.Config.Get()).Hash() })

	w.Fleet = admission.NewFleet(w.Bus.Conn, w.Config, w.Log)
	if err := w.Prepare(ctx, w.Fleet.Prepare); err != nil {
		return err
	}
	w.Add(StageSupport, "fleet", w.Fleet.Run)
	w.Fleet.Routes(w.Operator)

	w.Spend = spend.NewLedger(spend.Deps{ID: w.ID, Bus: w.Bus, Config: w.Config, Log: w.Log, Metrics: w.Metrics})
	if err := w.Prepare(ctx, w.Spend.Prepare); err != nil {
		return err
	}
	w.Add(StageSupport, "spend", w.Spend.Run)
	w.Spend.Routes(w.Operator)

	w.Jobs, w.Tenants = jobs.NewStore(w.Bus), share.NewTenants(w.Config, w.Metrics)
	w.Jobs.ShareAmong(w.Tenants)
	w.History = history.NewClient(w.Bus)
	w.History.Losses = w.Losses
	if err := w.Prepare(ctx, w.History.Ledger.Prepare); err != nil {
		return err
	}
	w.Add(StageSupport, "erasures", w.History.Ledger.Run)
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
