package alerts

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
)

var start = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each line of a scenario is a time, a record's type and its fields. The output
// is what a person is told, and when.
func TestScenarios(t *testing.T) {
	cfg, err := config.Parse([]byte(sim.ProvidersYAML("http://127.0.0.1:1")+`
features: {payout: {posture: closed}}
tenants: {acme: {keys: [{secret: acme-key-0123456789abcdef}]}}`), t.TempDir(), configtest.Types())
	must(t, err)
	datadriven.RunTest(t, "testdata/scenarios", func(t *testing.T, d *datadriven.TestData) string {
		w := world{now: start}
		for line := range strings.Lines(d.Input) {
			parts := strings.SplitN(line, " ", 3)
			offset, err := time.ParseDuration(parts[0])
			must(t, err)
			w.runUntil(start.Add(offset))
			all, err := changesOf(bus.Record{Type: parts[1], OccurredAt: w.now, Fields: []byte(parts[2])}, cfg)
			must(t, err)
			for _, n := range all {
				w.incident(n.incident).observe(w.now, n.alert)
			}
		}
		w.runUntil(w.now.Add(2 * time.Hour))
		return w.told.String()
	})
}

// world runs incidents on a simulated clock.
type world struct {
	now       time.Time
	incidents []*incident
	told      strings.Builder
}

func (w *world) incident(key string) *incident {
	for _, in := range w.incidents {
		if in.Key == key {
			return in
		}
	}
	w.incidents = append(w.incidents, &incident{Key: key})
	return w.incident(key)
}

func (w *world) runUntil(end time.Time) {
	for ; w.now.Before(end); w.now = w.now.Add(time.Second) {
		for _, in := range w.incidents {
			if status, at := in.next(w.now); status != "" && !at.After(w.now) {
				in.makeNotice(w.now, status)
				fmt.Fprintf(&w.told, "%v %s %s\n", w.now.Sub(start), in.Unsent.Severity, strings.ReplaceAll(in.Unsent.text(), "\n", "\n    "))
			}
		}
	}
}

func TestNoticesFormAChainAndARelapseIsANewIncident(t *testing.T) {
	in, now := &incident{Key: "slo"}, start
	var notices []Notice
	for _, firing := range []bool{true, false, true} {
		n := conditionChange(records.Condition{Key: "slo", Firing: firing}, now)
		if !in.observe(now, n.alert) || in.observe(now, n.alert) {
			t.Fatal("a change must count once")
		}
		var status string
		status, now = in.next(now)
		in.makeNotice(now, status)
		if len(notices) > 0 && in.Before != notices[len(notices)-1].ID || in.Before == in.Unsent.ID {
			t.Errorf("notice %s follows %s", in.Unsent.ID, in.Before)
		}
		notices = append(notices, *in.Unsent)
	}
	if notices[0].Incident != notices[1].Incident || notices[1].Incident == notices[2].Incident {
		t.Errorf("got %+v", notices)
	}
}

func TestTheFirstFormatStaysReadable(t *testing.T) {
	stored, err := os.ReadFile("testdata/incident-v1.json")
	must(t, err)
	in, err := jobs.StateOf[incident](&jobs.Job{State: stored})
	must(t, err)
	again, err := json.Marshal(in)
	must(t, err)
	if string(again) != strings.TrimSpace(string(stored)) {
		t.Errorf("read as %s", again)
	}
}
