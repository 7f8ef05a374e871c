package stories_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const closed = "features: {default: {posture: closed}}"

// allowHold settles a hold, naming the revision that the operator saw unless that is 0.
func allowHold(s *testbed.Service, id string, revision int) testbed.Response {
	body := map[string]any{"tenant": "acme", "id": id, "decision": "allow", "reason": "the customer called"}
	if revision > 0 {
		body["revision"] = revision
	}
	return s.Admin(http.MethodPost, "/admin/v1/holds/settle", body)
}

func TestEverySwapAllowedInAnOutageIsRecheckedInTime(t *testing.T) {
	testbed.Simulate(t, "features: {default: {posture: open, hold_for: 60s}}", func(s *testbed.Service) {
		slowCarriers(s, 0)
		setSwapProviders(s, down)
		const requests = 300
		first := traffic(s, requests, 15*time.Second/requests, func(i int) streams.Request {
			s.Sim.SetNumber(german(i), sim.Number{SwappedAgo: time.Hour, SeenBy: []string{sim.Vonage}})
			return streams.Request{ID: fmt.Sprint(i), Phone: german(i)}
		})
		slowCarriers(s, 0)
		time.Sleep(65 * time.Second)

		ends := map[string]int{}
		for _, v := range first {
			last := s.Lookup(v.ID).Verdict()
			ends[fmt.Sprintf("%s, then %s", v.Decision, last.Decision)]++
		}
		if want := map[string]int{"allow, then deny": requests}; !maps.Equal(ends, want) {
			s.T.Errorf("the swaps ended as %v, want %v", ends, want)
		}
		wantAlert(s, "no_swap_check", "No swap check in DE since 12:00", "allowed meanwhile")
	})
}

func TestAVetoThatMeetsASettlementIsPublishedAfterIt(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		setSwapProviders(s, down)
		verify(s, streams.Request{ID: "swapped", Phone: swapped}, held)
		setSwapProviders(s, taking(1500*time.Millisecond))
		s.Eventually("the recheck to ask", func() bool { return s.Sim.Calls(sim.Vonage, sim.All) > 1 })
		if resp := allowHold(s, "swapped", 0); resp.Status != http.StatusOK {
			s.T.Fatalf("settle: %s", resp)
		}
		time.Sleep(10 * time.Second)
		wantRevisions(s, "swapped", held, "2 operator insufficient_signal allow", "3 late_answer vetoed deny")
	})
}

func TestASettlementOfAnOlderRevisionIsRefused(t *testing.T) {
	testbed.Simulate(t, "features: {default: {posture: closed, veto: {sim_swap: hold}}}", func(s *testbed.Service) {
		const vetoed = "2 recheck vetoed hold (not final)"
		setSwapProviders(s, down)
		verify(s, streams.Request{ID: "swapped", Phone: swapped}, held)
		setSwapProviders(s, fast)
		time.Sleep(10 * time.Second)
		if resp := allowHold(s, "swapped", 1); resp.Status != http.StatusConflict {
			s.T.Errorf("settling the revision before the veto gave %s", resp)
		}
		time.Sleep(time.Second)
		wantRevisions(s, "swapped", held, vetoed)

		if resp := allowHold(s, "swapped", 2); resp.Status != http.StatusOK {
			s.T.Errorf("settling the newest revision gave %s", resp)
		}
		time.Sleep(10 * time.Second)
		wantRevisions(s, "swapped", held, vetoed, "3 operator vetoed allow")
	})
}

func TestRenamingProvidersStrandsNoHold(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		setSwapProviders(s, down)
		verify(s, streams.Request{ID: "swapped", Phone: swappedVonage}, held)
		verify(s, streams.Request{ID: "clean", Phone: clean}, held)
		renamed := strings.NewReplacer("  twilio:", "  lookup:", "  vonage:", "  insights:").Replace(sim.ProvidersYAML(s.SimURL))
		s.Reload(closed, renamed, "providers: {twilio: null, vonage: null}")
		setSwapProviders(s, fast)
		time.Sleep(30 * time.Second)
		wantRevisions(s, "swapped", held, "2 recheck vetoed deny")
		wantRevisions(s, "clean", held, cleared)
	})
}

