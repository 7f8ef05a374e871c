// Package holds is the operator's side of the verdicts that are not final:
// listing them, and settling one.
package holds

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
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
	Rules      []string  `json:"rules,omitempty"`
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
	// Revision is the one that the operator saw. If it is set and there is a newer one, nothing is settled.
	Revision int `json:"revision,omitempty"`
}

const (
	defaultLimit  = 200
	maxLimit      = 10_000
	settleTimeout = 10 * time.Second
)

// Routes adds the holds' part of the operator API.
func Routes(mux *admin.Mux, store *verdicts.Store) {
	routes := routes{store}
	mux.Handle("GET /admin/v1/holds", admin.View, admin.OwnTenants, routes.list)
	mux.Handle("POST /admin/v1/holds/settle", admin.Cases, admin.OwnTenants, routes.settle)
}

type routes struct{ store *verdicts.Store }

func (h routes) list(w http.ResponseWriter, r *admin.Request) error {
	query := r.URL.Query()
	limit, tenant, key := defaultLimit, query.Get("tenant"), ""
	if err := r.CheckFilter(tenant); err != nil {
		return err
	}
	if text := query.Get("limit"); text != "" {
		var err error
		if limit, err = strconv.Atoi(text); err != nil || limit < 1 || limit > maxLimit {
			return wire.Invalid("limit", "must be from 1 to "+strconv.Itoa(maxLimit))
		}
	}
	if id := query.Get("id"); id != "" {
		if tenant == "" {
			return wire.Invalid("tenant", "is required with id")
		}
		key = verdicts.Key(tenant, id)
	}
	listing := Listing{Holds: []Summary{}}
	for hold, err := range h.store.Holds(r.Context(), key) {
		if err != nil {
			return err
		}
		if hold.Verdict.Final || !r.Sees(hold.Order.Tenant) || tenant != "" && tenant != hold.Order.Tenant {
			continue
		}
		if listing.More = len(listing.Holds) == limit; listing.More {
			break
		}
		listing.Holds = append(listing.Holds, summarize(hold))
	}
	wire.WriteJSON(w, http.StatusOK, listing)
	return nil
}

func summarize(hold *verification.Job) Summary {
	v := hold.Verdict
	return Summary{
		Tenant: v.Tenant, ID: v.ID, Revision: v.Revision, Feature: v.Feature, Country: v.Country, Status: v.Status, Decision: v.Decision,
		Findings: v.Findings, Unknown: v.Unknown, Rules: v.Rules, WaitingFor: hold.WaitingFor,
		Since: verification.Stamp(hold.Order.Received), Until: hold.Order.HoldEnd(),
	}
}

func (h routes) settle(w http.ResponseWriter, r *admin.Request) error {
	var ask Settlement
	if err := r.Decode(&ask); err != nil {
		return err
	}
	if err := r.CheckTenant(ask.Tenant); err != nil {
		return err
	}
	if ask.Decision != fusion.Allow && ask.Decision != fusion.StepUp && ask.Decision != fusion.Deny {
		return wire.Invalid("decision", "must be allow, step_up or deny")
	}
	if ask.Revision < 0 {
		return wire.Invalid("revision", "must be the revision that you saw, from 1")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), settleTimeout)
	defer cancel()
	settled, err := h.store.Settle(ctx, verdicts.Key(ask.Tenant, ask.ID), ask.Decision, ask.Revision, func() error {
		return r.Audit(records.Operator{Action: "hold." + string(ask.Decision), Reason: ask.Reason, Tenant: ask.Tenant, Target: ask.ID})
	})
	switch {
	case errors.Is(err, verification.ErrNotHeld):
		return streams.NewProblem(streams.CodeNotFound, "this tenant has no hold with this id; it may have ended")
	case errors.Is(err, verification.ErrRevised):
		return streams.NewProblem(streams.CodeIDConflict, "the verdict was revised meanwhile; look at it again")
	case errors.Is(err, verification.ErrUnannounced):
		return wire.Unavailable("a revision of this verdict is being published; look at it again")
	case err != nil:
		return err
	}
	wire.WriteJSON(w, http.StatusOK, summarize(settled))
	return nil
}
