// Package console is what people see in a browser: the operators' console, and
// the public status page. The console is static files over the operator API.
package console

import (
	"embed"
	"net/http"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/version"
	"github.com/fuseline/fuseline/internal/wire"
)

//go:embed web
var web embed.FS

// consolePolicy requires trusted types and allows none, so the browser refuses
// to parse any string as markup.
const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func setSecurityHeaders(w http.ResponseWriter, policy string) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-store")
}

// Mount serves the console's files. They hold no data, so they need no token.
func Mount(mux *http.ServeMux) {
	serve := func(w http.ResponseWriter, r *http.Request, name string) {
		setSecurityHeaders(w, consolePolicy)
		http.ServeFileFS(w, r, web, "web/"+name)
	}
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	mux.HandleFunc("GET /console/{file}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, r.PathValue("file")) })
}

// Abilities tells the console which of its optional parts this process can serve.
type Abilities struct {
	Auditor bool `json:"auditor"`
	Demo    bool `json:"demo"`
}

// Session is the answer to GET /admin/v1/session.
type Session struct {
	// Operator is the token's name.
	Operator    string             `json:"operator"`
	Role        string             `json:"role"`
	Permissions []admin.Permission `json:"permissions"`
	// Tenants is left out if the token sees all of them.
	Tenants []string `json:"tenants,omitempty"`
	// CanAct is whether the role is operator.
	CanAct  bool   `json:"can_act"`
	Version string `json:"version"`
	Process string `json:"process"`
	Abilities
}

// Deps are what the console's routes use.
type Deps struct {
	// ID names this process.
	ID     string
	Config *config.Live
	// Conn carries the playground's requests.
	Conn      *nats.Conn
	Verdicts  *verdicts.Store
	Abilities Abilities
}

// Routes adds the console's part of the operator API.
func Routes(mux *admin.Mux, deps Deps) {
	mux.Handle("GET /admin/v1/session", admin.SignIn, admin.OwnTenants, func(w http.ResponseWriter, r *admin.Request) error {
		wire.WriteJSON(w, http.StatusOK, Session{
			Operator: r.Operator, Role: r.Role(), Permissions: r.Permissions(), Tenants: r.Tenants(), CanAct: r.Can(admin.Operate),
			Version: version.Number, Process: deps.ID, Abilities: deps.Abilities,
		})
		return nil
	})
	mux.Handle("POST /admin/v1/playground", admin.Operate, admin.OwnTenants, deps.servePlayground)
}
