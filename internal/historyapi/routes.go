package historyapi

import (
	"maps"
	"slices"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
)

// The operator's routes. Each is a POST, so that no number is in a URL.
const (
	SearchPath = "/admin/v1/history/search"
	CasePath   = "/admin/v1/history/case"
	NotesPath  = "/admin/v1/history/notes"
	ErasePath  = "/admin/v1/history/erase"
)

// Deps is what the routes use.
type Deps struct {
	Config   *config.Live
	History  *history.Client
	Verdicts *verdicts.Store
	Erasures *erasure.Service
}

// Routes adds history's part of the operator API.
func Routes(mux *admin.Mux, d Deps) {
	mux.Handle("POST "+SearchPath, admin.Cases, admin.OwnTenants, d.serveSearch)
	mux.Handle("POST "+CasePath, admin.Cases, admin.OwnTenants, d.serveCase)
	mux.Handle("POST "+NotesPath, admin.Cases, admin.OwnTenants, d.serveNote)
	mux.Handle("POST "+ErasePath, admin.Operate, admin.OwnTenants, d.serveErase)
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
