// Package admin routes the operator API. It checks each request's token, role
// and tenants, and writes an audit record for each action.
package admin

import (
	"log/slog"
	"net/http"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
)

// Handler serves one route. If it fails before writing, the error is the
// answer: a *streams.Problem as it is, anything else as a 503.
type Handler func(w http.ResponseWriter, r *Request) error

// Mux routes the operator API. Add every route before it serves.
type Mux struct {
	config *config.Live
	bus    *bus.Bus
	log    *slog.Logger

	mux      *http.ServeMux
	patterns []string
}

// NewMux makes a Mux with no routes. It reads the tokens from cfg at each
// request, and records operators' actions on b.
func NewMux(cfg *config.Live, b *bus.Bus, log *slog.Logger) *Mux {
	m := &Mux{config: cfg, bus: b, log: log, mux: http.NewServeMux()}
	m.mux.Handle("/", wire.Unrouted(m.mux))
	return m
}

// Patterns lists the routes.
func (m *Mux) Patterns() []string { return m.patterns }

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) { m.mux.ServeHTTP(w, r) }

// Handle adds a route, for the tokens that have the permission and are within its reach.
func (m *Mux) Handle(pattern string, need Permission, reach Reach, h Handler) {
	m.patterns = append(m.patterns, pattern)
	m.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		cfg := m.config.Get()
		token, err := Authorize(cfg, r, need, reach)
		if err == nil {
			err = h(w, &Request{Request: r, Operator: token.Name, token: token, config: cfg, bus: m.bus, w: w})
		}
		if err == nil {
			return
		}
		problem := wire.AsProblem(err)
		if problem.Status >= http.StatusInternalServerError {
			m.log.Warn("an operator request failed", "route", pattern, "err", err)
		}
		wire.WriteProblem(w, problem)
	})
}
