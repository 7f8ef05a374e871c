package historyapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// OperatorSearch is the body of a POST to SearchPath, whose answer is a Page.
type OperatorSearch struct {
	streams.Search
	// Tenant is empty for all tenants that the token sees.
	Tenant string `json:"tenant,omitempty"`
	// ID asks for every revision of one verification, newest first, in place of a search.
	ID string `json:"id,omitempty"`
}

func (d Deps) serveSearch(w http.ResponseWriter, r *admin.Request) error {
	ask := OperatorSearch{Search: blankSearch, ID: wire.Absent}
	if err := r.Decode(&ask, "phone", "account", "id"); err != nil {
		return err
	}
	q, problem := checkSearch(ask.Search, time.Now())
	if problem == nil && ask.ID != wire.Absent {
		if problem = wire.CheckID(ask.ID); problem == nil && ask.Search != blankSearch {
			problem = wire.Invalid("id", "goes with no other field but tenant")
		}
	}
	if problem != nil {
		return problem
	}
	var err error
	if q.Tenants, err = d.tenants(r, ask.Tenant); err != nil {
		return err
	}

	var page Page
	if ask.ID != wire.Absent {
		page, err = d.revisions(r.Context(), q.Tenants, ask.ID)
	} else {
		var found history.Page
		found, err = d.History.Search(r.Context(), q)
		page = PageOf(found)
	}
	if err == nil {
		err = r.AuditLook(ask.record(page))
	}
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, page)
	return nil
}

// record says what kind of look it is, and not at whom. An id that finds nothing is left
// out, since it may be a number or an account that was typed in the wrong place.
func (s OperatorSearch) record(found Page) records.Operator {
	look := records.Operator{Action: "history.search", Tenant: s.Tenant, Query: "all"}
	switch {
	case s.ID != wire.Absent:
		if look.Query = "id"; len(found.Verdicts) > 0 {
			look.Target = s.ID
		}
	case s.Phone != wire.Absent:
		look.Query = "phone"
	case s.Account != wire.Absent:
		look.Query = "account"
	}
	return look
}

func (d Deps) revisions(ctx context.Context, tenants []string, id string) (Page, error) {
	page := Page{Verdicts: []json.RawMessage{}}
	for _, tenant := range tenants {
		ctx, cancel := context.WithTimeout(ctx, 2*bus.AttemptTimeout)
		revisions, err := d.Verdicts.Revisions(ctx, verdicts.Key(tenant, id))
		cancel()
		if err != nil && !errors.Is(err, bus.ErrNotFound) {
			return Page{}, err
		}
		for _, r := range slices.Backward(revisions) {
			page.Verdicts = append(page.Verdicts, r.JSON)
		}
	}
	return page, nil
}
