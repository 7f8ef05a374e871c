package breakers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/records"
)

var epoch = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

type watched struct {
	anomalies
	now     time.Time
	changes []string
}

func (w *watched) see(country string, c Attempt) {
	c.Permit.Key = health.Key{Provider: "vonage", Country: country}
	w.Feed(Entry{Report: &Report{Observations: []Observation{c.observation()}}})
}

func (w *watched) Feed(e Entry) {
	for _, c := range w.apply(w.now, e, health.Settings{Default: health.Rules{Window: time.Minute}}) {
		w.changes = append(w.changes, fmt.Sprint(c.Key, " ", c.Firing))
	}
}

func (w *watched) want(t *testing.T, changes ...string) {
	t.Helper()
	if !slices.Equal(w.changes, changes) {
		t.Errorf("got %q, want %q", w.changes, changes)
	}
	w.changes = nil
}

func TestAJumpAlertsAndALevelDoesNot(t *testing.T) {
	for _, result := range []Result{NoData, BadRequest} {
		t.Run(string(result), func(t *testing.T) { testJump(t, result) })
	}
}

func testJump(t *testing.T, result Result) {
	began, ended := string(result)+"/vonage/DE true", string(result)+"/vonage/DE false"
	r := rand.New(rand.NewPCG(1, 0))
	answers := func(w *watched, n int, share float64) {
		for range n {
			c := good
			if r.Float64() < share {
				c.Result = result
			}
			w.see("DE", c)
		}
	}
	for _, usual := range []float64{0, 0.1, 0.3, 0.5, 0.9, 1} {
		w := &watched{anomalies: newAnomalies(), now: epoch}
		answers(w, 100_000, usual)
		w.want(t)
		if usual > 0.5 {
			continue
		}
		answers(w, 5000, 1)
		w.want(t, began)
		answers(w, 200, usual)
		w.want(t, ended)

		answers(w, 200, 1)
		w.now = w.now.Add(jumpSettles)
		answers(w, 200, 1)
		w.want(t, began, ended)

		w = &watched{anomalies: newAnomalies(), now: epoch}
		answers(w, 100, 0)
		answers(w, 100, 1)
		w.Feed(Entry{Settings: &health.Settings{}}) // the provider is gone
		w.want(t, began, ended)
	}
}

func TestARefusedPackageAlertsOncePerAccount(t *testing.T) {
	w := &watched{anomalies: newAnomalies(), now: epoch}
	refused := Attempt{Result: Good, Refused: fusion.SIMSwap}
	w.see("GB", refused)
	w.see("CA", Attempt{Result: Inconclusive, Refused: fusion.SIMSwap})
	w.see("CA", good)
	w.want(t, "package_refused/vonage true")

	w.now = w.now.Add(time.Minute)
	w.see("US", good)
	w.want(t)
	w.see("CA", good)
	w.want(t, "package_refused/vonage false")

	refused.OwnCredentials = true
	w.see("NG", refused)
	w.Feed(Entry{Settings: &health.Settings{}}) // the provider is gone
	w.want(t, "package_refused/vonage/NG true", "package_refused/vonage/NG false")
}

func TestConditionsAreRaisedAndOpenNothing(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer()
	p := f.view()
	p.calls("DE", 30, good)
	p.calls("DE", 30, Attempt{Result: NoData})
	p.calls("DE", 50, good)
	p.calls("GB", 30, Attempt{Result: Inconclusive, Refused: fusion.SIMSwap, Detail: "60606"})
	p.calls("US", 30, good)
	p.calls("US", 30, Attempt{Result: BadRequest})
	p.calls("US", 50, good)
	p.calls("US", 30, Attempt{Result: BadRequest, Ignored: true})
	p.settle()
	var got []string
	for _, c := range storedRecords[records.Condition](f, records.TypeCondition) {
		got = append(got, fmt.Sprint(c.Firing, ": ", c.Summary))
	}
	if want := []string{
		"true: vonage has no data for many more DE numbers than usual: 100% of late, against 0%",
		"false: vonage has no data for many more DE numbers than usual",
		"true: vonage refuses this account the package for sim_swap (60606)",
		"true: vonage rejects many more requests about US numbers than usual: 100% of late, against 0%",
		"false: vonage rejects many more requests about US numbers than usual",
	}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := storedRecords[records.Transition](f, records.TypeTransition); len(got) > 0 {
		t.Errorf("a breaker moved: %+v", got)
	}
}
