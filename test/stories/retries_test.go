package stories_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestRetriesOfOneFailingNumberOpenNoBreaker(t *testing.T) {
	for name, overlay := range map[string]string{
		"follow-ups": "",
		"rechecks":   "features: {default: {posture: closed, require_all: [sim_swap]}}",
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Simulate(t, overlay, func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, fast)
				traffic(s, 4, time.Second, func(i int) streams.Request { return streams.Request{Phone: german(i)} })

				// Nobody asks about another number from here on, so no answer ends the streak.
				s.Sim.Set(sim.Vonage, "DE", sim.Behaviour{Latency: fast.Latency, ErrorStatus: http.StatusInternalServerError})
				traffic(s, 8, time.Second, func(i int) streams.Request { return streams.Request{ID: fmt.Sprint(i), Phone: german(99)} })
				for range 5 {
					time.Sleep(time.Minute)
					s.StopFuser() // the next one tags the number under another key
					s.StartFuser()
				}

				if calls := s.Sim.CallsAbout(sim.Vonage, german(99)); calls < 8*3 {
					s.T.Errorf("Vonage was asked only %d times", calls)
				}
				if got := transitions(s); len(got) > 0 {
					s.T.Errorf("the transitions are %+v", got)
				}
			})
		})
	}
}
