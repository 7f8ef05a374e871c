package admin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Permission is what a route needs of a token's role.
type Permission string

const (
	// SignIn is to learn what the token itself may do.
	SignIn Permission = "sign_in"
	// View is to see how the service is doing, with no number or account.
	View Permission = "view"
	// Audit is to read and export the audit log, which holds no number or account either.
	Audit Permission = "audit"
	// Cases is to read history, with its numbers, and to work on holds.
	Cases Permission = "cases"
	// Operate is every other action.
	Operate Permission = "operate"
)

var permissions = map[string][]Permission{
	config.RoleViewer:   {SignIn, View, Audit},
	config.RoleAnalyst:  {SignIn, View, Cases},
	config.RoleAuditor:  {SignIn, Audit},
	config.RoleOperator: {SignIn, View, Audit, Cases, Operate},
}

// Reach says how a route treats a token that is confined to some tenants.
type Reach int

const (
	// AllTenants refuses such a token: the route shows or changes what belongs to every tenant.
	AllTenants Reach = iota
	// OwnTenants lets it in. The handler then shows and changes nothing of a tenant that the token does not see.
	OwnTenants
)

// Authorize finds a request's token, and refuses one that may not use a route with these needs.
func Authorize(cfg *config.Config, r *http.Request, need Permission, reach Reach) (config.Token, error) {
	token, known := cfg.AdminToken(wire.Bearer(r.Header.Get("Authorization")))
	switch {
	case len(cfg.Admin.Tokens) == 0:
		return token, streams.NewProblem(streams.CodeUnauthorized, "the operator API is off: the config has no admin.tokens")
	case !known:
		return token, streams.NewProblem(streams.CodeUnauthorized, "send an admin token as Authorization: Bearer TOKEN")
	case !slices.Contains(permissions[token.Role], need):
		return token, forbidden("this token's role is %s, and this needs %s", token.Role, rolesWith(need))
	case token.Confined() && reach != OwnTenants:
		return token, forbidden("%s, and this concerns every tenant", confinement(token))
	}
	return token, nil
}

func forbidden(format string, args ...any) error {
	return streams.NewProblem(streams.CodeForbidden, fmt.Sprintf(format, args...))
}

func confinement(token config.Token) string {
	return "this token is confined to " + strings.Join(token.Tenants, ", ")
}

func rolesWith(need Permission) string {
	var roles []string
	for role, has := range permissions {
		if slices.Contains(has, need) {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	last := len(roles) - 1
	if last == 0 {
		return roles[0]
	}
	return strings.Join(roles[:last], ", ") + " or " + roles[last]
}
