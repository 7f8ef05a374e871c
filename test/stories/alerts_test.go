package stories_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const britishPhone = "+447400123456"

// alertSlack sends the alerts to a Slack channel from now on.
func alertSlack(s *testbed.Service, overlay string) *delivertest.Receiver {
	slack := delivertest.NewReceiver(s.T)
	s.Reload(fmt.Sprintf("alerts: [{type: slack, url: %q}]", slack.URL+"/url-secret"), overlay)
	return slack
}

func TestAnOutageIsAlertedAndResolvesItself(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		slack := alertSlack(s, "breaker: {cooldown: 200ms, max_cooldown: 400ms}")
		alerts := []string{"vonage's breaker is open for GB", "twilio's account is spent or refused", "No swap check in GB"}
		told, others := "", 0
		awaitTold := func(status string) {
			s.Eventually("three alerts to be "+status, func() bool {
				time.Sleep(200 * time.Millisecond)
				others++
				s.Verify(streams.Request{Phone: britishPhone}) // the number that must not be shown
				s.Verify(streams.Request{Phone: fmt.Sprintf("+4474001%05d", others)})
				told = ""
				for _, r := range slack.Requests() {
					told += string(r.Body) + "\n"
				}
				return !slices.ContainsFunc(alerts, func(alert string) bool { return !strings.Contains(told, status+alert) })
			})
		}
		s.Sim.Set(sim.Vonage, "GB", sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable, Echo: true})
		s.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{SpentCredit: true, Echo: true})
		awaitTold("[FIRING] ")
		s.Sim.Reset()
		awaitTold("[RESOLVED] ")
		for _, alert := range alerts {
			if strings.Count(told, "[FIRING] "+alert) != 1 || strings.Count(told, "[RESOLVED] "+alert) != 1 {
				s.T.Errorf("want %q to fire and resolve once in\n%s", alert, told)
			}
		}
		if strings.Count(told, "Since: ") != strings.Count(told, "\n") || strings.Count(told, "Meanwhile: Verdicts are marked degraded") != 2 {
			s.T.Errorf("Slack was told\n%s", told)
		}
		shown := told + s.Logs() + s.Admin(http.MethodGet, "/metrics", nil).String() + s.FuserMetrics()
		for _, private := range []string{"url-secret", delivertest.Secret("acme"), britishPhone[1:]} {
			if strings.Contains(shown, private) {
				s.T.Errorf("%s is shown", private)
			}
		}
	})
}

func TestAnswersThatTurnToNoDataAreAlerted(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		slack := alertSlack(s, "")
		awaitTold := func(message int, want string) {
			s.T.Helper()
			s.Eventually(want, func() bool {
				time.Sleep(50 * time.Millisecond)
				s.Verify(streams.Request{Phone: britishPhone})
				return len(slack.Requests()) > message
			})
			if told := string(slack.Requests()[message].Body); !strings.Contains(told, want) || !strings.Contains(told, "vonage") || !strings.Contains(told, "GB") {
				s.T.Errorf("Slack was told %s, want %s for vonage in GB", told, want)
			}
		}
		for range 40 {
			s.Verify(streams.Request{Phone: britishPhone})
		}
		s.Sim.Set(sim.Vonage, "GB", sim.Behaviour{NoData: true})
		awaitTold(0, "[FIRING]")
		s.Sim.Reset()
		awaitTold(1, "[RESOLVED]")
	})
}
