package main

import (
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
)

func TestEveryFigureIsTheMedianOfItsRuns(t *testing.T) {
	var r report
	for _, run := range []struct {
		share float64
		count int
	}{{0.99, 1}, {math.NaN(), 9}, {0.90, 5}} {
		r.judge("goodput", percent(run.share), atLeast(percent(0.95))).beside("%d %s", run.count, "calls")
		r.judge("failed", run.count, atMost(5))
		r.judge("failed", run.count, under(5))
		r.endRun()
	}
	r.endCase(true)
	want := []string{
		": goodput: 90.00% (target: at least 95.00%); 5 calls; runs [99.00% – 90.00%]",
		": failed: 5 (target: under 5); runs [1 9 5]",
	}
	if r.met != 1 || !slices.Equal(r.missed, want) {
		t.Errorf("%d met, and missed: %q", r.met, r.missed)
	}
}

func TestTheWaitForProviders(t *testing.T) {
	rule := waitRule{deadline: 1900 * time.Millisecond, grace: 500 * time.Millisecond}
	for _, c := range []struct {
		vonage, hlr, want int64 // milliseconds
		outlasted         bool
	}{{800, 500, 800, false}, {800, 1200, 1200, false}, {800, 1400, 1300, true}, {3000, 500, 1900, true}, {0, 1400, 1400, false}} {
		wait, outlasted := rule.wait(map[string]time.Duration{
			sim.Twilio: 300 * time.Millisecond, sim.Vonage: time.Duration(c.vonage) * time.Millisecond, sim.HLR: time.Duration(c.hlr) * time.Millisecond,
		})
		if wait.Milliseconds() != c.want || outlasted != c.outlasted {
			t.Errorf("%+v: got %s and %t", c, wait, outlasted)
		}
	}
}

func TestOnlyAnAlertAboutTheQuotaCounts(t *testing.T) {
	for body, want := range map[string]int{
		`{"type": "alert.firing", "data": {"key": "quota/vonage", "summary": "vonage takes 50 calls a second"}}`: 1,
		`{"type": "alert.firing", "data": {"key": "breaker/vonage", "summary": "The breaker is open"}}`:          0,
		`{"type": "alert.resolved", "data": {"key": "quota/vonage"}}`:                                            0,
	} {
		alerted := make(chan time.Time, 1)
		quotaAlerts(alerted)(nil, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		if len(alerted) != want {
			t.Errorf("%s gave %d", body, len(alerted))
		}
	}
}

func TestTheTimeoutCapsTheMeanLatency(t *testing.T) {
	// By numerical integration. Without the cap it would be 1.319 s.
	if mean := cappedMean(800*time.Millisecond, 1, 5*time.Second); math.Abs(mean-1.219) > 0.002 {
		t.Errorf("mean = %g", mean)
	}
}
