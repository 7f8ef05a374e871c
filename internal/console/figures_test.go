package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
)

func TestStatusNeverFlatters(t *testing.T) {
	busy := admission.Stats{Ingests: 1, SLOMS: 80, Finished: 12345, P99MS: 80, OwnP99MS: 7, InsideSLO: 0.9999}
	slowCarriers, slow, shedding := busy, busy, busy
	slowCarriers.P99MS = 150
	slow.P99MS, slow.InsideSLO = 81, 0.989
	shedding.Classes[lanes.P0].ShedShare = 0.0001
	for _, c := range []struct {
		stats      admission.Stats
		json, html string
	}{
		{admission.Stats{InsideSLO: 1}, `"state":"unknown"`, "No figures"},
		{admission.Stats{Ingests: 1, InsideSLO: 1}, `"inside_slo":null`, "no verdicts to time"},
		{busy, `"state":"ok"`, ">99.9%<"},
		{busy, `"p99_ms":80,"own_p99_ms":7`, ">0%<"},
		{slowCarriers, `"state":"ok"`, "Slow carriers"},
		{slowCarriers, `"p99_ms":150`, "leaves out the wait on slow carriers"},
		{slow, `"state":"degraded"`, "outside its objectives"},
		{shedding, `"state":"degraded"`, ">0.1%<"},
	} {
		serve := StatusHandler(func() admission.Stats { return c.stats })
		for target, want := range map[string]string{"/status?format=json": c.json, "/status": c.html} {
			got := httptest.NewRecorder()
			serve(got, httptest.NewRequest(http.MethodGet, target, nil))
			if body := got.Body.String(); !strings.Contains(body, want) || strings.Contains(body, "12345") {
				t.Errorf("%s for %+v: want %q and no count of requests in\n%s", target, c.stats, want, body)
			}
		}
	}
}

func TestPercentilesLeaveOutRefusals(t *testing.T) {
	runs := []Run{{LatencyMS: 0.1, Problem: wire.Unavailable("")}}
	if got := percentilesOf(runs); got != nil {
		t.Errorf("with no verdict, got %+v", got)
	}
	for _, ms := range []float64{70, 10, 100, 30, 50, 20, 90, 40, 80, 60} {
		runs = append(runs, Run{LatencyMS: ms})
	}
	if got, want := *percentilesOf(runs), (Percentiles{50, 100, 100}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
