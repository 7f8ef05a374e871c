// Package testbed runs the real service for end-to-end tests: in this process,
// there on a simulated clock too, or as the real binaries. It always runs
// against a simulator that it starts. It is no public API, and may change in any release.
package testbed

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
)

// The secrets of the base config. Key is tenant acme's, for every class with
// p1 as its default; OtherKey is tenant globex's, for p1 only.
const (
	Key           = "acme-key-0123456789abcdef"
	OtherKey      = "globex-key-0123456789abcdef"
	OperatorToken = "operator-token-0123456789abcdef" // named oncall
	ViewerToken   = "viewer-token-0123456789abcdef"   // named wallboard
	NATSPassword  = "service-password-0123456789abcdef"
)

// baseConfig has the secrets, and leaves the rest at the shipped defaults.
const baseConfig = `
admin:
  tokens:
    - {name: oncall, secret: ` + OperatorToken + `, role: operator}
    - {name: wallboard, secret: ` + ViewerToken + `, role: viewer}
nats: {password: ` + NATSPassword + `}
tenants:
  acme:
    keys: [{secret: ` + Key + `, classes: [p1, p0, p2, p3]}]
  globex:
    keys: [{secret: ` + OtherKey + `, classes: [p1]}]
`

// On the real clock the deadline and grace are long, so that a busy machine
// thins no verdict.
const realClockConfig = `
admission: {slo: 2s}
features:
  default: {deadline: 20s, grace: 10s}
tenants:
  acme: {rate: 0, call_countries: [US]}
  globex: {rate: 0}
`

// World is a simulator, a config file and a data folder.
type World struct {
	T      testing.TB
	Sim    *sim.Sim
	Telnyx *telnyx.Sim
	SimURL string

	ConfigPath, DataDir string

	// base is merged over baseConfig, before any overlay.
	base string
}

// New makes a world whose config is the base one with the simulator's three
// providers, and each of overlays merged over it.
func New(t testing.TB, overlays ...string) *World {
	t.Helper()
	w := newWorld(t)
	w.Telnyx, w.base = telnyx.New(telnyx.Options{}), realClockConfig
	for _, pattern := range telnyx.Patterns {
		w.Sim.Mount(pattern, w.Telnyx)
	}
	server := httptest.NewServer(w.Sim)
	t.Cleanup(func() {
		w.Sim.Close()
		w.Telnyx.Close()
		server.Close()
	})
	w.SimURL = server.URL
	w.Configure(overlays...)
	return w
}

func newWorld(t testing.TB) *World {
	dir := t.TempDir()
	return &World{T: t, Sim: sim.New(sim.Options{}), ConfigPath: filepath.Join(dir, "fuseline.yaml"), DataDir: filepath.Join(dir, "data")}
}

// Configure writes the config file anew. In an overlay, maps merge key by key,
// null removes a key, and $SIM stands for the simulator's URL.
func (w *World) Configure(overlays ...string) {
	w.T.Helper()
	merged := map[string]any{}
	for _, text := range append([]string{baseConfig, w.base, sim.ProvidersYAML(w.SimURL)}, overlays...) {
		var overlay map[string]any
		w.must(yaml.Unmarshal([]byte(strings.ReplaceAll(text, "$SIM", w.SimURL)), &overlay))
		merge(merged, overlay)
	}
	data, err := yaml.Marshal(merged)
	w.must(err)
	w.must(os.WriteFile(w.ConfigPath, data, 0o600))
}

func merge(into, overlay map[string]any) {
	for key, value := range overlay {
		have, _ := into[key].(map[string]any)
		switch more, isMap := value.(map[string]any); {
		case value == nil:
			delete(into, key)
		case isMap && have != nil:
			merge(have, more)
		default:
			into[key] = value
		}
	}
}

// Eventually waits for a condition, and fails the test if it never holds.
func (w *World) Eventually(what string, holds func() bool) {
	w.T.Helper()
	bustest.Eventually(w.T, what, holds)
}

func (w *World) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}
