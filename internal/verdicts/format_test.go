package verdicts

import (
	"bytes"
	"errors"
	"os"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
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
	plan, err := wire.Marshal(o.Plan)
	if err != nil {
		t.Fatal(err)
	}
	o.Plan = nil
	msg, err := EncodeOrder(o, o.Key(), plan)
	if err != nil || !bytes.Equal(msg.Data, stored) || msg.Subject != "fl.lane.p1.i6uO3ezSOjDUhDISMCiHow" {
		t.Errorf("written again to %s: %s, %v", msg.Subject, msg.Data, err)
	}
	if _, err := decoder.Decode(nats.Header{"Fl-Format": {"2"}}, stored); !errors.Is(err, bus.ErrNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}

func TestAStoredVerdictOpensWhole(t *testing.T) {
	stored := fixture(t, "verdict-v1.json")
	r, err := ReadRevision(stored, "")
	if err != nil {
		t.Fatal(err)
	}
	again, err := NewRevision(&Order{}, r.Verdict)
	if err != nil || !bytes.Equal(again.JSON, stored) || r.Seen() != fusion.CallForwarding {
		t.Errorf("written again: %s, %v", again.JSON, err)
	}
}
