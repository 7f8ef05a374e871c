package fuser

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
)

const (
	// maxJobsUnseated is how many jobs of a kind may wait for providers' seats at
	// once. Those that have their seats do not count, so the seats set the pace.
	maxJobsUnseated = 64
	// lanePause is how long a job waits while its order is in the lane, or no verdict can be stored.
	lanePause = 500 * time.Millisecond
)

// HandleJobs makes the fuser run holds and follow-ups. Call it before runner runs.
func (f *Fuser) HandleJobs(runner *jobs.Runner) {
	options := jobs.Options{Seats: maxJobsUnseated, SeatUntilStarted: true, Gate: f.gate, Graceful: true}
	runner.Handle(verdicts.KindHold, options, f.runJob)
	runner.Handle(verdicts.KindFollowUp, options, f.runJob)
	promauto.With(f.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "fuseline_holds", Help: "Verdicts in the fleet that are held or wait for a recheck.",
	}, func() float64 { return float64(runner.Backlog(verdicts.KindHold, "")) })
}

// WakeJobs runs the holds and follow-ups early after each reload that changes a
// provider or a feature, until ctx ends. They may wait for a provider that they
// no longer need. A job that still needs it makes no call before its time.
func (f *Fuser) WakeJobs(ctx context.Context, runner *jobs.Runner) error {
	for changed, old := f.Config.Changed(), f.Config.Get(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
		changed = f.Config.Changed()
		cfg := f.Config.Get()
		if !reflect.DeepEqual(old.Providers, cfg.Providers) || !reflect.DeepEqual(old.Features, cfg.Features) {
			runner.Hurry(verdicts.KindHold, "")
			runner.Hurry(verdicts.KindFollowUp, "")
		}
		old = cfg
	}
}

// gate says whether the jobs that wait for a provider's breaker may run.
func (f *Fuser) gate(name string) jobs.Gate {
	if gate, ours := f.gateOfConfig(name); ours {
		return gate
	}
	provider, country := verdicts.ReadGate(name)
	switch permit := f.permit(lanes.Recheck, provider, country); {
	case permit.Allowed:
		return jobs.GateOpen
	case !slices.Contains(verification.Names(verdicts.ProvidersFor(f.Config.Get(), "", country)), provider):
		return jobs.GateOpen // nobody will close its breaker, and the jobs will ask others
	case permit.NeedsProbe:
		return jobs.GateAjar
	}
	return jobs.GateShut
}

func (f *Fuser) runJob(ctx context.Context, stored *jobs.Job) (done bool, err error) {
	job, err := verdicts.ReadJob(stored)
	if err != nil {
		return false, err
	}
	o, hold := job.Order, stored.Kind == verdicts.KindHold
	if f.Verdicts.Erased(o) {
		return true, nil
	}
	if !f.canStore() {
		stored.Due, stored.WaitsFor = time.Now().Add(lanePause), nil
		return false, nil
	}
	r := &run{f: f, order: o, store: f.writer(o), work: lanes.FollowUp, arrived: time.Now(), start: start{notify: stored.Started}, calling: ctx}
	if hold {
		r.work = lanes.Recheck
		if busy, err := f.Verdicts.InLane(ctx, o); busy || err != nil {
			stored.Due, stored.WaitsFor = time.Now().Add(lanePause), nil
			return false, err
		}
	}

	due := verification.Due{Job: job, Hold: hold, Weighted: verdicts.ProvidersFor(f.Config.Get(), o.Plan.Feature, o.Country)}
	due.Found, err = r.store.Unannounced(ctx, job, hold)
	if _, due.IDReused = errors.AsType[*verdicts.IDReusedError](err); err != nil && !due.IDReused {
		return false, err
	}
	names := verification.Names(o.Plan.Providers, due.Weighted)
	due.Providers, due.Conditions = r.providers(names), f.rules.Compile(o.Plan.Rules).For(o, job.History)
	r.withholdFromJob(&due)
	job, err = r.drive(ctx, due, len(names)+len(job.Pending)+len(job.WaitingFor))
	switch {
	case errors.Is(err, verdicts.ErrErased), err == nil && job == nil:
		return true, nil
	case err != nil:
		return false, err
	}
	if err := verdicts.WriteJob(stored, job); err != nil {
		return false, err
	}
	if due.KeepPlan {
		f.awaitConfig(stored, o, r.withheld)
	}
	return false, nil
}
