package stories_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestATenantThatUsesUpItsShareOfHoldsLeavesTheOthersTheirs(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		s.StopFuser()
		s.StartFuserWithRoomFor(40) // of which one of two tenants may have 30
		s.Sim.Set(sim.All, sim.All, fast)
		setSwapProviders(s, down)
		held := 0
		for _, v := range traffic(s, 45, 500*time.Millisecond, numbered) {
			if v.Decision == "hold" {
				held++
			} else if v.Decision != "deny" || !v.Final {
				s.T.Errorf("with no room for its hold, a verdict is %+v", v)
			}
		}
		if held != 30 {
			s.T.Errorf("the tenant has %d holds, want 30", held)
		}
		if v := s.Send(http.MethodPost, s.URL+"/v1/verifications", testbed.OtherKey, numbered(99)).Verdict(); v.Decision != "hold" {
			s.T.Errorf("the other tenant got %+v", v)
		}
		time.Sleep(untilAlerted)
		wantAlert(s, "share_full", "Tenant acme", "holds")
		if want := `fuseline_share_refusals_total{store="holds",tenant="acme"} 15`; !strings.Contains(s.FuserMetrics(), want) {
			s.T.Errorf("the metrics lack %s", want)
		}

		for _, id := range []string{"id-0", "id-1"} { // the other's hold has taken one of the shared places
			if got := allowHold(s, id, 0); got.Status >= http.StatusBadRequest {
				s.T.Fatalf("settling a hold gave %s", got)
			}
		}
		s.Eventually("the alert to end", func() bool { return len(alerts(s, "resolved", "share_full")) == 1 })
	})
}
