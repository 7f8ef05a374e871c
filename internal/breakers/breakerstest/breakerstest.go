// Package breakerstest has what the tests of packages breakers and replay share.
package breakerstest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/records"
)

// The admin tokens of [Config].
const (
	Operator = "operator-secret-0123456789"
	Viewer   = "viewer-secret-0123456789"
)

// Breaker sections with a cooldown that a test waits out, and with one that it never does.
const (
	Quick = "{cooldown: 100ms}"
	Never = "{cooldown: 1h, max_cooldown: 2h}"
)

// Config has this breaker section and one provider, vonage, with its own account in NG.
func Config(t testing.TB, breaker string) *config.Config {
	t.Helper()
	cfg, err := config.Parse([]byte(`
admin:
  tokens:
    - {name: oncall, secret: `+Operator+`, role: operator}
    - {name: intern, secret: `+Viewer+`, role: viewer}
breaker: `+breaker+`
providers:
  vonage:
    type: hlr_lookups
    base_url: http://127.0.0.1:1
    credentials: {key: k, secret: s}
    weight: 1
    countries: {NG: {credentials: {key: own, secret: s}}}
tenants:
  acme: {keys: [{secret: tenant-secret-0123456789}]}
`), t.TempDir(), configtest.Types())
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// FirstFormat is how the first release marked a control entry.
var FirstFormat = bus.Format{Name: "control entry", Newest: 1}

//go:embed testdata/outcomes-v1.jsonl
var firstOutcomes []byte

// FirstRelease reads a stream that the first release's code wrote, and the
// transitions that it made. Two slow calls in ten open GB, across a checkpoint,
// and one slow probe opens DE again. Neither would under today's rules.
func FirstRelease(t *testing.T) (stream []bus.Message, transitions []records.Transition) {
	t.Helper()
	for line := range bytes.Lines(firstOutcomes) {
		var stored struct {
			Subject     string
			At          time.Time
			Data        []byte
			Transitions []records.Transition
		}
		if err := json.Unmarshal(line, &stored); err != nil {
			t.Fatal(err)
		}
		stream = append(stream, bus.Message{
			Position: bus.Position{Seq: uint64(len(stream) + 1)},
			Subject:  stored.Subject, Header: FirstFormat.NewMsg("", nil).Header, Data: stored.Data, Time: stored.At,
		})
		transitions = append(transitions, stored.Transitions...)
	}
	return stream, transitions
}
