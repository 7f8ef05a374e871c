package historyapi

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// The operator's routes. Each is a POST, so that no number is in a URL.
const (
	SearchPath = "/admin/v1/history/search"
	CasePath   = "/admin/v1/history/case"
	NotesPath  = "/admin/v1/history/notes"
	ErasePath  = "/admin/v1/history/erase"
)

// OperatorSearch is the body of a POST to SearchPath, whose answer is a Page.
type OperatorSearch struct {
	streams.Search
	// Tenant is empty for all tenants that the token sees.
	Tenant string `json:"tenant,omitempty"`
	// ID asks for every revision of one verification, newest first, in place of a search.
	ID string `json:"id,omitempty"`
}

// OperatorErasure is the body of a POST to ErasePath, whose answer is a streams.Erased.
type OperatorErasure struct {
	streams.Erasure
	// Tenant is empty for all tenants that the token sees.
	Tenant string `json:"tenant,omitempty"`
	Reason string `json:"reason"`
}

// EraseTimeout bounds the erasure of one person in one tenant.
const EraseTimeout = 30 * time.Second

// Deps is what the routes use.
type Deps struct {
	Config   *config.Live
	History  *history.Client
	Verdicts *verdicts.Store
	Erasures *erasure.Service
}

// Routes adds history's part of the operator API.
func Routes(mux *admin.Mux, d Deps) {
	mux.Handle("POST "+SearchPath, admin.Cases, admin.OwnTenants, d.search)
	mux.Handle("POST "+CasePath, admin.Cases, admin.OwnTenants, d.serveCase)
	mux.Handle("POST "+NotesPath, admin.Cases, admin.OwnTenants, d.serveNote)
	mux.Handle("POST "+ErasePath, admin.Operate, admin.OwnTenants, d.erase)
}

func (d Deps) search(w http.ResponseWriter, r *admin.Request) error {
	ask := OperatorSearch{Search: blankSearch, ID: wire.Absent}
	if err := r.Decode(&ask); err != nil {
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

// tenants gives the one that is named, or else all that the token sees. A tenant that has
// been removed is known by its history. Any other name is refused, so that a typing
// mistake does not read as "nothing is kept".
func (d Deps) tenants(r *admin.Request, named string) ([]string, error) {
	if err := r.CheckFilter(named); err != nil {
		return nil, err
	}
	configured := d.Config.Get().Tenants
	if named == "" {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(configured)), func(tenant string) bool { return !r.Sees(tenant) }), nil
	}
	if configured[named] == nil {
		kept, err := d.History.Search(r.Context(), history.Search{Tenants: []string{named}, Limit: 1})
		if err != nil {
			return nil, err
		}
		if len(kept.Revisions) == 0 && kept.Next == "" {
			return nil, wire.Invalid("tenant", "is not in the config, and has no history")
		}
	}
	return []string{named}, nil
}

func (d Deps) erase(w http.ResponseWriter, r *admin.Request) error {
	ask := OperatorErasure{Erasure: blankErasure}
	if err := r.Decode(&ask); err != nil {
		return err
	}
	person, problem := checkErasure(ask.Erasure)
	if problem != nil {
		return problem
	}
	reason, err := admin.CheckReason(ask.Reason)
	if err != nil {
		return err
	}
	if err := admin.CheckImpersonal(reason, person.Phone, person.Account); err != nil {
		return err
	}
	tenants, err := d.tenants(r, ask.Tenant)
	if err != nil {
		return err
	}
	var total streams.Erased
	for _, tenant := range tenants {
		// An erasure that has begun is finished even if the operator hangs up.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), EraseTimeout)
		erased, err := d.Erasures.Erase(ctx, erasure.Request{Tenant: tenant, Phone: person.Phone, Account: person.Account, By: r.Operator, Reason: reason})
		cancel()
		if err != nil {
			return err
		}
		total.Erased += erased
	}
	wire.WriteJSON(w, http.StatusOK, total)
	return nil
}
