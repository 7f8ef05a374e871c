package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
)

// veto is a revision in which twilio reports a swap.
func veto(seconds int, tenant, id, cause string, overturned bool) audit.Entry {
	return at(seconds, records.TypeVerdict, records.Verdict{
		ID: id, Tenant: tenant, Revision: 3, Cause: cause, Country: "DE", Status: "vetoed", Decision: "deny", Overturned: overturned,
		Signals: []records.Signal{{Provider: "twilio", Source: "live", Findings: []string{"sim_swap"}}, {Provider: "vonage", Source: "live"}},
	})
}

func TestOverturnedAllows(t *testing.T) {
	allow := func(seconds int, id string) audit.Entry {
		return lacking(seconds, id, "DE", "allow", "timeout", "twilio")
	}
	type entries = []audit.Entry
	for name, c := range map[string]struct {
		// The breaker is open from second 100 to second 200.
		before, during, after entries
		query                 string
		incident, whole       int
	}{
		"paired, as a released fuser records it": {during: entries{allow(110, `a"b`)}, after: entries{veto(9000, "acme", `a"b`, "recheck", false)}, incident: 1, whole: 1},
		"paired and marked, and stored twice": {
			during: entries{allow(110, "a")}, after: entries{veto(210, "acme", "a", "late_answer", true), veto(211, "acme", "a", "late_answer", true)}, incident: 1, whole: 1,
		},
		"the allow is not in the log":         {after: entries{veto(210, "acme", "a", "late_answer", true)}, incident: 1, whole: 1},
		"the same, long after the incident":   {after: entries{veto(9000, "acme", "a", "late_answer", true)}, whole: 1},
		"the same, for another tenant":        {after: entries{veto(210, "acme", "a", "late_answer", true)}, query: "tenant=other"},
		"in the lead-up":                      {before: entries{allow(90, "a")}, after: entries{veto(210, "acme", "a", "recheck", false)}, incident: 1, whole: 1},
		"overturned before the breaker opens": {before: entries{allow(90, "a"), veto(95, "acme", "a", "late_answer", false)}, incident: 1, whole: 1},
		"allowed long before the incident":    {before: entries{allow(0, "a")}, during: entries{veto(110, "acme", "a", "late_answer", true)}, whole: 1},
		"a hold that was denied":              {during: entries{lacking(110, "a", "DE", "hold", "timeout", "twilio")}, after: entries{veto(210, "acme", "a", "recheck", false)}},
		"a hold that was allowed first": {
			during: entries{lacking(110, "a", "DE", "hold", "timeout", "twilio"), revised(120, "a", "allow")}, after: entries{veto(210, "acme", "a", "late_answer", false)}, incident: 1, whole: 1,
		},
		"another tenant's id":  {during: entries{allow(110, "a")}, after: entries{veto(210, "other", "a", "recheck", false)}},
		"an operator's denial": {during: entries{allow(110, "a")}, after: entries{veto(210, "acme", "a", "operator", false)}},
		"an allow that was not degraded": {
			during: entries{at(110, records.TypeVerdict, records.Verdict{ID: "a", Tenant: "acme", Revision: 1, Country: "DE", Decision: "allow", Unheard: []string{"twilio"}})},
			after:  entries{veto(9000, "acme", "a", "late_answer", true)}, incident: 1, whole: 1,
		},
		"the veto is after the range":   {during: entries{allow(110, "a")}, after: entries{veto(9000, "acme", "a", "recheck", false)}, query: "to=2026-03-15T12:05:00Z", incident: 1, whole: 1},
		"the allow is before the range": {during: entries{allow(110, "a")}, after: entries{veto(210, "acme", "a", "recheck", true)}, query: "from=2026-03-15T12:02:00Z"},
		"all of it is after the range":  {after: entries{veto(400, "acme", "a", "recheck", true)}, query: "to=2026-03-15T12:05:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			opens := entries{moved(100, "twilio", "DE", health.Closed, health.Open, health.CauseFailureRate)}
			closes := entries{moved(200, "twilio", "DE", health.HalfOpen, health.Closed, health.CauseRecovered)}
			got := timeline(t, logOf(t, slices.Concat(c.before, opens, c.during, closes, c.after)...), c.query)
			if len(got.Incidents) != 1 || got.Incidents[0].Verdicts.Overturned != c.incident || got.Verdicts.Overturned != c.whole {
				t.Errorf("the incident has %v, and the range %v; want %d and %d overturned", got.Incidents[0].Verdicts, got.Verdicts, c.incident, c.whole)
			}
		})
	}
}

func TestTimelineOfWhatWasNotHeard(t *testing.T) {
	unheard := func(minute int, tenant, provider string, count int64) audit.Entry {
		return at(60*minute+62, records.TypeUnheard, records.Unheard{
			Tenant: tenant, Provider: provider, Country: "DE", Minute: epoch.Add(time.Duration(minute) * time.Minute), Count: count,
		})
	}
	log := logOf(t,
		lacking(1, "a", "DE", "allow", "timeout", "twilio"),
		veto(2, "acme", "a", "late_answer", true),
		at(40, records.TypeSwapOutage, records.SwapOutage{Country: "DE", Since: epoch, Until: epoch.Add(31 * time.Second), Allowed: 910, NotAllowed: 4}),
		unheard(1, "acme", "twilio", 5), unheard(1, "other", "twilio", 2), unheard(1, "acme", "vonage", 1), unheard(3, "acme", "twilio", 30),
	)
	const want = `No breaker was open in this range.
2026-03-15 12:00:00Z  no swap check in DE for 31s; 910 allowed, 4 not
2026-03-15 12:01:00Z  37 ended with twilio unheard in DE, within 3m0s
2026-03-15 12:01:00Z  1 ended with vonage unheard in DE, within 1m0s
Verdicts in the whole range: 1 degraded: 1 allowed, 0 stepped up, 0 held, 0 denied; 1 allowed and then overturned by a veto
`
	var got strings.Builder
	check(t, timeline(t, log, "").WriteText(&got))
	if got.String() != want {
		t.Errorf("timeline:\n%s\nwant:\n%s", &got, want)
	}
	for text, want := range map[string]string{"tenant=other": "1 [2]", "provider=vonage": "1 [1]", "country=FR": "0 []"} {
		narrowed, counts := timeline(t, log, text), []int64{}
		for _, u := range narrowed.Unheard {
			counts = append(counts, u.Count)
		}
		if got := fmt.Sprint(len(narrowed.SwapOutages), " ", counts); got != want {
			t.Errorf("%s: outages and counts are %s; want %s", text, got, want)
		}
	}
}
