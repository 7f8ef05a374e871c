package deliver

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/records"
)

// channels are webhook channels on one receiver, each at a path of its own.
type channels struct {
	*delivertest.Receiver
	t *testing.T
}

// config has a channel for each "path, settings". It is named after its path unless it has a name.
func (c channels) config(each ...string) *config.Config {
	text := "alerts:"
	for _, channel := range each {
		path, settings, _ := strings.Cut(channel, ",")
		if !strings.Contains(settings, "name:") {
			settings = "name: " + path + "," + settings
		}
		text += fmt.Sprintf("\n  - {type: webhook, url: %q, %s}", c.URL+"/"+path, settings)
	}
	return configOf(c.t, "", "breaker: {cooldown: 1s}", text)
}

// told lists what a path has heard of the breaker's incident.
func (c channels) told(path string) string {
	var all []string
	for _, r := range c.Requests() {
		var body struct {
			Type string
			Data alerts.Notice
		}
		must(c.t, json.Unmarshal(r.Body, &body))
		if r.URI == "/"+path && body.Data.Key == "breaker/vonage" {
			all = append(all, strings.TrimPrefix(body.Type, "alert.")+" "+body.Data.Severity)
		}
	}
	return strings.Join(all, ", ")
}

func (c channels) await(path, notice string) {
	c.t.Helper()
	bustest.Eventually(c.t, path+" to hear "+notice, func() bool { return strings.Contains(c.told(path), notice) })
}

func (c channels) expect(want map[string]string) {
	c.t.Helper()
	for path, notices := range want {
		if got := c.told(path); got != notices {
			c.t.Errorf("%s was told %q, want %q", path, got, notices)
		}
	}
}

func TestAChannelHearsOfAnIncidentsEndOnlyIfItHeardOfItsStart(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		c := channels{delivertest.NewReceiver(t), t}
		same := []string{"all", "pager, severities: [critical, error]", "critical, severities: [critical]", "warnings, severities: [warning]", "real, drills: false"}
		f := startFuser(t, bustest.NewServer(t), c.config(append(same,
			"narrowed", "widened, severities: [critical]", "renamed, severities: [error]", "old, name: moved, severities: [error]")...))

		f.transition(records.Transition{Country: "DE", To: health.Open, Cause: health.CauseDrill, Drill: true})
		c.await("all", "firing")
		f.transition(records.Transition{Country: "FR", To: health.Open, Cause: health.CauseStreak})
		c.await("old", "firing")
		f.config.Swap(c.config(append(same,
			"narrowed, severities: [critical]", "widened", "renamed, name: other, severities: [error]", "new, name: moved, severities: [error]",
			"added, severities: [error]", "unfiltered")...))
		f.transition(records.Transition{Country: "DE", To: health.Closed})
		f.transition(records.Transition{Country: "FR", To: health.Closed})
		c.await("all", "resolved")
		time.Sleep(time.Minute) // of simulated time, for any stray

		const whole, late = "firing warning, updated error, resolved error", "firing error, resolved error"
		c.expect(map[string]string{
			"all": whole, "warnings": whole, "narrowed": whole, "pager": late, "real": late, "renamed": late,
			"old": "firing error", "new": "resolved error", "critical": "", "widened": "", "added": "", "unfiltered": "resolved error",
		})
	})
}

func TestADrillDoesNotHideABreakerThatIsThenForced(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		c := channels{delivertest.NewReceiver(t), t}
		f := startFuser(t, bustest.NewServer(t), c.config("all", "real, drills: false"))
		drill := records.Transition{Country: "DE", To: health.Open, Cause: health.CauseDrill, Drill: true}
		f.transition(drill)
		f.transition(records.Transition{Country: "DE", To: health.Closed})
		c.await("all", "resolved")
		f.transition(drill)
		c.await("all", "resolved warning, firing")
		c.expect(map[string]string{"real": ""})
		f.transition(records.Transition{Country: "DE", To: health.Open, Cause: health.CauseForced})
		c.await("real", "firing warning")
	})
}

func TestFiltersHoldForChannelsThatOnlyAnotherConfigHas(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		c, server := channels{delivertest.NewReceiver(t), t}, bustest.NewServer(t)
		// Whichever fuser makes a notice, it lacks some of these.
		f := startFuser(t, server, c.config("all", "a, severities: [error]", "a-critical, severities: [critical]"))
		startFuser(t, server, c.config("all", "b, severities: [error]", "b-critical, severities: [critical]"))
		bustest.Eventually(t, "the configs to differ", func() bool { return f.MayLackChannels(f.config.Get()) })

		f.transition(records.Transition{Country: "DE", To: health.Open, Cause: health.CauseForced})
		c.await("all", "firing")
		f.transition(records.Transition{Country: "DE", To: health.Open, Cause: health.CauseStreak})
		c.await("all", "updated")
		f.transition(records.Transition{Country: "DE", To: health.Closed})
		c.await("a", "resolved")
		c.await("b", "resolved")
		time.Sleep(time.Minute) // of simulated time, for any stray
		c.expect(map[string]string{"a": "firing error, resolved error", "b": "firing error, resolved error", "a-critical": "", "b-critical": ""})
	})
}

func TestFiltersHoldForAlertsSentFromMemory(t *testing.T) {
	c := channels{delivertest.NewReceiver(t), t}
	live := config.NewLive(c.config("narrowed", "widened, severities: [warning]", "pager, severities: [critical]", "chat, severities: [warning]"))
	d := NewDirect(live, slog.New(slog.DiscardHandler))
	defer d.Close()
	n := alerts.Notice{ID: "1", Incident: "i", Key: "breaker/vonage", Status: alerts.StatusFiring, Severity: records.SeverityCritical}
	d.Send(n)
	live.Swap(c.config("narrowed, severities: [warning]", "widened", "pager, severities: [critical]", "chat, severities: [warning]"))
	n.ID, n.Status = "2", alerts.StatusResolved
	d.Send(n)
	d.sending.Wait()

	const whole = "firing critical, resolved critical"
	c.expect(map[string]string{"narrowed": whole, "pager": whole, "widened": "", "chat": ""})
	if len(d.audiences) != 0 {
		t.Error("the incident is still remembered")
	}
}

func (f *fuser) transition(of records.Transition) {
	f.t.Helper()
	of.Provider = "vonage"
	r, err := bus.NewRecord("", records.TypeTransition, time.Now(), of)
	must(f.t, err)
	msg, err := bus.RecordFormat.Encode(bus.TransitionSubject(of.Provider, of.Country), r)
	must(f.t, err)
	_, err = f.bus.Append(f.t.Context(), msg)
	must(f.t, err)
}
