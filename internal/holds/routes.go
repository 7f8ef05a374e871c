package holds

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Summary is a hold as operators see it, without the number.
type Summary struct {
	Tenant     string    `json:"tenant"`
	ID         string    `json:"id"`
	Revision   int       `json:"revision"`
	Feature    string    `json:"feature"`
	Country    string    `json:"country"`
	Status     string    `json:"status"`
	Decision   string    `json:"decision"`
	Findings   []string  `json:"findings"`
	Unknown    []string  `json:"unknown"`
	WaitingFor []string  `json:"waiting_for,omitempty"`
	Since      time.Time `json:"since"`
	Until      time.Time `json:"until"`
}

// Listing is the answer of GET /admin/v1/holds.
type Listing struct {
	Holds []Summary `json:"holds"`
	// More is set when the limit cut the list short.
	More bool `json:"more"`
}

// Settlement is the body of POST /admin/v1/holds/settle.
type Settlement struct {
	Tenant   string          `json:"tenant"`
	ID       string          `json:"id"`
	Decision fusion.Decision `json:"decision"`
	Reason   string          `json:"reason"`
}

const (
	defaultLimit  = 200
	maxLimit      = 10_000
	settleTimeout = 10 * time.Second
)

// Routes adds the holds' part of the operator API.
func (k *Keeper) Routes(mux *admin.Mux) {
	mux.View("GET /admin/v1/holds", k.list)
	mux.Act("POST /admin/v1/holds/settle", k.settle)
}

func (k *Keeper) list(w http.ResponseWriter, r *admin.Request) error {
	limit, tenant := defaultLimit, r.URL.Query().Get("tenant")
	if text := r.URL.Query().Get("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > maxLimit {
			return wire.Invalid("limit", "must be from 1 to "+strconv.Itoa(maxLimit))
		}
	}
	listing := Listing{Holds: []Summary{}}
	for job, err := range k.jobs.List(r.Context(), kind, "") {
		if err != nil {
			return err
		}
		s, err := readState(&job)
		if err != nil {
			return err
		}
		if s.kept.Final || tenant != "" && tenant != s.Order.Tenant {
			continue
		}
		if listing.More = len(listing.Holds) == limit; listing.More {
			break
		}
		listing.Holds = append(listing.Holds, summarize(s))
	}
	wire.WriteJSON(w, http.StatusOK, listing)
	return nil
}

func summarize(s *state) Summary {
	v := s.kept
	return Summary{
		Tenant: v.Tenant, ID: v.ID, Revision: v.Revision, Feature: v.Feature, Country: v.Country, Status: v.Status, Decision: v.Decision,
		Findings: v.Findings, Unknown: v.Unknown, WaitingFor: s.WaitingFor, Since: verdicts.Stamp(s.Order.Received), Until: s.Until,
	}
}

var errNoHold = streams.NewProblem(streams.CodeNotFound, "this tenant has no hold with this id; it may have ended")

// settle stores the operator's revision itself, so that it either wins against
// a recheck or is refused, and leaves announcing it to the hold's job.
func (k *Keeper) settle(w http.ResponseWriter, r *admin.Request) error {
	var ask Settlement
	if err := r.Decode(&ask); err != nil {
		return err
	}
	if ask.Decision != fusion.Allow && ask.Decision != fusion.StepUp && ask.Decision != fusion.Deny {
		return wire.Invalid("decision", "must be allow, step_up or deny")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), settleTimeout)
	defer cancel()
	key := verdicts.Key(ask.Tenant, ask.ID)
	s, last, err := k.open(ctx, key)
	if err != nil {
		return err
	}
	next, err := settled(s.Order, s.kept, ask.Decision, verdicts.CauseOperator)
	if err != nil {
		return err
	}
	if err := r.Audit(bus.OperatorRecord{Action: "hold." + string(ask.Decision), Reason: ask.Reason, Tenant: ask.Tenant, Target: ask.ID}); err != nil {
		return err
	}
	err = verdicts.Store(ctx, k.env.Bus, key, next, last)
	if errors.Is(err, bus.ErrConflict) {
		return streams.NewProblem(streams.CodeIDConflict, "the verdict was revised meanwhile; look at it again")
	}
	if err != nil {
		return err
	}
	s.keep(next)
	err = k.jobs.Modify(ctx, kind, "", key, func(j *jobs.Job) error {
		s.Unannounced = true
		return s.writeTo(j, 0)
	})
	if err != nil && !errors.Is(err, jobs.ErrNotFound) {
		k.env.Log.Warn("a settled hold will be announced at its next review", "err", err)
	}
	wire.WriteJSON(w, http.StatusOK, summarize(s))
	return nil
}

// open gives a hold that can still be settled, and its verdict's sequence.
func (k *Keeper) open(ctx context.Context, key string) (s *state, last uint64, err error) {
	if s, err = k.get(ctx, key); errors.Is(err, bus.ErrNotFound) {
		return nil, 0, errNoHold
	} else if err != nil {
		return nil, 0, err
	}
	busy, err := k.inLane(ctx, s.Order)
	if err != nil {
		return nil, 0, err
	}
	stored, err := k.stored(ctx, s)
	switch {
	case err != nil:
		return nil, 0, err
	case s.kept.Final || stored != nil && stored.Final:
		return nil, 0, errNoHold
	case s.Unannounced, stored == nil && busy, stored != nil && stored.Revision < s.kept.Revision:
		return nil, 0, wire.Unavailable("a revision of this verdict is being published; look at it again")
	case stored == nil:
		return s, 0, nil
	}
	s.keep(stored)
	return s, stored.Seq, nil
}
