package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/records"
)

const provider = `{type: hlr_lookups, base_url: "http://127.0.0.1:1", credentials: {key: k, secret: s}, weight: `

func weights(t *testing.T, text string, entries []audit.Entry) Weights {
	t.Helper()
	cfg, err := config.Parse([]byte(`
providers: {a: `+provider+`0.4}, b: `+provider+`0.4}, c: `+provider+`0.2}}
tenants: {acme: {keys: [{secret: tenant-key-0123456789}]}}`), ".", configtest.Types())
	check(t, err)
	ws, err := NewWeights(t.Context(), logOf(t, entries...), query(t, text), cfg, MinSamples)
	check(t, err)
	return ws
}

func said(provider string, alarm bool) records.Signal {
	s := records.Signal{Provider: provider, Source: "live", Findings: []string{"ported"}}
	if alarm {
		s.Findings = append(s.Findings, "sim_swap")
	}
	return s
}

func decided(seconds int, id, carrier string, revision int, signals ...records.Signal) audit.Entry {
	return at(seconds, records.TypeVerdict, records.Verdict{ID: id, Tenant: "acme", Revision: revision, Country: "NO", Carrier: carrier, Signals: signals})
}

func reported(seconds int, tenant, id, outcome string) audit.Entry {
	return at(seconds, records.TypeFeedback, records.Feedback{ID: id, Tenant: tenant, Outcome: outcome})
}

// history has count cases each of fraud and of genuine use with one carrier.
// The providers a and b catch that many of the frauds, and c is always away.
func history(carrier string, count, a, b int) (entries []audit.Entry) {
	away := records.Signal{Provider: "c", Source: "fallback", Findings: []string{"sim_swap"}}
	for n := range count {
		fraud, genuine := fmt.Sprint(carrier, "f", n), fmt.Sprint(carrier, "g", n)
		entries = append(entries,
			decided(0, fraud, carrier, 1, said("a", n < a), said("b", n < b), away), reported(0, "acme", fraud, "fraud"),
			decided(0, genuine, carrier, 1, said("a", false), said("b", false), away), reported(0, "acme", genuine, "genuine"))
	}
	return entries
}

func TestWeightsFollowSkill(t *testing.T) {
	// In the country, a catches 100 and b 60 of 160, so they split 0.8 as 5 to 3.
	// The first carrier is much like that; with the second they are equals.
	ws := weights(t, "", append(history("24201", 120, 85, 45), history("24202", 40, 15, 15)...))
	const want = `providers:
  a:
    countries:
      "NO":
        weight: 0.5
        carriers:
          "24202":
            weight: 0.4
  b:
    countries:
      "NO":
        weight: 0.3
        carriers:
          "24202":
            weight: 0.4
`
	if ws.Config != want {
		t.Errorf("config:\n%s\nwant:\n%s", ws.Config, want)
	}
	first := Accuracy{Country: "NO", Provider: "a", Samples: 320, Fraud: 160, Caught: 100, Genuine: 160, Accuracy: 0.8125, Weight: 0.4, Suggested: 0.5}
	if ws.Samples != 320 || len(ws.Rows) != 6 || *ws.Rows[0] != first {
		t.Errorf("%d samples, %d rows, the first %+v", ws.Samples, len(ws.Rows), ws.Rows[0])
	}
	var text strings.Builder
	check(t, ws.WriteText(&text))
	for line := range strings.Lines(strings.TrimSuffix(text.String(), want)) {
		if !strings.HasPrefix(line, "#") {
			t.Errorf("neither config nor a comment: %q", line)
		}
	}
	if !strings.Contains(text.String(), "100 of 160") || !strings.Contains(text.String(), "audit: all") {
		t.Errorf("text:\n%s", &text)
	}
}

func TestNoSuggestionWithoutEvidence(t *testing.T) {
	for note, entries := range map[string][]audit.Entry{
		"too little data":   history("", MinSamples-1, 29, 0),
		"none beats chance": history("", 40, 2, 0),
	} {
		if ws := weights(t, "", entries); ws.Config != "" || ws.Rows[0].Note != note {
			t.Errorf("%s: %+v and config %q", note, ws.Rows[0], ws.Config)
		}
	}
	if ws := weights(t, "", history("", 40, 40, 0)); ws.Rows[1].Suggested != 0.04 {
		t.Errorf("a provider that catches nothing gets %v, and must stay in use", ws.Rows[1].Suggested)
	}
}

func TestFeedbackFindsItsVerdict(t *testing.T) {
	const weeks = 3 * 7 * 24 * 3600
	entries := []audit.Entry{
		decided(0, "changed mind", "", 1, said("a", true)),
		decided(0, "reused", "", 1, said("a", true)),
		decided(0, "late answer", "", 1, records.Signal{Provider: "a", Source: "none"}),
		decided(1, "late answer", "", 2, said("a", false)),
		decided(1, "no feedback", "", 1, said("a", true)),
		reported(2, "acme", "changed mind", "genuine"),
		reported(2, "acme", "reused", "genuine"),
		reported(2, "globex", "no feedback", "fraud"),
		decided(weeks, "reused", "", 1, said("a", false)),
		reported(weeks, "acme", "changed mind", "fraud"),
		reported(weeks, "acme", "late answer", "fraud"),
		reported(weeks, "acme", "reused", "genuine"),
	}
	ws := weights(t, "", entries)
	if a := ws.Rows[0]; ws.Unmatched != 1 || a.Fraud != 2 || a.Caught != 1 || a.Genuine != 2 || a.FalseAlarms != 1 {
		t.Errorf("%d unmatched, %+v", ws.Unmatched, a)
	}
	// The range limits verdicts, and not the feedback on them.
	if a := weights(t, "to=2026-03-15", entries).Rows[0]; a.Fraud != 2 || a.Genuine != 1 {
		t.Errorf("on the first day: %+v", a)
	}
}
