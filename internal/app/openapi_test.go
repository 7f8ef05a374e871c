package app

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/openapi"
	"github.com/fuseline/fuseline/internal/sim"
)

func TestEveryRouteIsInTheOpenAPIDocument(t *testing.T) {
	const anyPort, tenants = "127.0.0.1:0", "tenants: {acme: {keys: [{secret: acme-key-0123456789abcdef}]}}\n"
	vendors := httptest.NewServer(sim.New(sim.Options{}))
	defer vendors.Close()
	dir := t.TempDir()
	cfg, err := config.Parse([]byte(tenants+sim.ProvidersYAML(vendors.URL)), dir)
	if err != nil {
		t.Fatal(err)
	}
	p, err := Open(Options{
		Roles: AllRoles, Config: cfg, DataDir: dir, Log: slog.New(slog.DiscardHandler),
		Listen: anyPort, AdminListen: anyPort, NATSListen: anyPort,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer p.close()
	w := &wiring{Process: p}
	if err := w.wire(t.Context()); err != nil {
		t.Fatal(err)
	}
	ended, end := context.WithCancel(t.Context())
	end()
	for _, made := range w.parts {
		_ = made.run(ended) // only to release it
	}

	served := httptest.NewRecorder()
	openapi.Serve(served, nil)
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(served.Body.Bytes(), &document); err != nil {
		t.Fatal(err)
	}
	routes := slices.Concat(w.ingest.Patterns(), w.operator.Patterns())
	for path := range p.admin.probes {
		routes = append(routes, "GET "+path)
	}
	for _, route := range routes {
		if method, path, _ := strings.Cut(route, " "); document.Paths[path][strings.ToLower(method)] == nil {
			t.Errorf("add %s to the YAML files of internal/openapi", route)
		}
	}
}
