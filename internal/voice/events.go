package voice

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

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
	switch err := in.addEvent(ctx, cfg, signers, state, event); {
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

func (in *Intake) addEvent(ctx context.Context, cfg *config.Config, signers []string, state string, event call.Event) error {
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
		if !c.AddEvent(now, ref.Leg, event) {
			return errNothingNew
		}
		return Put(job, c, now)
	})
}
