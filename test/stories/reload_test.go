package stories_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAReloadKeepsTheConnectionsAndTokensOfUnchangedProviders(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		var tokens atomic.Int64
		operator := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == sim.TokenPath {
				tokens.Add(1)
			}
			s.Sim.ServeHTTP(w, r)
		})
		home, moved := s.Host(operator), s.Host(operator)
		provider := fmt.Sprintf(`providers: {operator: {type: camara_sim_swap, base_url: %[1]q, weight: 0.2,
  credentials: {token_url: "%[1]s%s", client_id: %s, secret: %s}}}`, home, sim.TokenPath, sim.ClientID, sim.Secret)

		for i, step := range []struct {
			change              string
			tokens, home, moved int64 // since the start
		}{
			{"", 1, 1, 0},
			{"", 1, 1, 0},
			{"tenants: {globex: {rate: 7}}", 1, 1, 0},
			{"providers: {hlr: {timeout: 4s}}", 1, 1, 0},
			{"providers: {operator: {weight: 0.3, breaker: {min_calls: 50}, countries: {DE: {weight: 0.1}}}}", 1, 1, 0},
			{"providers: {operator: {max_concurrent: 7}}", 2, 2, 0},
			{"providers: {operator: {max_concurrent: 7, credentials: {scope: sim-swap}}}", 3, 3, 0},
			{fmt.Sprintf("providers: {operator: {base_url: %q}}", moved), 4, 4, 1},
		} {
			s.Reload(provider, step.change)
			if v := s.Verify(streams.Request{Phone: german(i)}); signal(v, "operator").Source != "live" {
				s.T.Fatalf("after %q the verdict is %+v", step.change, v)
			}
			time.Sleep(time.Second)
			if tokens.Load() != step.tokens || s.Connections(home) != step.home || s.Connections(moved) != step.moved {
				s.T.Fatalf("%d tokens, and %d and %d connections; want %+v", tokens.Load(), s.Connections(home), s.Connections(moved), step)
			}
		}
	})
}
