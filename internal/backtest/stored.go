package backtest

import (
	"bytes"
	"encoding/json"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
)

// verdict is the part of a streams.Verdict that a back-test reads. Decoding is most
// of its work, so this leaves out what it can.
type verdict struct {
	ID        string          `json:"id"`
	Revision  int             `json:"revision"`
	Final     bool            `json:"final"`
	Phone     string          `json:"phone"`
	Account   string          `json:"account"`
	Country   string          `json:"country"`
	Feature   string          `json:"feature"`
	Status    fusion.Status   `json:"status"`
	Decision  fusion.Decision `json:"decision"`
	Carrier   string          `json:"carrier"`
	LineType  string          `json:"line_type"`
	Metadata  json.RawMessage `json:"metadata"`
	DecidedAt time.Time       `json:"decided_at"`
	Signals   []signal        `json:"signals"`
}

type signal struct {
	Provider  string              `json:"provider"`
	Source    string              `json:"source"`
	Via       string              `json:"via"`
	Facts     facts               `json:"facts"`
	SwappedAt time.Time           `json:"swapped_at"`
	LatencyMS *int64              `json:"latency_ms"`
	AsOf      time.Time           `json:"as_of"`
	Reason    verification.Reason `json:"reason"`
}

// began is when the call behind the signal did. It is zero for an answer from the cache.
func (s *signal) began() time.Time {
	if s.LatencyMS == nil {
		return time.Time{}
	}
	return s.AsOf.Add(-millis(*s.LatencyMS))
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// facts reads a signal's facts without making a map. The service wrote them, so they
// have no space and no escape.
type facts struct{ fusion.Answer }

var factsByMember = func() map[string]fusion.Answer {
	members := map[string]fusion.Answer{}
	for fact := range (^fusion.Facts(0)).Each() {
		members[`"`+fact.String()+`":false`] = fusion.Answer{Known: fact}
		members[`"`+fact.String()+`":true`] = fusion.Answer{Known: fact, Bad: fact}
	}
	return members
}()

// UnmarshalJSON implements json.Unmarshaler.
func (f *facts) UnmarshalJSON(data []byte) error {
	for member := range bytes.SplitSeq(bytes.Trim(data, "{}"), []byte{','}) {
		a := factsByMember[string(member)] // one that a later release added has no meaning here
		f.Known, f.Bad = f.Known|a.Known, f.Bad|a.Bad
	}
	return nil
}

func decodeVerdict(data []byte) (*verdict, error) {
	v := &verdict{Signals: make([]signal, 0, 3)}
	return v, jsonv2.Unmarshal(data, v, wire.Lenient)
}
