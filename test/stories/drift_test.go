package stories_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	// With these weights, a verdict needs Vonage.
	needsVonage   = "{features: {default: {posture: closed}}, providers: {twilio: {weight: 0.1}, hlr: {weight: 0.1}}}"
	heldForVonage = "1 request low_confidence hold (not final)"
	noVonage      = "providers: {vonage: null}"
)

func TestAFuserWithAnOlderConfigReleasesNoHold(t *testing.T) {
	for name, older := range map[string]string{
		"no provider": noVonage,
		"no package":  "providers: {vonage: {packages: [current_carrier]}}",
		"no weight":   "features: {default: {providers: [twilio, hlr]}}",
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Simulate(t, "", func(s *testbed.Service) {
				s.Reload(needsVonage, older)
				time.Sleep(3 * time.Second)
				s.ReloadIngest(needsVonage)
				s.Sim.Set(sim.Vonage, sim.All, down)
				verify(s, streams.Request{ID: "a", Phone: swappedVonage}, heldForVonage)
				s.Sim.Set(sim.Vonage, sim.All, fast)
				time.Sleep(8 * time.Second)
				wantRevisions(s, "a", heldForVonage)

				s.ReloadFuser(needsVonage)
				time.Sleep(time.Second)
				wantRevisions(s, "a", heldForVonage, "2 recheck vetoed deny")
			})
		})
	}
}

func TestAFollowUpGoesOnOnceItsFuserHasTheProviderThoughTheConfigsDiffer(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Reload(noVonage)
		time.Sleep(3 * time.Second)
		s.ReloadIngest()
		verify(s, streams.Request{ID: "a", Phone: swappedVonage}, "1 request ok allow")
		time.Sleep(5 * time.Second)
		s.ReloadFuser("providers: {hlr: {timeout: 4s}}")
		time.Sleep(5 * time.Second)
		wantRevisions(s, "a", "1 request ok allow", "2 late_answer vetoed deny")
	})
}

func TestAFleetThatStaysApartSaysSoAndWhatWasRemovedEnds(t *testing.T) {
	testbed.Simulate(t, needsVonage, func(s *testbed.Service) {
		s.Sim.Set(sim.Vonage, sim.All, down)
		verify(s, streams.Request{ID: "a", Phone: clean}, heldForVonage)
		s.StopFuser()
		s.Configure(needsVonage, noVonage)
		s.StartFuser()
		time.Sleep(70 * time.Second)
		wantRevisions(s, "a", heldForVonage)
		wantAlert(s, "configs_differ", "2 different configs")
		if n := s.Metric("fuseline_fleet_configs"); n != 2 || !strings.Contains(s.Logs(), "run different configs") {
			s.T.Errorf("the metric is %v, or nothing was logged", n)
		}

		s.ReloadIngest(needsVonage, noVonage)
		time.Sleep(7 * time.Second)
		wantRevisions(s, "a", heldForVonage, cleared)
		s.Eventually("the alert to end", func() bool { return len(alerts(s, "resolved", "configs_differ")) > 0 })
	})
}

func TestNothingIsLostToEndpointsThatOnlyTheIngestKnows(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		var mu sync.Mutex
		var got []string
		url := s.Host(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			var event struct{ Type string }
			_ = json.Unmarshal(body, &event) // a security event is no JSON
			if strings.Contains(string(body), german(1)) {
				s.T.Errorf("%s was sent an erased number", r.URL.Path)
			}
			mu.Lock()
			defer mu.Unlock()
			got = append(got, strings.TrimSpace(r.URL.Path+" "+event.Type))
			w.WriteHeader(http.StatusAccepted)
		}))
		const key = "initech-key-0123456789abcdef"
		newer := fmt.Sprintf(`
alerts: [{type: webhook, name: pager, url: %[1]s/pager}]
tenants:
  globex: {webhooks: [{name: new, url: %[1]s/globex, secret: %[2]s}]}
  initech:
    keys: [{secret: %[3]s, classes: [p1, p0]}]
    webhooks: [{name: main, url: %[1]s/initech, secret: %[2]s}]
    caep: [{name: idp, url: %[1]s/idp, audience: idp}]`, url, delivertest.Secret("new"), key)
		s.ReloadIngest(newer)
		for _, resp := range []testbed.Response{
			s.Send(http.MethodPost, s.URL+"/v1/verifications", key, streams.Request{Phone: clean}),
			s.Send(http.MethodPost, s.URL+"/v1/revocations", key, streams.Revocation{ID: "r", Phone: clean}),
			s.Send(http.MethodPost, s.URL+"/v1/verifications", testbed.OtherKey, streams.Request{Phone: clean}),
			s.Post("/v1/verifications", streams.Request{ID: "a", Phone: clean}),
			s.Send(http.MethodPost, s.URL+"/v1/verifications", key, streams.Request{Phone: german(1)}),
			s.Admin(http.MethodPost, "/admin/v1/history/erase", map[string]string{"tenant": "initech", "phone": german(1), "reason": "she asked"}),
		} {
			if resp.Status/100 != 2 {
				s.T.Fatal(resp)
			}
		}
		time.Sleep(70 * time.Second) // so long that configs_differ fires
		s.ReloadFuser(newer)
		time.Sleep(10 * time.Second)

		mu.Lock()
		defer mu.Unlock()
		if fired, ended := slices.Index(got, "/pager alert.firing"), slices.Index(got, "/pager alert.resolved"); fired > ended {
			s.T.Errorf("the alert ended before it fired: %q", got)
		}
		slices.Sort(got)
		if want := []string{
			"/globex " + deliver.TypeVerdict, "/idp", "/initech " + deliver.TypeRevocation, "/initech " + deliver.TypeVerdict,
			"/pager alert.firing", "/pager alert.resolved",
		}; !slices.Equal(slices.Compact(got), want) {
			s.T.Errorf("delivered %q, want %q", got, want)
		}
		wantRevisions(s, "a", allowed)
		if r := audited[records.Revocation](s, records.TypeRevocation); len(r) != 1 || r[0].Receivers != 1 {
			s.T.Errorf("the revocation's records are %+v", r)
		}
		if !strings.Contains(s.FuserMetrics(), `fuseline_jobs{kind="handover"} 0`) {
			s.T.Error("events are still kept, though the fleet agrees")
		}
	})
}

