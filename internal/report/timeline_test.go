package report

import (
	"strings"
	"testing"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/lanes"
)

func moved(seconds int, provider, country string, from, to health.State, cause health.Cause) audit.Entry {
	t := records.Transition{Provider: provider, Country: country, From: from, To: to, Cause: cause, Operator: "oncall", Reason: "a\nb"}
	if cause == health.CauseFailureRate {
		t.Calls, t.Failures, t.P95MS, t.Active, t.CooldownMS = 10, 6, 5000, 12, new(int64(30_000))
	}
	return at(seconds, records.TypeTransition, t)
}

// lacking is a degraded first verdict, for which the providers were unavailable.
func lacking(seconds int, id, country, decision, reason string, providers ...string) audit.Entry {
	v := records.Verdict{ID: id, Tenant: "acme", Revision: 1, Country: country, Decision: decision, Degraded: true}
	for _, provider := range providers {
		v.Signals = append(v.Signals, records.Signal{Provider: provider, Source: "none", Reason: reason})
	}
	v.Signals = append(v.Signals, records.Signal{Provider: "operator", Source: "none", Reason: "no_data"})
	return at(seconds, records.TypeVerdict, v)
}

func revised(seconds int, id, decision string) audit.Entry {
	return at(seconds, records.TypeVerdict, records.Verdict{ID: id, Tenant: "acme", Revision: 2, Decision: decision, Degraded: true})
}

func outage(t *testing.T) *audit.Log {
	t.Helper()
	probe := func(seconds int, result health.ProbeResult, successes int) audit.Entry {
		return at(seconds, records.TypeProbe, records.Probe{Provider: "twilio", Country: "DE", Result: result, LatencyMS: 40, Successes: successes, Needed: 1})
	}
	return logOf(t,
		lacking(0, "long before", "DE", "step_up", "timeout", "twilio"),
		lacking(95, "lead-up", "DE", "hold", "timeout", "twilio"),
		moved(100, "twilio", "DE", health.Closed, health.Open, health.CauseFailureRate),
		lacking(101, "a", "DE", "step_up", "breaker_open", "twilio"),
		lacking(102, "b", "DE", "hold", "breaker_open", "twilio"),
		lacking(103, "another country", "GB", "step_up", "timeout", "twilio"),
		moved(110, "vonage", "*", health.Closed, health.Open, health.CauseForced),
		lacking(111, "both", "DE", "deny", "breaker_open", "twilio", "vonage"),
		moved(130, "twilio", "DE", health.Open, health.HalfOpen, health.CauseCooldown),
		probe(131, health.ProbeFailed, 0),
		moved(131, "twilio", "DE", health.HalfOpen, health.Open, health.CauseProbeFailed),
		moved(191, "twilio", "DE", health.Open, health.HalfOpen, health.CauseCooldown),
		probe(192, health.ProbeGood, 1),
		moved(192, "twilio", "DE", health.HalfOpen, health.Closed, health.CauseRecovered),
		lacking(192, "in flight", "DE", "allow", "breaker_open", "twilio"),
		revised(195, "lead-up", "deny"),
		revised(195, "b", "allow"),
		at(200, records.TypeSheddingEnded, records.Shedding{Process: "ingest-1", Since: epoch, DurationMS: 1500, Shed: map[lanes.Class]int{lanes.P3: 9}}),
		at(201, records.TypeGap, records.Gap{Cause: "stream_truncated", Missing: 4}),
		lacking(200_000, "days later", "FR", "step_up", "breaker_open", "vonage"),
		moved(200_060, "vonage", "*", health.Open, health.Closed, health.CauseReset),
	)
}

func timeline(t *testing.T, log *audit.Log, text string) Timeline {
	t.Helper()
	timeline, err := NewTimeline(t.Context(), log, query(t, text))
	check(t, err)
	return timeline
}

