package app

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/loss"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/revocation"
	"github.com/fuseline/fuseline/internal/share"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/internal/verdicts"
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

// PreparedPart is a part that needs something of NATS before it can run.
type PreparedPart interface {
	Prepare(context.Context) error
	Run(context.Context) error
}

// AddPrepared is Prepare and then Add.
func (w *Wiring) AddPrepared(ctx context.Context, when Stage, name string, part PreparedPart) error {
	if err := w.Prepare(ctx, part.Prepare); err != nil {
		return err
	}
	w.Add(when, name, part.Run)
	return nil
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
	w.Operator = admin.NewMux(w.Config, w.Bus, w.Log)
	for _, wire := range []func(context.Context) error{w.wireStreams, w.wireLosses, w.wireFleet, w.wireStores} {
		if err := wire(ctx); err != nil {
			return err
		}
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
	w.Add(stageIntake, "ingest", w.Public.Run)
	p.public.server.RegisterOnShutdown(w.Public.EndWaits)
	p.public.mux.Handle("/", w.Public)
	p.public.opened.Store(true)
	return nil
}
