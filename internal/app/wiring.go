package app

import (
	"context"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/fuser"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/ingest"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/unheard"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/lanes"
)

// wiring makes a process's parts, once NATS can be reached.
type wiring struct {
	*Process
	parts []part
	deliveryParts

	// Every role has these.
	operator *admin.Mux
	view     *breakers.View
	fleet    *admission.Fleet
	jobs     *jobs.Store
	verdicts *verdicts.Store

	// ingest is nil unless the process has that role.
	ingest *ingest.Service
	// These are nil unless it is a fuser.
	runner    *jobs.Runner
	announcer *verdicts.Announcer
	unheard   *unheard.Reporter
}

func (w *wiring) add(when stage, name string, run func(context.Context) error) {
	w.parts = append(w.parts, part{when, name, run})
}

// servesP0 and servesOthers say what work a fuser takes besides its lanes.
func (w *wiring) servesP0() bool {
	return w.options.Roles.Fuser && slices.Contains(w.options.Lanes, lanes.P0)
}

func (w *wiring) servesOthers() bool {
	return w.options.Roles.Fuser && slices.Max(w.options.Lanes) > lanes.P0
}

func (w *wiring) wire(ctx context.Context) error {
	for _, step := range []func(context.Context) error{
		w.wireStreams, w.wireShared, w.wireIngest, w.wireFuser,
		w.wireDelivery, w.wireVoice, w.wireAudit, w.wireOpenAPI, w.wireConsole,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := w.env.Bus.Record(ctx, "", records.TypeConfig, time.Now(), w.noteConfig(nil)); err != nil {
		return err
	}
	w.admin.mux.Handle("/admin/", w.operator)
	w.admin.open()
	if w.ingest == nil {
		return nil
	}
	if err := w.ingest.Listen(); err != nil {
		return err
	}
	w.add(stageDoor, "ingest", w.ingest.Run)
	w.public.mux.Handle("/", w.ingest)
	w.public.open()
	return nil
}

// patiently calls build until NATS lets it succeed, so that roles can start in any order.
func patiently[T any](ctx context.Context, w *wiring, build func() (T, error)) (T, error) {
	for attempt := 0; ; attempt++ {
		var made T
		err := w.env.Bus.Connected()
		if err == nil {
			if made, err = build(); err == nil || !bus.Transient(err) {
				return made, err
			}
		}
		if attempt%50 == 4 {
			w.env.Log.Warn("waiting for NATS", "err", err)
		}
		if !bus.Pause(ctx, 200*time.Millisecond) {
			return made, ctx.Err()
		}
	}
}

func (w *wiring) wireStreams(ctx context.Context) error {
	_, err := patiently(ctx, w, func() (struct{}, error) { return struct{}{}, w.setUpStreams(ctx, w.env.Config.Get()) })
	w.add(stageSupport, "streams", w.keepStreams)
	quorum := bus.NewQuorum(w.env.Bus)
	w.add(stageSupport, "quorum", quorum.Run)
	w.env.Ready.Check("quorum", quorum.Check)
	return err
}

func (w *wiring) wireShared(ctx context.Context) (err error) {
	w.operator = admin.NewMux(w.env)
	if w.view, err = patiently(ctx, w, func() (*breakers.View, error) { return breakers.NewView(ctx, w.env) }); err != nil {
		return err
	}
	w.add(stageSupport, "breakers", w.view.Run)
	w.view.Routes(w.operator)

	if w.fleet, err = patiently(ctx, w, func() (*admission.Fleet, error) { return admission.NewFleet(ctx, w.env) }); err != nil {
		return err
	}
	w.add(stageSupport, "fleet", w.fleet.Run)
	w.fleet.Routes(w.operator)

	w.jobs = jobs.NewStore(w.env.Bus)
	if w.verdicts, err = patiently(ctx, w, func() (*verdicts.Store, error) { return verdicts.Open(ctx, w.env.Bus, w.jobs) }); err != nil {
		return err
	}
	holds.Routes(w.operator, w.verdicts)
	return nil
}

func (w *wiring) wireIngest(ctx context.Context) error {
	if !w.options.Roles.Ingest {
		return nil
	}
	door, err := patiently(ctx, w, func() (*admission.Door, error) { return admission.NewDoor(ctx, w.env) })
	if err != nil {
		return err
	}
	w.add(stageSupport, "admission", door.Run)
	w.ingest = ingest.New(w.env, door, w.verdicts)
	return nil
}

func (w *wiring) wireFuser(ctx context.Context) error {
	if !w.options.Roles.Fuser {
		return nil
	}
	health, err := patiently(ctx, w, func() (*breakers.Consumer, error) { return breakers.NewConsumer(ctx, w.env) })
	if err != nil {
		return err
	}
	w.add(stageSupport, "health", health.Run)
	seats := bulkhead.NewSet(w.env)
	w.add(stageSupport, "bulkheads", seats.Run)
	w.runner = jobs.NewRunner(w.jobs, w.env.ID, w.env.Log, w.env.Metrics)
	w.add(stageJobs, "jobs", w.runner.Run)
	w.wireUnheard()

	w.announcer = &verdicts.Announcer{Bus: w.env.Bus}
	f, err := patiently(ctx, w, func() (*fuser.Fuser, error) {
		return fuser.New(ctx, w.env, fuser.Parts{
			Breakers: w.view, Bulkheads: seats, Verdicts: w.verdicts, Announcer: w.announcer, Unheard: w.unheard,
			Lanes: w.options.Lanes, Alone: w.broker != nil,
		})
	})
	if err != nil {
		return err
	}
	w.add(stageWork, "fuser", f.Run)
	if w.servesOthers() {
		f.HandleJobs(w.runner)
	}
	return nil
}
