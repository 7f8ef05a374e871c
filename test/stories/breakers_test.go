package stories_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestVonageGoesDarkInGermanyAndNoRequestFails(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		sent := 0
		// Two German requests a second, all of which must be allowed.
		run := func(seconds int) []streams.Verdict {
			s.T.Helper()
			verdicts := traffic(s, 2*seconds, time.Second/2, func(int) streams.Request {
				sent++
				return streams.Request{ID: fmt.Sprint(sent), Phone: german(sent)}
			})
			for _, v := range verdicts {
				if v.Status != "ok" || v.Decision != "allow" || !v.Final {
					s.T.Fatalf("the verdict is %+v", v)
				}
			}
			return verdicts
		}
		s.Sim.Set(sim.All, sim.All, fast)
		run(5)

		s.Sim.Set(sim.Vonage, "DE", down)
		during := run(10)
		opened := transitions(s)
		if len(opened) != 1 || opened[0].Cause != "failure_rate" || *opened[0].CooldownMS != 30_000 {
			s.T.Fatalf("after 10 s of errors, the transitions are %+v", opened)
		}
		calls := s.Sim.Calls(sim.Vonage, "DE")
		during = append(during, run(20)...)
		if more := s.Sim.Calls(sim.Vonage, "DE") - calls; more != 0 {
			s.T.Errorf("Vonage got %d German calls in its cooldown", more)
		}
		during = append(during, run(10)...) // the first probe fails
		for _, v := range during {
			if !v.Degraded || v.Coverage != 0.65 || signal(v, sim.Twilio).Weight != 0.615385 || signal(v, sim.HLR).Weight != 0.384615 {
				s.T.Fatalf("in the outage, the verdict is %+v", v)
			}
		}
		if v := s.Verify(streams.Request{ID: "british", Phone: "+447400123456"}); v.Degraded || signal(v, sim.Vonage).Weight != 0.35 {
			s.T.Errorf("a British verdict is %+v", v)
		}

		s.Sim.Clear(sim.Vonage, "DE")
		run(65) // the second cooldown is 60 s
		if v := run(1)[0]; v.Degraded || signal(v, sim.Vonage).Weight != 0.35 {
			s.T.Errorf("afterwards, the verdict is %+v", v)
		}
		var got []string
		for _, r := range transitions(s) {
			got = append(got, fmt.Sprintf("%s/%s %s", r.Provider, r.Country, r.Cause))
		}
		want := []string{"vonage/DE failure_rate", "vonage/DE cooldown", "vonage/DE probe_failed", "vonage/DE cooldown", "vonage/DE recovered"}
		if !slices.Equal(got, want) {
			s.T.Errorf("the transitions are %q, want %q", got, want)
		}

		time.Sleep(70 * time.Second) // an alert resolves after two cooldowns
		firing, resolved := alerts(s, "firing", "breaker/"), alerts(s, "resolved", "breaker/")
		if len(firing) != 1 || firing[0].Provider != sim.Vonage || !slices.Equal(firing[0].Countries, []string{"DE"}) || len(resolved) != 1 {
			s.T.Errorf("these alerts fired: %+v, and these were resolved: %+v", firing, resolved)
		}
	})
}
