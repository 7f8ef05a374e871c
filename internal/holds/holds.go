// Package holds is the review queue: the operator's side of the verdicts that are not
// final. It lists them, shows one, has its providers asked again, and settles it.
package holds

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Summary is a hold as any operator sees it, with no personal data.
type Summary struct {
	Tenant   string   `json:"tenant"`
	ID       string   `json:"id"`
	Revision int      `json:"revision"`
	Feature  string   `json:"feature"`
	Country  string   `json:"country"`
	Status   string   `json:"status"`
	Decision string   `json:"decision"`
	Findings []string `json:"findings"`
	Unknown  []string `json:"unknown"`
	Rules    []string `json:"rules,omitempty"`
	// WaitingFor are the providers whose return calls for a recheck. With none, there is no recheck.
	WaitingFor []string `json:"waiting_for,omitempty"`
	// NeedsOperator is set for a hold that no clean answer releases, rechecked or not.
	NeedsOperator bool      `json:"needs_operator,omitempty"`
	Since         time.Time `json:"since"`
	Until         time.Time `json:"until"`
	// EndsAs is the decision that becomes final at Until, unless something ends the wait sooner.
	EndsAs string `json:"ends_as,omitempty"`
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

const settleTimeout = 10 * time.Second

// Deps are what the routes work with.
type Deps struct {
	Config   *config.Live
	Verdicts *verdicts.Store
	Budgets  admission.Budgets
}

type routes struct{ Deps }

// Routes adds the holds' part of the operator API.
func Routes(mux *admin.Mux, deps Deps) {
	routes := routes{deps}
	mux.Handle("GET /admin/v1/holds", admin.View, admin.OwnTenants, routes.list)
	mux.Handle("GET /admin/v1/holds/case", admin.Cases, admin.OwnTenants, routes.showCase)
	mux.Handle("POST /admin/v1/holds/recheck", admin.Cases, admin.OwnTenants, routes.recheck)
	mux.Handle("POST /admin/v1/holds/settle", admin.Cases, admin.OwnTenants, routes.settle)
}

func summarize(hold *verification.Job) Summary {
	v := hold.Verdict
	s := Summary{
		Tenant: v.Tenant, ID: v.ID, Revision: v.Revision, Feature: v.Feature, Country: v.Country, Status: v.Status, Decision: v.Decision,
		Findings: v.Findings, Unknown: v.Unknown, Rules: v.Rules, WaitingFor: hold.Awaited(), NeedsOperator: hold.NeedsOperator(),
		Since: verification.Stamp(hold.Order.Received), Until: hold.Order.HoldEnd(),
	}
	if !v.Final {
		s.EndsAs = string(hold.ExpiresAs())
	}
	return s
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
	settled, err := h.Verdicts.Settle(ctx, verdicts.Key(ask.Tenant, ask.ID), ask.Decision, ask.Revision, func(o *verification.Order) error {
		if err := checkReason(r, ask.Reason, o); err != nil {
			return err
		}
		return r.Audit(records.Operator{Action: "hold." + string(ask.Decision), Reason: ask.Reason, Tenant: ask.Tenant, Target: ask.ID})
	})
	if err != nil {
		return explain(err)
	}
	wire.WriteJSON(w, http.StatusOK, summarize(settled))
	return nil
}

// checkReason keeps the number and the account, which whoever settles has in view, out of the audit log.
func checkReason(r *admin.Request, reason string, o *verification.Order) error {
	number := o.Phone
	if r.Can(admin.Operate) { // the first release took any reason from an operator, and had no accounts
		number = ""
	}
	return admin.CheckImpersonal(reason, number, o.Account)
}

// explain turns the store's refusals into answers.
func explain(err error) error {
	switch {
	case errors.Is(err, verification.ErrNotHeld):
		return streams.NewProblem(streams.CodeNotFound, "this tenant has no hold with this id; it may have ended")
	case errors.Is(err, verification.ErrRevised):
		return streams.NewProblem(streams.CodeIDConflict, "the verdict was revised meanwhile; look at it again")
	case errors.Is(err, verification.ErrRechecking):
		return streams.NewProblem(streams.CodeIDConflict, "the providers are being asked about it; look at it again when they have answered")
	case errors.Is(err, verification.ErrUnannounced):
		return wire.Unavailable("a revision of this verdict is being published; look at it again")
	case errors.Is(err, verification.ErrRunning):
		return wire.Unavailable("the providers were not asked, because a fuser is still at work on this verdict; ask again")
	case errors.Is(err, verdicts.ErrRecheckDropped):
		return wire.Unavailable("the providers were not asked, perhaps because a fuser of an older release took the hold; ask again")
	}
	return err
}
