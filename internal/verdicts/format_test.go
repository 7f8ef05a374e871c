package verdicts

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/verification"
)

// The fixtures are what format 1 stored. They never change.
func fixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimSpace(data)
}

func TestAStoredOrderOpensWhole(t *testing.T) {
	stored := fixture(t, "order-v1.jsonl")
	var decoder OrderDecoder
	o, err := decoder.Decode(nats.Header{"Fl-Format": {"1"}}, stored)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := EncodePlan(o.Plan)
	if err != nil {
		t.Fatal(err)
	}
	o.Plan = nil
	msg, err := EncodeOrder(o, KeyOf(o), plan)
	if err != nil || !bytes.Equal(msg.Data, stored) || msg.Subject != "fl.lane.p1.i6uO3ezSOjDUhDISMCiHow" {
		t.Errorf("written again to %s: %s, %v", msg.Subject, msg.Data, err)
	}
	if _, err := decoder.Decode(nats.Header{"Fl-Format": {"4"}}, stored); !errors.Is(err, bus.ErrNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}

func TestAStoredVerdictOpensWhole(t *testing.T) {
	stored := fixture(t, "verdict-v1.json")
	r, err := decode(stored, 0)
	if err != nil {
		t.Fatal(err)
	}
	again := &verification.Revision{Verdict: r.Verdict}
	if err := encode(again); err != nil || !bytes.Equal(again.JSON, stored) {
		t.Errorf("written again: %s, %v", again.JSON, err)
	}
}

func TestAStoredHoldOpensWhole(t *testing.T) {
	stored := fixture(t, "hold-v1.json")
	hold, err := ReadJob(&jobs.Job{State: stored})
	if err != nil {
		t.Fatal(err)
	}
	again := jobs.Job{Kind: KindHold}
	if err := WriteJob(&again, hold); err != nil || !bytes.Equal(again.State, stored) || again.Format != 1 || hold.Verdict.Decision != "hold" {
		t.Errorf("written again in format %d: %s, %v", again.Format, again.State, err)
	}
}

func TestOnlyAPlanWithNewKeysNeedsANewFormat(t *testing.T) {
	for feature, want := range map[string]string{
		"{}": "1",
		"{posture: closed, require: [sim_swap], grace: 1s, follow_up: 1h, on_late_veto: none}": "1",
		"{require_all: [sim_swap]}":                              "2",
		"{on_late_veto: revoke}":                                 "2",
		"{follow_up: 0s}":                                        "2",
		"{min_trust: 0.9, packages: {}}":                         "1",
		"{packages: {twilio: [sim_swap]}}":                       "3",
		"{stages: [], rules: []}":                                "1",
		"{stages: [[hlr, twilio, vonage]]}":                      "1",
		"{stages: [[hlr]]}":                                      "3",
		"{rules: [{name: trial, when: 'true', decision: none}]}": "3",
	} {
		text := "tenants: {acme: {keys: [{secret: acme-key-0123456789abcdef}]}}\nfeatures: {default: " + feature + "}\n"
		cfg, err := config.Parse([]byte(text+sim.ProvidersYAML("http://127.0.0.1:1")), ".", configtest.Types())
		if err != nil {
			t.Fatal(err)
		}
		plan, err := EncodePlan(PlanFor(cfg, cfg.Tenants["acme"], cfg.Features["default"], "GB"))
		if err != nil {
			t.Fatal(err)
		}
		if msg, err := EncodeOrder(&verification.Order{}, "key", plan); err != nil || msg.Header.Get("Fl-Format") != want {
			t.Errorf("%s: %v, %v, want format %s", feature, msg.Header, err, want)
		}
	}
}
