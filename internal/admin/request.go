package admin

import (
	"net/http"
	"slices"
	"strconv"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
)

// Request is a request from a known token.
type Request struct {
	*http.Request
	// Operator is the token's name.
	Operator string

	token  config.Token
	config *config.Config
	bus    *bus.Bus
	w      http.ResponseWriter
}

// Decode reads the JSON body into v, as [wire.Unmarshal] does.
func (r *Request) Decode(v any, notNull ...string) error {
	body, problem := wire.ReadBody(r.w, r.Request)
	if problem == nil {
		problem = wire.Unmarshal(body, v, notNull...)
	}
	if problem != nil {
		return problem
	}
	return nil
}

// Role is the token's role.
func (r *Request) Role() string { return r.token.Role }

// Permissions lists what the token's role allows.
func (r *Request) Permissions() []Permission { return slices.Clone(permissions[r.token.Role]) }

// Can reports whether the token has a permission, for a route that shows some roles more.
func (r *Request) Can(p Permission) bool { return slices.Contains(permissions[r.token.Role], p) }

// Confined reports whether the token sees only some tenants.
func (r *Request) Confined() bool { return r.token.Confined() }

// Tenants lists the tenants that the token is confined to. It is nil if the token sees all of them.
func (r *Request) Tenants() []string { return slices.Clone(r.token.Tenants) }

// Sees reports whether the token may know of a tenant. A confined token does not see "", which is no tenant's.
func (r *Request) Sees(tenant string) bool {
	return !r.Confined() || slices.Contains(r.token.Tenants, tenant)
}

// CheckTenant refuses a tenant that the token does not see. Call it before looking
// anything up, so that the answer is the same whether or not the thing exists.
func (r *Request) CheckTenant(tenant string) error {
	if !r.Sees(tenant) {
		return forbidden("%s", confinement(r.token))
	}
	return nil
}

// CheckFilter is CheckTenant for a tenant that may be left out, to mean all that the token sees.
func (r *Request) CheckFilter(tenant string) error {
	if tenant == "" {
		return nil
	}
	return r.CheckTenant(tenant)
}

// Narrow gives the tenants that a query is about: those that it names, or else those that
// the token is confined to. Nil means all. It refuses a tenant that the token does not see.
func (r *Request) Narrow(named ...string) ([]string, error) {
	named = slices.DeleteFunc(slices.Clone(named), func(tenant string) bool { return tenant == "" })
	if len(named) == 0 {
		return r.Tenants(), nil
	}
	for _, tenant := range named {
		if err := r.CheckTenant(tenant); err != nil {
			return nil, err
		}
	}
	return named, nil
}

// UnknownTenantHeader has, in quotes, each tenant that a query named and the config lacks.
const UnknownTenantHeader = "Fuseline-Unknown-Tenant"

// MarkUnknown sets [UnknownTenantHeader]. Such a tenant may be misspelt, but is not
// refused, since one that was removed from the config still has its data.
func (r *Request) MarkUnknown(named ...string) {
	for _, tenant := range named {
		if tenant != "" && r.Sees(tenant) && r.config.Tenants[tenant] == nil {
			r.w.Header().Add(UnknownTenantHeader, strconv.QuoteToASCII(tenant))
		}
	}
}