func TestGivingAFeatureAnotherProviderStrandsNoJobBehindABreaker(t *testing.T) {
	const features = "features: {default: {providers: [%s, hlr]}, payout: {posture: closed}}"
	testbed.Simulate(t, fmt.Sprintf(features, sim.Vonage), func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		orderBreaker(s, "open", sim.Vonage)
		const steppedUp = "1 request insufficient_signal step_up"
		verify(s, streams.Request{ID: "hold", Phone: swapped, Feature: "payout"}, held)
		verify(s, streams.Request{ID: "follow-up", Phone: swapped}, steppedUp)
		time.Sleep(3 * time.Second)
		s.Reload(fmt.Sprintf(features, sim.Twilio))
		time.Sleep(3 * time.Second)
		wantRevisions(s, "hold", held, "2 recheck vetoed deny")
		wantRevisions(s, "follow-up", steppedUp, deniedLate)
	})
}

func TestAHoldForARefusedPackagePaysOnlyThatProviderAndSeldom(t *testing.T) {
	testbed.Simulate(t, "features: {default: {posture: closed, require: [sim_swap]}}", func(s *testbed.Service) {
		s.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{RefusePackages: []string{"sim_swap"}})
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{NoData: true})
		verify(s, streams.Request{ID: "clean", Phone: clean}, held)
		time.Sleep(2 * time.Minute)
		wantCalls(s, 3, 1, 1) // the request's, one after 2 s, and one 30 s later

		s.Sim.Clear(sim.Twilio, sim.All)
		time.Sleep(10 * time.Second)
		wantRevisions(s, "clean", held, cleared)
	})
}

const requireAll = `
features:
  default: {posture: closed, require: [sim_swap]}
  payout: {require_all: [sim_swap]}
  login: {posture: step_up, require_all: [sim_swap]}`

func TestRequireAllLeavesAnUnheardProviderToThePosture(t *testing.T) {
	testbed.Simulate(t, requireAll, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, down)
		verify(s, streams.Request{ID: "one-is-enough", Phone: german(1)}, allowed)
		verify(s, streams.Request{ID: "login", Phone: german(2), Feature: "login"}, "1 request insufficient_signal step_up")
		verify(s, streams.Request{ID: "clean", Phone: clean, Feature: "payout"}, held)
		verify(s, streams.Request{ID: "swapped", Phone: swappedVonage, Feature: "payout"}, held)
		s.Sim.Set(sim.Vonage, sim.All, fast)
		time.Sleep(10 * time.Second)
		wantRevisions(s, "clean", held, cleared)
		wantRevisions(s, "swapped", held, "2 recheck vetoed deny")

		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{NoData: true}) // which is an answer
		verify(s, streams.Request{ID: "no-data", Phone: clean, Feature: "payout"}, allowed)
	})
}

func TestAStragglersCleanAnswerEndsTheHoldThatItCaused(t *testing.T) {
	testbed.Simulate(t, requireAll, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, taking(2800*time.Millisecond))
		verify(s, streams.Request{ID: "clean", Phone: clean, Feature: "payout"}, held)
		time.Sleep(10 * time.Second)
		wantRevisions(s, "clean", held, cleared)
		wantCalls(s, 1, 1, 1)
	})
}

func TestHoldsPayNobodyWhileBreakersAreOpenAndEndAtOnceWhenTheyClose(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		orderBreaker(s, "open", sim.Twilio)
		orderBreaker(s, "open", sim.Vonage)
		const holds = 20
		for i := range holds {
			verify(s, streams.Request{ID: fmt.Sprint(i), Phone: german(i)}, held)
		}
		time.Sleep(2 * time.Minute)
		wantCalls(s, 0, 0, holds)

		orderBreaker(s, "reset", sim.Twilio) // which takes a second
		for i := range holds {
			wantRevisions(s, fmt.Sprint(i), held, cleared)
		}
		// The provider that is still away is followed up, and it alone.
		orderBreaker(s, "reset", sim.Vonage)
		time.Sleep(5 * time.Second)
		wantCalls(s, holds, holds, 2*holds)
	})
}