func TestAFusersClockChangesNoVerdict(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		for i, skew := range []time.Duration{900 * time.Millisecond, 1800 * time.Millisecond, -1800 * time.Millisecond, 5 * time.Minute} {
			s.StopFuser()
			s.StartFuserAhead(skew)
			s.Sim.Set(sim.Vonage, sim.All, taking(1500*time.Millisecond))
			verify(s, streams.Request{ID: fmt.Sprint(i), Phone: swappedVonage}, denied)

			s.Sim.Set(sim.Vonage, sim.All, taking(2500*time.Millisecond))
			began := time.Now()
			verify(s, streams.Request{Phone: german(i)}, allowed)
			if waited := time.Since(began); waited != wholeWait {
				s.T.Errorf("%v ahead, it waited %v for a slow provider", skew, waited)
			}

			var fleet peers.Listing
			if err := json.Unmarshal(s.Admin(http.MethodGet, "/admin/v1/processes", nil).Body, &fleet); err != nil ||
				len(fleet.Processes) != 2 || fleet.Processes[0].Skew() != skew || fleet.Processes[1].Skew() != 0 {
				s.T.Errorf("%v ahead, the processes are %+v (%v)", skew, fleet, err)
			}
			if want := fmt.Sprintln("fuseline_clock_skew_seconds", skew.Seconds()); !strings.Contains(s.FuserMetrics(), want) {
				s.T.Errorf("the metrics lack %s", want)
			}
		}
		wantAlert(s, "clock_skew", "differs from that of NATS")
	})
}

func TestABreakerRecoversWhileTheHealthConsumerLags(t *testing.T) {
	for _, lag := range []time.Duration{501 * time.Millisecond, 4 * time.Second} {
		testbed.Simulate(t, "providers: {vonage: {breaker: {cooldown: 2s}}}", func(s *testbed.Service) {
			s.StopFuser()
			s.StartFuserThatLags(lag)
			sent := 0
			until := func(state string) {
				for began := time.Now(); ; time.Sleep(time.Second / 2) {
					if all := transitions(s); len(all) > 0 && string(all[len(all)-1].To) == state {
						return
					} else if time.Since(began) > 10*time.Second+5*lag {
						s.T.Fatalf("with a lag of %v, the breaker is not %s: %+v", lag, state, all)
					}
					sent++
					s.Verify(streams.Request{Phone: german(sent)})
				}
			}
			s.Sim.Set(sim.Vonage, "DE", down)
			until("open")
			s.Sim.Set(sim.Vonage, "DE", fast)
			until("closed")
		})
	}
}

func TestAFuserWithAnOlderConfigClosesNoBreaker(t *testing.T) {
	const slow = "breaker: {cooldown: 1h, max_cooldown: 2h}"
	testbed.Simulate(t, slow, func(s *testbed.Service) {
		latest := func() string {
			all := transitions(s)
			if len(all) == 0 {
				return ""
			}
			return fmt.Sprint(all[len(all)-1].To)
		}
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, "DE", down)
		traffic(s, 20, 100*time.Millisecond, numbered)
		s.Eventually("an open breaker", func() bool { return latest() == "open" })
		s.StopFuser()
		s.Configure(slow, noVonage)
		s.StartFuser()
		if time.Sleep(17 * time.Second); latest() != "open" {
			s.T.Fatalf("while the ingest still has the provider, its transitions are %+v", transitions(s))
		}
		s.ReloadIngest(slow, noVonage)
		if time.Sleep(17 * time.Second); latest() != "closed" {
			s.T.Errorf("once no process has the provider, its transitions are %+v", transitions(s))
		}
	})
}
