package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/records"
)

var epoch = time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// at is a record stored that many seconds after the epoch.
func at(seconds int, recordType string, fields any) audit.Entry {
	data, _ := json.Marshal(fields)
	when := epoch.Add(time.Duration(seconds) * time.Second)
	return audit.Entry{Type: recordType, Time: when, OccurredAt: when, Fields: data}
}

func logOf(t *testing.T, entries ...audit.Entry) *audit.Log {
	t.Helper()
	log, err := audit.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, log.Close()) })
	check(t, log.Append(entries, nil))
	check(t, log.Release())
	return log
}

func query(t *testing.T, text string) Query {
	t.Helper()
	values, err := url.ParseQuery(text)
	check(t, err)
	q, err := ParseQuery(values, epoch)
	check(t, err)
	return q
}

func export(t *testing.T, log *audit.Log, text string) string {
	t.Helper()
	var out bytes.Buffer
	check(t, Export(t.Context(), &out, log, query(t, text)))
	return out.String()
}

func TestNarrowedExport(t *testing.T) {
	log := logOf(t,
		at(0, records.TypeTransition, records.Transition{Provider: "twilio", Country: "DE"}),
		at(1, records.TypeProbe, records.Probe{Provider: "vonage", Country: "GB"}),
		at(2, records.TypeTransition, records.Transition{Provider: "hlr", Country: "*"}),
		at(3, records.TypeVerdict, records.Verdict{Tenant: "acme", Country: "DE", Signals: []records.Signal{{Provider: "hlr"}, {Provider: "twilio"}}}),
		at(4, records.TypeConfig, map[string]any{"provider": 7}),
	)
	for text, want := range map[string][]int64{
		"type=breaker.transition":                   {0, 2},
		"type=breaker&type=config":                  {0, 1, 2, 4},
		"provider=twilio":                           {0, 3},
		"provider=twilio,vonage&type=breaker":       {0, 1},
		"country=de":                                {0, 2, 3},
		"tenant=acme,bolt":                          {3},
		"tenant=nobody&country=DE":                  nil,
		"provider=twilio&from=2026-03-15T12:00:01Z": {3},
	} {
		out := export(t, log, text)
		lines := slices.Collect(strings.Lines(out))
		var got []int64
		for _, line := range lines[:len(lines)-1] {
			var s header
			check(t, json.Unmarshal([]byte(line), &s))
			got = append(got, s.Index)
		}
		if !slices.Equal(got, want) || !strings.Contains(lines[len(lines)-1], "carries no proof") {
			t.Errorf("%s gave records %v and then %s; want %v", text, got, lines[len(lines)-1], want)
		}
		if _, err := audit.Verify(strings.NewReader(out), log.Key(), nil); err == nil || !strings.Contains(err.Error(), "narrowed") {
			t.Errorf("%s: Verify = %v", text, err)
		}
	}
}

func TestCSV(t *testing.T) {
	log := logOf(t,
		at(0, records.TypeTransition, records.Transition{Provider: "twilio", Country: "DE", To: "open", FailureRate: 0.6, Calls: 10}),
		at(1, records.TypeVerdict, records.Verdict{ID: "=1+1", Findings: []string{"sim_swap", "voip"}}),
		at(2, records.TypeOperator, records.Operator{Reason: "Störung, \"groß\"\nzwei", Target: "<a>"}),
		at(3, records.TypeFeedback, records.Feedback{ID: "00123456789012345678"}),
	)
	text, hasBOM := strings.CutPrefix(export(t, log, "format=csv"), "\ufeff")
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || !hasBOM || len(rows) != 5 {
		t.Fatalf("%d rows, %v, BOM %v", len(rows), err, hasBOM)
	}
	for _, c := range []struct {
		row          int
		column, want string
	}{
		{1, "to", "open"}, {1, "failure_rate", "0.6"}, {1, "time", "2026-03-15T12:00:00.000000Z"}, {1, "proof", "none"},
		{2, "id", "'=1+1"}, {2, "findings", "sim_swap voip"},
		{3, "reason", "Störung, \"groß\"\nzwei"},
		{4, "id", "'00123456789012345678"}, {4, "details", `{"outcome":""}`},
	} {
		if got := rows[c.row][slices.Index(rows[0], c.column)]; got != c.want {
			t.Errorf("row %d, %s = %q, want %q", c.row, c.column, got, c.want)
		}
	}
}
