package e2e_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/serve"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/ingest"
	"github.com/fuseline/fuseline/internal/openapi"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/version"
)

func TestEveryRouteIsInTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	const anyPort, tenants = "127.0.0.1:0", "tenants: {acme: {keys: [{secret: acme-key-0123456789abcdef}]}}\n"
	simulator := httptest.NewServer(sim.New(sim.Options{}))
	defer simulator.Close()
	dir := t.TempDir()
	cfg, err := config.Parse([]byte(tenants+sim.ProvidersYAML(simulator.URL)), dir, vendors.Types())
	if err != nil {
		t.Fatal(err)
	}
	var w *app.Wiring
	p, err := serve.Open(app.Options{
		Config: cfg, DataDir: dir, Log: slog.New(slog.DiscardHandler),
		Listen: anyPort, AdminListen: anyPort, NATSListen: anyPort,
		Roles: []app.Role{{Wire: func(_ context.Context, wiring *app.Wiring) error {
			w = wiring
			return nil
		}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	bustest.Run(t, p.Run)
	select {
	case <-p.Started():
	case <-time.After(bustest.Patience):
		t.Fatal("the process did not start")
	}

	served := httptest.NewRecorder()
	openapi.Serve(served, nil)
	var document struct {
		Info  struct{ Version string }
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(served.Body.Bytes(), &document); err != nil {
		t.Fatal(err)
	}
	if document.Info.Version != version.Number {
		t.Errorf("the document's version is %q, want %q", document.Info.Version, version.Number)
	}
	probes := []string{"GET /healthz", "GET /readyz", "GET /metrics"}
	routes := slices.Concat(w.Public.(*ingest.Service).Patterns(), w.Operator.Patterns(), probes)
	for _, route := range routes {
		if method, path, _ := strings.Cut(route, " "); document.Paths[strings.Replace(path, "...}", "}", 1)][strings.ToLower(method)] == nil {
			t.Errorf("add %s to the YAML files of internal/openapi/generate", route)
		}
	}
}
