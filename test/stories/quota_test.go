package stories_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestFollowUpsLeaveAProvidersQuotaToLiveTraffic(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		swaps := func(first int) func(int) streams.Request {
			return func(i int) streams.Request {
				s.Sim.SetNumber(german(first+i), sim.Number{SwappedAgo: time.Hour, SeenBy: []string{sim.Vonage}})
				return streams.Request{ID: fmt.Sprint(first + i), Phone: german(first + i)}
			}
		}
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Latency: 200 * time.Millisecond, Quota: 12, RetryAfter: time.Second})
		orderBreaker(s, "open", sim.Vonage)
		const backlog, perSecond = 80, 4
		waiting := traffic(s, backlog, 10*time.Millisecond, swaps(0))
		orderBreaker(s, "reset", sim.Vonage)
		time.Sleep(time.Second) // the follow-ups run into the quota once

		for _, v := range traffic(s, 10*perSecond, time.Second/perSecond, swaps(backlog)) {
			if gist(v) != denied {
				s.T.Errorf("%s was given %q, with Vonage %s", v.ID, gist(v), signal(v, sim.Vonage).Reason)
			}
		}
		time.Sleep(15 * time.Second)
		for _, v := range waiting {
			wantRevisions(s, v.ID, allowed, deniedLate)
		}
	})
}