func TestTimelineText(t *testing.T) {
	const want = `twilio DE: open for 1m32s: 6 of 10 calls failed
  2026-03-15 12:01:40Z  closed -> open: 6 of 10 calls failed; P95 5s, 12 verifications active; cooldown 30s
  2026-03-15 12:02:10Z  open -> half_open: the cooldown ended, so probes decide
  2026-03-15 12:02:11Z  probe failed in 40ms
  2026-03-15 12:02:11Z  half_open -> open: a probe failed
  2026-03-15 12:03:11Z  open -> half_open: the cooldown ended, so probes decide
  2026-03-15 12:03:12Z  probe good in 40ms (1 of 1)
  2026-03-15 12:03:12Z  half_open -> closed: its probes succeeded
  Verdicts: 5 degraded: 1 allowed, 1 stepped up, 2 held (1 of them denied later), 1 denied

vonage (all countries): open for 58m10s, and not yet closed: forced open by oncall: a b
  2026-03-15 12:01:50Z  closed -> open: forced open by oncall: a b
  Verdicts: 1 degraded: 0 allowed, 0 stepped up, 0 held, 1 denied

2026-03-15 12:00:00Z  overload at ingest-1 for 1.5s; shed p3 9
2026-03-15 12:03:21Z  GAP in the log at record 18 (stream_truncated): 4 missing
Verdicts in the whole range: 7 degraded: 1 allowed, 3 stepped up, 2 held (1 of them denied later), 1 denied
`
	var got strings.Builder
	check(t, timeline(t, outage(t), "to=2026-03-15T13:00:00Z").WriteText(&got))
	if got.String() != want {
		t.Errorf("timeline:\n%s\nwant:\n%s", &got, want)
	}
}

func TestTimelineOfPartOfAnIncident(t *testing.T) {
	log := outage(t)
	got := timeline(t, log, "provider=twilio&from=2026-03-15T12:01:45Z&to=2026-03-15T12:02:00Z").Incidents
	if len(got) != 1 || got[0].Cause != "failure_rate" || got[0].DurationMS != 20_000 || got[0].Verdicts != (Verdicts{Degraded: 1, Denied: 1}) {
		t.Errorf("a range without a transition: %+v", got)
	}
	if got := timeline(t, log, "provider=twilio&from=2026-03-15T12:10:00Z").Incidents; len(got) != 0 {
		t.Errorf("a range after the incident: %+v", got[0])
	}

	// Forced open days before the range, so only its verdicts show it.
	got = timeline(t, log, "from=2026-03-17").Incidents
	if len(got) != 2 || !got[0].BeganEarlier || got[0].Country != "FR" || got[0].DurationMS != 60_000 || got[0].Verdicts.Degraded != 1 {
		t.Errorf("a range long after the opening: %+v", got)
	}
}

func TestAGapShowsInTheRangeThatItHides(t *testing.T) {
	log := logOf(t,
		revised(0, "a", "allow"),
		at(600, records.TypeGap, records.Gap{Cause: "stream_truncated", After: epoch, Missing: 4}),
		revised(600, "b", "allow"),
		at(1200, records.TypeGap, records.Gap{Cause: records.GapUnreadable, Missing: 1}),
	)
	for text, want := range map[string]int{
		"from=2026-03-15T12:02:00Z&to=2026-03-15T12:04:00Z": 1,
		"from=2026-03-15T12:02:00Z&to=2026-03-15T12:11:00Z": 1,
		"from=2026-03-15T12:11:00Z&to=2026-03-15T12:12:00Z": 0,
		"to=2026-03-15T12:00:00Z":                           0,
		"":                                                  2,
	} {
		verified, err := audit.Verify(strings.NewReader(export(t, log, text)), log.Key(), nil)
		check(t, err)
		if listed := len(timeline(t, log, text).Gaps); listed != want || verified.Gaps != int64(want) {
			t.Errorf("%q: the timeline has %d gaps and Verify %d; want %d", text, listed, verified.Gaps, want)
		}
	}
	for _, text := range []string{"provider=twilio", "country=DE", "tenant=acme"} {
		if got := strings.Count(export(t, log, text), records.TypeGap); got != 2 {
			t.Errorf("%s keeps %d gaps; want 2", text, got)
		}
	}
}

func TestDropSharedLeavesNoCountOfTheFleet(t *testing.T) {
	timeline := Timeline{
		Shedding:    []Shedding{{Shed: map[string]int64{"p3": 4711}}},
		SwapOutages: []records.SwapOutage{{Country: "DE", Allowed: 4711}},
		Incidents: []*Incident{{
			Cause: "slow_p95", Why: "the P95 of 4711 calls was 9s",
			Events: []Event{{Type: records.TypeTransition, From: "open", To: "closed", Cause: "reset", Summary: "reset by oncall: ticket 4711"}},
		}},
	}
	timeline.DropShared()
	var out strings.Builder
	if err := timeline.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	text := out.String()
	if strings.Contains(text, "4711") || !strings.Contains(text, "calls were too slow") || !strings.Contains(text, "open -> closed: reset by an operator") {
		t.Errorf("got:\n%s", text)
	}
}
