package wire_test

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/wire"
)

func TestRelayPassesOnTheBytesThatMarshalDoes(t *testing.T) {
	for _, metadata := range []string{
		`{"b":1.0e2,"a":12345678901234567890,"a":-0}`,
		`{"text":"<a href=\"x\">&amp; \u00e9 é \/ \ud800"}`,
		"{\"separators\":\"\u2028\u2029\",\"broken\":\"\xff\"}",
	} {
		page := struct {
			Verdicts []json.RawMessage `json:"verdicts"`
			Next     string            `json:"next,omitempty"`
			Window   time.Duration     `json:"window"`
		}{Verdicts: []json.RawMessage{[]byte(metadata)}, Window: time.Hour}
		want, _ := wire.Marshal(page)
		if got, err := wire.Relay(page); err != nil || !bytes.Equal(got, want) || !bytes.Contains(got, []byte(metadata)) {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}
