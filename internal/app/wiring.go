package app

import (
	"context"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/node"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/replay"
	"github.com/fuseline/fuseline/internal/revocation"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// Role is one job that a process can do.
type Role struct {
	// Public says that the role needs the public listener. Wire must then set
	// Wiring.Public.
	Public bool
	// Wire makes the role's parts and adds them to the process.
	Wire func(context.Context, *Wiring) error
}

// PublicAPI serves the public listener.
type PublicAPI interface {
	http.Handler
	// Listen starts taking requests over NATS. It is called once every role is wired.
	Listen() error
}

// Wiring is what a role builds on: the parts that every process has.
type Wiring struct {
	Env *node.Env
	// Embedded says that the NATS server is in this process, and stops with it.
	Embedded bool

	Operator    *admin.Mux
	Breakers    *breakers.View
	Fleet       *admission.Fleet
	Jobs        *jobs.Store
	Verdicts    *verdicts.Store
	Revocations *revocation.Service
	Deliveries  *deliver.Service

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

func (w *Wiring) wire(ctx context.Context) error {
	p := w.process
	if err := w.wireStreams(ctx); err != nil {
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
	w.wireConsole()
	if err := w.Env.Bus.Record(ctx, "", records.TypeConfig, time.Now(), p.noteConfig(nil)); err != nil {
		return err
	}
	p.admin.mux.Handle("/admin/", w.Operator)
	p.admin.open()
	if w.Public == nil {
		return nil
	}
	if err := w.Public.Listen(); err != nil {
		return err
	}
	p.public.mux.Handle("/", w.Public)
	p.public.open()
	return nil
}

// Prepare repeats prepare until NATS lets it succeed, so that roles can start in any order.
func (w *Wiring) Prepare(ctx context.Context, prepare func(context.Context) error) error {
	_, err := Patiently(ctx, w, func() (struct{}, error) { return struct{}{}, prepare(ctx) })
	return err
}

// Patiently calls build until NATS lets it succeed, so that roles can start in any order.
func Patiently[T any](ctx context.Context, w *Wiring, build func() (T, error)) (T, error) {
	for attempt := 0; ; attempt++ {
		var made T
		err := w.Env.Bus.Connected()
		if err == nil {
			if made, err = build(); err == nil || !bus.Transient(err) {
				return made, err
			}
		}
		if attempt%50 == 4 {
			w.Env.Log.Warn("waiting for NATS", "err", err)
		}
		if !bus.Pause(ctx, 200*time.Millisecond) {
			return made, ctx.Err()
		}
	}
}

func (w *Wiring) wireStreams(ctx context.Context) error {
	_, err := Patiently(ctx, w, func() (struct{}, error) { return struct{}{}, w.process.setUpStreams(ctx, w.Env.Config.Get()) })
	w.Add(StageSupport, "streams", w.process.keepStreams)
	quorum := bus.NewQuorum(w.Env.Bus)
	w.Add(StageSupport, "quorum", quorum.Run)
	w.Env.Ready.Check("quorum", quorum.Check)
	return err
}

func (w *Wiring) wireShared(ctx context.Context) (err error) {
	w.Operator = admin.NewMux(w.Env)
	w.Breakers = breakers.NewView(breakers.Deps{ID: w.Env.ID, Bus: w.Env.Bus, Config: w.Env.Config, Log: w.Env.Log, Metrics: w.Env.Metrics})
	if err := w.Prepare(ctx, w.Breakers.Prepare); err != nil {
		return err
	}
	w.Add(StageSupport, "breakers", w.Breakers.Run)
	w.Breakers.Routes(w.Operator)
	replay.Routes(w.Operator, w.Env.Bus)

	w.Fleet = admission.NewFleet(w.Env.Bus.Conn, w.Env.Config, w.Env.Log)
	if err := w.Prepare(ctx, w.Fleet.Prepare); err != nil {
		return err
	}
	w.Add(StageSupport, "fleet", w.Fleet.Run)
	w.Fleet.Routes(w.Operator)

	w.Jobs = jobs.NewStore(w.Env.Bus)
	if w.Verdicts, err = Patiently(ctx, w, func() (*verdicts.Store, error) { return verdicts.Open(ctx, w.Env.Bus, w.Jobs) }); err != nil {
		return err
	}
	holds.Routes(w.Operator, w.Verdicts)

	w.Revocations = revocation.NewService(revocation.Deps{
		Bus: w.Env.Bus, Config: w.Env.Config, Jobs: w.Jobs, Log: w.Env.Log, PublicURL: w.process.URL(),
	})
	if err := w.Prepare(ctx, w.Revocations.Prepare); err != nil {
		return err
	}
	w.Deliveries = deliver.NewService(deliver.Deps{
		Bus: w.Env.Bus, Config: w.Env.Config, Jobs: w.Jobs, Log: w.Env.Log, Transmitter: w.Revocations.Transmitter,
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
	console.Routes(w.Operator, console.Deps{ID: w.Env.ID, Config: w.Env.Config, Conn: w.Env.Bus.Conn, Verdicts: w.Verdicts, Abilities: w.Console})
}
