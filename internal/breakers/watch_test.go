package breakers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/records"
)

var epoch = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

type watched struct {
	watch
	now     time.Time
	changes []string
}

func (w *watched) see(country string, c Call) {
	c.Permit.Key = health.Key{Provider: "vonage", Country: country}
	w.feed(entry{report: &report{outcomes: []outcome{c.outcome()}}})
}

func (w *watched) feed(e entry) {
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
	for _, class := range []carrier.Class{carrier.NoData, carrier.BadRequest} {
		t.Run(string(class), func(t *testing.T) { testJump(t, class) })
	}
}

func testJump(t *testing.T, class carrier.Class) {
	began, ended := string(class)+"/vonage/DE true", string(class)+"/vonage/DE false"
	r := rand.New(rand.NewPCG(1, 0))
	answers := func(w *watched, n int, share float64) {
		for range n {
			c := good
			if r.Float64() < share {
				c.Class = class
			}
			w.see("DE", c)
		}
	}
	for _, usual := range []float64{0, 0.1, 0.3, 0.5, 0.9, 1} {
		w := &watched{watch: newWatch(), now: epoch}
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

		w = &watched{watch: newWatch(), now: epoch}
		answers(w, 100, 0)
		answers(w, 100, 1)
		w.feed(entry{Settings: &health.Settings{}}) // the provider is gone
		w.want(t, began, ended)
	}
}

func TestARefusedPackageAlertsOncePerAccount(t *testing.T) {
	w := &watched{watch: newWatch(), now: epoch}
	refused := Call{Class: carrier.Answered, Refused: fusion.SIMSwap}
	w.see("GB", refused)
	w.see("CA", Call{Class: carrier.Account, Narrow: true, Refused: fusion.SIMSwap})
	w.see("CA", good)
	w.want(t, "package_refused/vonage true")

	w.now = w.now.Add(time.Minute)
	w.see("US", good)
	w.want(t)
	w.see("CA", good)
	w.want(t, "package_refused/vonage false")

	refused.OwnCredentials = true
	w.see("NG", refused)
	w.feed(entry{Settings: &health.Settings{}}) // the provider is gone
	w.want(t, "package_refused/vonage/NG true", "package_refused/vonage/NG false")
}

func TestConditionsAreRaisedAndOpenNothing(t *testing.T) {
	f := newFleet(t, never)
	f.consumer()
	p := f.view()
	p.calls("DE", 30, good)
	p.calls("DE", 30, Call{Class: carrier.NoData})
	p.calls("DE", 50, good)
	p.calls("GB", 30, Call{Class: carrier.Account, Narrow: true, Refused: fusion.SIMSwap, Detail: "60606"})
	p.calls("US", 30, good)
	p.calls("US", 30, Call{Class: carrier.BadRequest})
	p.calls("US", 50, good)
	p.calls("US", 30, Call{Class: carrier.BadRequest, Ignored: true})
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
