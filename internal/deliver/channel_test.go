package deliver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/records"
)

func (f *fuser) transitions(to health.State, countries int) {
	f.t.Helper()
	for i := range countries {
		country := string([]byte{'A' + byte(i/26), 'A' + byte(i%26)})
		f.transition(records.Transition{Country: country, To: to, Cause: health.CauseStreak})
	}
}

func field(t *testing.T, r delivertest.Request, name string) string {
	t.Helper()
	var body map[string]any
	must(t, json.Unmarshal(r.Body, &body))
	return fmt.Sprint(body[name])
}

func TestFortyCountriesAreOneIncidentInEveryChannel(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		slack, opsgenie, webhook := delivertest.NewReceiver(t), delivertest.NewReceiver(t), delivertest.NewReceiver(t)
		pagerDuty := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
		server := bustest.NewServer(t)
		cfg := configOf(t, "", "breaker: {cooldown: 1s}", fmt.Sprintf(`alerts:
  - {type: slack, url: %q}
  - {type: pagerduty, url: %q, routing_key: routing-key}
  - {type: opsgenie, url: %q, api_key: api-key}
  - {type: webhook, url: %q, secret: %s}`, slack.URL, pagerDuty.URL, opsgenie.URL+"/jsm/v2/alerts", webhook.URL, secret))
		first, f := startFuser(t, server, cfg), startFuser(t, server, cfg)

		f.transitions(health.Open, 40)
		if text := field(t, slack.Await(1)[0], "text"); !strings.HasPrefix(text, "[FIRING] vonage's breaker is open in ") || !strings.Contains(text, "Meanwhile: ") {
			t.Errorf("Slack was told %s", text)
		}
		first.stop()
		f.transitions(health.Closed, 40)
		if text := field(t, slack.Await(2)[1], "text"); !strings.HasPrefix(text, "[RESOLVED] vonage's breaker is open in 40 countries") {
			t.Errorf("Slack was then told %s", text)
		}

		// PagerDuty was down throughout, and must still hear of the start first.
		f.awaitEndpoint("alert:pagerduty", "both notices", func(s EndpointStatus) bool { return s.Backlog == 2 })
		pagerDuty.Heal()
		ask[EndpointStatus](f, "/enable", Action{"alert:pagerduty", "try now"})
		paged := pagerDuty.AwaitAccepted(2)
		if field(t, paged[0], "event_action") != "trigger" || field(t, paged[1], "event_action") != "resolve" || field(t, paged[0], "dedup_key") != field(t, paged[1], "dedup_key") {
			t.Errorf("PagerDuty got %s, then %s", paged[0].Body, paged[1].Body)
		}
		for _, r := range pagerDuty.Requests() {
			if !r.Accepted && field(t, r, "event_action") == "resolve" {
				t.Error("a resolve overtook its trigger")
			}
		}

		alerted := opsgenie.Await(2)
		if want := "/jsm/v2/alerts/" + field(t, alerted[0], "alias") + "/close?identifierType=alias"; alerted[0].URI != "/jsm/v2/alerts" || alerted[1].URI != want {
			t.Errorf("Opsgenie got %s, then %s", alerted[0].URI, alerted[1].URI)
		}
		for i, r := range webhook.Await(2) {
			if want := []string{"alert.firing", "alert.resolved"}[i]; field(t, r, "type") != want || !verifies(t, secret, r) {
				t.Errorf("the webhook got %s, want a signed %s", r.Body, want)
			}
		}
		if n := len(slack.Requests()) + len(opsgenie.Requests()); n != 4 {
			t.Errorf("%d messages to two channels, want 4", n)
		}
	})
}

func TestAChannelsRefusalIsNotRetried(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		slack := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusNotFound))
		f := startFuser(t, bustest.NewServer(t), configOf(t, "", fmt.Sprintf("alerts: [{type: slack, url: %q}]", slack.URL)))
		must(t, f.bus.Raise(t.Context(), records.Condition{Key: "slo", Firing: true, Summary: "The SLO is missed"}))
		if dead := f.awaitDeadLetters("alert:slack", 1)[0]; dead.Cause != CauseRefused || dead.Tries != 1 || dead.Event != "slo" {
			t.Errorf("got %+v", dead)
		}
		slack.Heal()
		ask[Attempt](f, "/test", Action{"alert:slack", "fixed"})
		if got := slack.AwaitAccepted(2); !strings.HasPrefix(field(t, got[1], "text"), "[RESOLVED] This is a test") {
			t.Errorf("a test ended with %s", got[1].Body)
		}
	})
}
