package historyapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// caseTimeout leaves time to give up on a silent archivist, and still show what a hold has.
const caseTimeout = 20 * time.Second

// CaseID is the body of a POST to CasePath, whose answer is a Case.
type CaseID struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
}

// Case is one verification, whole.
type Case struct {
	// Revisions are newest first, and there is at least one.
	Revisions []ExplainedRevision `json:"revisions"`
	// Archive says whether the rest could be read. Unless it is "kept", there is no feedback
	// or note, and early revisions and some of the cost may be missing.
	Archive ArchiveState `json:"archive"`
	// Cost is by provider, at the prices of its time.
	Cost      money.Bill   `json:"cost,omitempty"`
	TotalCost money.Amount `json:"total_cost"`
	Currency  string       `json:"currency,omitempty"`
	// Feedback and Notes are oldest first.
	Feedback []Feedback     `json:"feedback"`
	Notes    []history.Note `json:"notes"`
}

// ArchiveState is what history has of a verification.
type ArchiveState string

// The values of an ArchiveState.
const (
	ArchiveKept        ArchiveState = "kept"
	ArchiveExpired     ArchiveState = "expired"     // only its hold has it
	ArchiveUnavailable ArchiveState = "unavailable" // no archivist answers
	ArchiveNone        ArchiveState = "none"        // the fleet runs no archivist
)

// ExplainedRevision is a revision with the decision table's account of it.
type ExplainedRevision struct {
	Verdict streams.Verdict `json:"verdict"`
	// ConfigHash names the config that it was decided under. The first release did not store it.
	ConfigHash string `json:"config_hash,omitempty"`
	// Policy says what became of that config. If it is "unknown", Rules has only the names of those that held.
	Policy PolicyState          `json:"policy"`
	Rules  []fusion.Explanation `json:"rules,omitempty"`
}

// PolicyState is how the config of a verdict relates to the one in force.
type PolicyState string

const (
	policyCurrent PolicyState = "current"
	policyEarlier PolicyState = "earlier"
	policyUnknown PolicyState = "unknown"
)

// Feedback is what a tenant said that a verification turned out to be.
type Feedback struct {
	Outcome string    `json:"outcome"`
	At      time.Time `json:"at"`
}

var errNoCase = streams.NewProblem(streams.CodeNotFound, "this tenant has no verification with this id; it may have expired or been erased")

// check refuses a tenant that the token does not see, before anything is looked up.
func (c CaseID) check(r *admin.Request) error {
	if c.Tenant == "" {
		return wire.Invalid("tenant", "is required")
	}
	if problem := wire.CheckID(c.ID); problem != nil {
		return problem
	}
	return r.CheckTenant(c.Tenant)
}

// record is for a verification that has been found. Until then the fields may hold a number
// or an account that was typed in the wrong place, which the audit log would keep for ever.
func (c CaseID) record(action string) records.Operator {
	return records.Operator{Action: action, Tenant: c.Tenant, Target: c.ID}
}

func (d Deps) whole(ctx context.Context, c CaseID) (verdicts.Whole, error) {
	whole, err := d.Verdicts.Whole(ctx, verdicts.Key(c.Tenant, c.ID))
	if errors.Is(err, bus.ErrNotFound) {
		err = errNoCase
	}
	return whole, err
}

func (d Deps) serveCase(w http.ResponseWriter, r *admin.Request) error {
	var ask CaseID
	if err := r.Decode(&ask); err != nil {
		return err
	}
	if err := ask.check(r); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), caseTimeout)
	defer cancel()
	whole, err := d.whole(ctx, ask)
	if err != nil {
		return err
	}
	if err := r.AuditLook(ask.record("history.case")); err != nil {
		return err
	}
	found, err := d.caseOf(ctx, whole)
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, found)
	return nil
}

func (d Deps) caseOf(ctx context.Context, whole verdicts.Whole) (Case, error) {
	cfg := d.Config.Get()
	c := Case{
		Archive: archiveStateOf(whole), Currency: cfg.Currency, Cost: whole.Archived.Cost(),
		Feedback: []Feedback{}, Notes: append([]history.Note{}, whole.Archived.Notes...),
	}
	for _, f := range whole.Archived.Feedback {
		c.Feedback = append(c.Feedback, Feedback{f.Outcome, f.At})
	}
	for _, found := range slices.Backward(whole.Revisions) {
		explained, err := d.explain(ctx, cfg, whole.Plan, found)
		if err != nil {
			return Case{}, err
		}
		c.Revisions = append(c.Revisions, explained)
		if c.Archive != ArchiveKept {
			c.Cost = c.Cost.Add(found.Cost)
		}
	}
	c.TotalCost = c.Cost.Total()
	return c, nil
}

func archiveStateOf(whole verdicts.Whole) ArchiveState {
	switch {
	case errors.Is(whole.NoAnswer, history.ErrNoArchivist):
		return ArchiveNone
	case whole.NoAnswer != nil:
		return ArchiveUnavailable
	case len(whole.Archived.Revisions) == 0:
		return ArchiveExpired
	}
	return ArchiveKept
}

func (d Deps) explain(ctx context.Context, cfg *config.Config, held *verification.Plan, found verdicts.Found) (ExplainedRevision, error) {
	plan, err := d.Verdicts.PlanOf(ctx, found, cfg, held)
	if plan == nil {
		return ExplainedRevision{Verdict: found.Verdict, ConfigHash: found.ConfigHash, Policy: policyUnknown, Rules: found.Outline()}, err
	}
	e := ExplainedRevision{Verdict: found.Verdict, ConfigHash: plan.ConfigHash, Policy: policyEarlier, Rules: found.Explain(plan)}
	if plan.ConfigHash == cfg.Hash {
		e.Policy = policyCurrent
	}
	return e, nil
}
