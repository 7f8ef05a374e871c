package jobs

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func TestTheFirstFormatStaysReadable(t *testing.T) {
	text, err := os.ReadFile("testdata/job-v1.json")
	must(t, err)
	var stored struct {
		Subject string
		Header  nats.Header
		Data    string
	}
	must(t, json.Unmarshal(text, &stored))
	got, err := decode("hold", &jetstream.RawStreamMsg{Sequence: 7, Header: stored.Header, Data: []byte(stored.Data)})
	must(t, err)
	want := Job{
		Kind: "hold", Queue: "acme", Key: "order-17", Due: time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC), Attempts: 3,
		State: []byte(`{"step":2}`), Revision: 7, lease: lease{"fuser/1", true}, failures: 1,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got.subject() != stored.Subject {
		t.Errorf("looked for on %s, stored on %s", got.subject(), stored.Subject)
	}
	if indexed := parsePosition(7, stored.Header); indexed != want.position() {
		t.Errorf("indexed as %+v, want %+v", indexed, want.position())
	}
}
