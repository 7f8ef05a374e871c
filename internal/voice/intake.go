package voice

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Intake takes requests for calls, and the carrier's events about them. It is
// safe for concurrent use. [wire.AsProblem] gives the caller's answer to any of its errors.
type Intake struct {
	store    *jobs.Store
	erasures *history.Ledger
	config   *config.Live
	events   *prometheus.CounterVec
}

// NewIntake returns an intake that keeps its calls in store.
func NewIntake(store *jobs.Store, erasures *history.Ledger, cfg *config.Live, metrics prometheus.Registerer) *Intake {
	events := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "fuseline_carrier_events_total",
		Help: "Webhooks from the voice carrier, by what became of them.",
	}, []string{"result"})
	for _, result := range []string{eventStored, eventIgnored, eventUnmatched, eventMalformed, eventInauthentic, eventNotStored} {
		events.WithLabelValues(result)
	}
	return &Intake{store: store, erasures: erasures, config: cfg, events: events}
}

// Prepare makes the stream of calls, so that the first request does not wait for it.
func (in *Intake) Prepare(ctx context.Context) error {
	if err := in.store.Prepare(ctx, JobKind); err != nil {
		return fmt.Errorf("prepare the store of calls: %w", err)
	}
	return nil
}

// Place stores a call, for a driver to make. Repeating a request only tells
// how far its call has come.
func (in *Intake) Place(ctx context.Context, tenant *config.Tenant, r streams.CallRequest) (streams.Accepted, error) {
	c, problem := newCall(tenant, r, time.Now())
	if problem != nil {
		return streams.Accepted{}, problem
	}
	if len(in.config.Get().Voice.Routes) == 0 {
		return streams.Accepted{}, wire.Unavailable("no voice routes are configured")
	}
	job := jobs.Job{Kind: JobKind, Queue: c.Tenant, Owner: c.Tenant, Key: jobKey(c.Tenant, c.ID)}
	if err := Put(&job, c, c.Created); err != nil {
		return streams.Accepted{}, err
	}
	job, err := in.store.Accept(ctx, c.ID, job, storedFingerprint)
	if err == nil {
		c, err = Load(&job)
	}
	if err != nil {
		return streams.Accepted{}, err
	}
	return streams.Accepted{ID: c.ID, State: View(c).State}, nil
}

func storedFingerprint(job *jobs.Job) (string, error) {
	c, err := Load(job)
	if err != nil {
		return "", err
	}
	return c.Fingerprint, nil
}

// Get tells how far one of a tenant's calls has come.
func (in *Intake) Get(ctx context.Context, tenant, id string) (streams.Call, error) {
	job, err := in.store.Get(ctx, JobKind, tenant, jobKey(tenant, id))
	if errors.Is(err, jobs.ErrNotFound) {
		return streams.Call{}, noSuchCall()
	}
	if err != nil {
		return streams.Call{}, err
	}
	c, err := Load(&job)
	if err != nil {
		return streams.Call{}, err
	}
	if c.Erased || in.erasures.Covers(RequestOf(c)) {
		return streams.Call{}, noSuchCall()
	}
	return View(c), nil
}

func noSuchCall() *streams.Problem {
	return streams.NewProblem(streams.CodeNotFound, "there is no call with this id, or it has expired")
}
