package stories_test

import (
	"fmt"
	"testing"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAFeatureHasItsOwnPackagesAndMinTrust(t *testing.T) {
	testbed.Simulate(t, `
features:
  default: {reuse_for: 1h, providers: [twilio, vonage]}
  login: {packages: {twilio: [sim_swap], vonage: [sim_swap]}}
  payout: {packages: {twilio: [sim_swap, call_forwarding], vonage: [sim_swap, current_carrier]}, min_trust: 0.4}
  signup: {packages: {twilio: [sim_swap, call_forwarding], vonage: [sim_swap, current_carrier]}}`, func(s *testbed.Service) {
		// Vonage's current_carrier adds no fact, and still makes the login's answer too little.
		for _, c := range [][2]string{
			{"login", "allow [] from live and live"},
			{"payout", "allow [call_forwarding] from live and live"},
			{"signup", "step_up [call_forwarding] from cached and cached"},
		} {
			v := s.Verify(streams.Request{Phone: "+447400" + sim.EndForwarding, Feature: c[0]})
			if got := fmt.Sprintf("%s %v from %s and %s", v.Decision, v.Findings, signal(v, sim.Twilio).Source, signal(v, sim.Vonage).Source); got != c[1] {
				s.T.Errorf("%s gets %s, want %s", c[0], got, c[1])
			}
		}
	})
}
