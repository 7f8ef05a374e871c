package holds

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// Case is a hold with the personal data that deciding it takes. It is the answer of
// GET /admin/v1/holds/case and of POST /admin/v1/holds/recheck.
type Case struct {
	Hold Summary `json:"hold"`
	// Final is set if the hold ended while the providers were asked.
	Final    bool            `json:"final"`
	Phone    string          `json:"phone"`
	Account  string          `json:"account,omitempty"`
	Metadata json.RawMessage `json:"metadata"`
	// Recheck is the latest that an operator asked for.
	Recheck *Recheck `json:"recheck,omitempty"`
}

// Recheck is what the providers said when an operator had them asked.
type Recheck struct {
	AskedAt time.Time `json:"asked_at"`
	// EndedAt is left out, and Answers is empty, until every call has ended.
	EndedAt time.Time `json:"ended_at,omitzero"`
	Answers []Answer  `json:"answers"`
}

// Answer is what one provider said.
type Answer struct {
	Provider string `json:"provider"`
	// Result is bad_news, clean, partly_heard, no_data or not_heard.
	Result string `json:"result"`
	// Findings are the facts that it calls bad, and Clean those that it rules out.
	Findings  []string  `json:"findings"`
	Clean     []string  `json:"clean"`
	SwappedAt time.Time `json:"swapped_at,omitzero"`
	// Reason is as in a verdict's signal.
	Reason string `json:"reason,omitempty"`
}

// RecheckOrder is the body of POST /admin/v1/holds/recheck.
type RecheckOrder struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
}

func (h routes) showCase(w http.ResponseWriter, r *admin.Request) error {
	hold, err := h.find(r, r.URL.Query().Get("tenant"), r.URL.Query().Get("id"))
	if err != nil {
		return err
	}
	if err := r.AuditLook(records.Operator{Action: "hold.show", Tenant: hold.Order.Tenant, Target: hold.Order.ID}); err != nil {
		return err
	}
	writeCase(w, hold)
	return nil
}

func (h routes) recheck(w http.ResponseWriter, r *admin.Request) error {
	var ask RecheckOrder
	if err := r.Decode(&ask); err != nil {
		return err
	}
	hold, err := h.find(r, ask.Tenant, ask.ID)
	if err != nil {
		return err
	}
	if err := h.checkBudget(hold.Order); err != nil {
		return err
	}
	if err := r.AuditLook(records.Operator{Action: "hold.recheck", Tenant: ask.Tenant, Target: ask.ID}); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), verification.ManualRecheckWait)
	defer cancel()
	if hold, err = h.Verdicts.Recheck(ctx, hold); err != nil {
		return explain(err)
	}
	writeCase(w, hold)
	return nil
}

func (h routes) find(r *admin.Request, tenant, id string) (*verification.Job, error) {
	switch {
	case tenant == "":
		return nil, wire.Invalid("tenant", "is required")
	case id == "":
		return nil, wire.Invalid("id", "is required")
	}
	if err := r.CheckTenant(tenant); err != nil {
		return nil, err
	}
	hold, err := h.Verdicts.Hold(r.Context(), verdicts.Key(tenant, id))
	return hold, explain(err)
}

// checkBudget refuses what admission would refuse of a new request. The fuser sees to the providers' budgets.
func (h routes) checkBudget(o *verification.Order) error {
	tenant := h.Config.Get().Tenants[o.Tenant]
	if tenant == nil || o.Class == lanes.P0 {
		return nil
	}
	if until, spent := h.Budgets.TenantSpent(tenant); spent {
		return admission.BudgetSpent(until)
	}
	return nil
}

func writeCase(w http.ResponseWriter, hold *verification.Job) {
	v := hold.Verdict
	c := Case{Hold: summarize(hold), Final: v.Final, Phone: v.Phone, Account: v.Account, Metadata: v.Metadata}
	if m := hold.Manual; m != nil {
		c.Recheck = &Recheck{AskedAt: m.AskedAt, EndedAt: m.EndedAt, Answers: answersIn(m)}
	}
	w.Header().Set("Cache-Control", "no-store")
	wire.WriteJSON(w, http.StatusOK, c)
}

// answersIn counts only live answers as heard. The signals may be a revision's, in
// which a fallback or an earlier answer can stand in for a provider.
func answersIn(m *verification.ManualRecheck) []Answer {
	answers := []Answer{}
	for _, s := range m.Signals {
		answers = append(answers, answerOf(s, slices.Contains(m.Unheard, s.Provider)))
	}
	for _, s := range m.Signals {
		if s.Source == verification.SourceFallback && !slices.ContainsFunc(answers, func(a Answer) bool { return a.Provider == s.Via }) {
			s.Provider, s.Source, s.Reason = s.Via, verification.SourceLive, ""
			answers = append(answers, answerOf(s, slices.Contains(m.Unheard, s.Provider)))
		}
	}
	return answers
}

func answerOf(s streams.Signal, unheard bool) Answer {
	a := Answer{Provider: s.Provider, Result: "not_heard", Findings: []string{}, Clean: []string{}, Reason: s.Reason}
	if s.Source != verification.SourceLive {
		if s.Reason == string(verification.ReasonNoData) {
			if a.Reason = ""; !unheard {
				a.Result = "no_data"
			}
		}
		return a
	}
	for _, fact := range slices.Sorted(maps.Keys(s.Facts)) {
		if s.Facts[fact] {
			a.Findings = append(a.Findings, fact)
		} else {
			a.Clean = append(a.Clean, fact)
		}
	}
	switch a.SwappedAt = s.SwappedAt; {
	case len(a.Findings) > 0:
		a.Result = "bad_news"
	case unheard || s.Reason != "":
		a.Result = "partly_heard"
	default:
		a.Result = "clean"
	}
	return a
}
