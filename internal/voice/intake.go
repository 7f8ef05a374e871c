package voice

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/internal/voice/telnyx"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// EventsPath is where the public listener takes Telnyx's webhooks.
const EventsPath = "/v1/carrier-events/telnyx"

// What becomes of a carrier's event.
const (
	eventStored      = "stored"
	eventIgnored     = "ignored" // a repeat, or of no use to us
	eventUnmatched   = "unmatched"
	eventMalformed   = "malformed"
	eventInauthentic = "inauthentic"
	eventNotStored   = "not_stored"
)

var (
	errNotOurs    = errors.New("not a leg that we placed")
	errNothingNew = errors.New("nothing new")
)

// Intake takes requests for calls, and the carrier's events about them. It is
// safe for concurrent use.
type Intake struct {
	store  *jobs.Store
	config *config.Live
	events *prometheus.CounterVec
}

// NewIntake returns an intake that keeps its calls in store.
func NewIntake(store *jobs.Store, cfg *config.Live, metrics prometheus.Registerer) *Intake {
	events := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "fuseline_carrier_events_total",
		Help: "Webhooks from the voice carrier, by what became of them.",
	}, []string{"result"})
	for _, result := range []string{eventStored, eventIgnored, eventUnmatched, eventMalformed, eventInauthentic, eventNotStored} {
		events.WithLabelValues(result)
	}
	return &Intake{store: store, config: cfg, events: events}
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
func (in *Intake) Place(ctx context.Context, tenant *config.Tenant, r streams.CallRequest) (streams.Accepted, *streams.Problem) {
	c, problem := newCall(tenant, r, time.Now())
	if problem != nil {
		return streams.Accepted{}, problem
	}
	if len(in.config.Get().Voice.Routes) == 0 {
		return streams.Accepted{}, wire.Unavailable("no voice routes are configured")
	}
	job := jobs.Job{Kind: JobKind, Queue: c.Tenant, Key: jobKey(c.Tenant, c.ID)}
	if err := Put(&job, c, c.Created); err != nil {
		return streams.Accepted{}, wire.AsProblem(err)
	}
	job, err := in.store.Accept(ctx, c.ID, job, storedFingerprint)
	if err == nil {
		c, err = Load(&job)
	}
	if err != nil {
		return streams.Accepted{}, wire.AsProblem(err)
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
func (in *Intake) Get(ctx context.Context, tenant, id string) (streams.Call, *streams.Problem) {
	c, err := in.find(ctx, tenant, id)
	switch {
	case errors.Is(err, jobs.ErrNotFound):
		return streams.Call{}, streams.NewProblem(streams.CodeNotFound, "there is no call with this id, or it has expired")
	case err != nil:
		return streams.Call{}, wire.AsProblem(err)
	default:
		return View(c), nil
	}
}

func (in *Intake) find(ctx context.Context, tenant, id string) (*call.Call, error) {
	job, err := in.store.Get(ctx, JobKind, tenant, jobKey(tenant, id))
	if err != nil {
		return nil, err
	}
	return Load(&job)
}

// Receive takes a webhook, and returns nil once whatever it adds to a call is
// stored. An authentic event about somebody else's call is no error, since the
// carrier would only send it again.
func (in *Intake) Receive(ctx context.Context, header http.Header, body []byte) *streams.Problem {
	result, problem := in.receive(ctx, header, body)
	in.events.WithLabelValues(result).Inc()
	return problem
}

func (in *Intake) receive(ctx context.Context, header http.Header, body []byte) (string, *streams.Problem) {
	cfg := in.config.Get()
	signers := signersOf(cfg, header, body)
	if len(signers) == 0 {
		return eventInauthentic, streams.NewProblem(streams.CodeUnauthorized, "the signature is missing, wrong, or more than 5 minutes from now")
	}
	state, event, err := telnyx.ParseEvent(body)
	if errors.Is(err, telnyx.ErrIrrelevant) {
		return eventIgnored, nil
	} else if err != nil {
		return eventMalformed, streams.NewProblem(streams.CodeInvalidRequest, err.Error())
	}
	switch err := in.hear(ctx, cfg, signers, state, event); {
	case err == nil:
		return eventStored, nil
	case errors.Is(err, errNothingNew):
		return eventIgnored, nil
	case errors.Is(err, errNotOurs), errors.Is(err, jobs.ErrNotFound):
		return eventUnmatched, nil
	default:
		return eventNotStored, wire.AsProblem(err)
	}
}

// signersOf names the routes whose account signed a webhook.
func signersOf(cfg *config.Config, header http.Header, body []byte) (routes []string) {
	now, signedBy := time.Now(), map[config.Secret]bool{}
	for _, route := range cfg.Voice.Routes {
		encoded := route.Credentials.PublicKey
		if _, checked := signedBy[encoded]; !checked {
			key, err := base64.StdEncoding.DecodeString(encoded.Reveal())
			signedBy[encoded] = err == nil && telnyx.Authentic(key, header, body, now)
		}
		if signedBy[encoded] {
			routes = append(routes, route.Name)
		}
	}
	return routes
}

func (in *Intake) hear(ctx context.Context, cfg *config.Config, signers []string, state string, event call.Event) error {
	var ref legRef
	if json.Unmarshal([]byte(state), &ref) != nil || ref.Key == "" {
		return errNotOurs
	}
	return in.store.Modify(ctx, JobKind, ref.Tenant, ref.Key, func(job *jobs.Job) error {
		c, err := Load(job)
		if err != nil {
			return err
		}
		if c.Nonce != ref.Nonce || !c.Owns(ref.Leg, event) {
			return errNotOurs
		}
		leg := c.Legs[ref.Leg]
		if route := RouteOf(cfg, leg.Name, leg.Account); route == nil || !slices.Contains(signers, route.Name) {
			return errNotOurs
		}
		now := time.Now()
		if !c.Hear(now, ref.Leg, event) {
			return errNothingNew
		}
		return Put(job, c, now)
	})
}
