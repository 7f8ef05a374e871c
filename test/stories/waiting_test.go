package stories_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestASlowSwapProviderIsAwaitedUntilTheDeadline(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, taking(1800*time.Millisecond))
		verify(s, streams.Request{ID: "swapped", Phone: swappedVonage}, denied)
		if v := verify(s, streams.Request{ID: "clean", Phone: clean}, allowed); v.Degraded || v.Coverage != 1 {
			s.T.Errorf("the clean number's verdict is degraded: %v, with coverage %v", v.Degraded, v.Coverage)
		}
		wantUnheard(s, "clean")
	})
}

func TestGraceCutsShortOnlyWhatItShould(t *testing.T) {
	testbed.Simulate(t, "features: {hurried: {grace: 500ms}}", func(s *testbed.Service) {
		const graced = 520 * time.Millisecond // after the fast answers
		for _, c := range []struct {
			id, slow, phone, feature, want string
			atMost                         time.Duration
			unheard                        []string
		}{
			{id: "sees-no-veto", slow: sim.HLR, phone: clean, want: allowed, atMost: graced},
			{id: "denied-already", slow: sim.Vonage, phone: swappedTwilio, want: denied, atMost: graced},
			{id: "grace-is-set", slow: sim.Vonage, phone: clean, feature: "hurried", want: allowed, atMost: graced, unheard: []string{sim.Vonage}},
		} {
			s.Sim.Set(sim.All, sim.All, fast)
			s.Sim.Set(c.slow, sim.All, taking(1800*time.Millisecond))
			began := time.Now()
			verify(s, streams.Request{ID: c.id, Phone: c.phone, Feature: c.feature}, c.want)
			if took := time.Since(began); took > c.atMost+50*time.Millisecond {
				s.T.Errorf("%s took %s, want about %s at most", c.id, took, c.atMost)
			}
			if c.want == allowed {
				wantUnheard(s, c.id, c.unheard...)
			}
		}
	})
}

func TestAnAnswerAfterTheDeadlineRevisesOnlyForAVeto(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, taking(2800*time.Millisecond))
		for id, phone := range map[string]string{"swapped": swappedVonage, "clean": clean} {
			began := time.Now()
			verify(s, streams.Request{ID: id, Phone: phone}, allowed)
			if took := time.Since(began); took < wholeWait {
				s.T.Errorf("%s was allowed after %s, with some of its deadline unspent", id, took)
			}
			wantUnheard(s, id, sim.Vonage)
		}
		time.Sleep(30 * time.Second)
		wantRevisions(s, "swapped", allowed, deniedLate)
		wantRevisions(s, "clean", allowed)
		wantCalls(s, 2, 2, 2)
	})
}

func TestAGapInFusersThinsNoVerdict(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		slowCarriers(s, 0)
		verify(s, streams.Request{ID: "before", Phone: clean}, allowed)
		s.StopFuser()
		const requests = 60
		var callers sync.WaitGroup
		for i := range requests {
			callers.Go(func() {
				resp := s.Post("/v1/verifications", streams.Request{ID: fmt.Sprint(i), Phone: german(i)})
				if resp.Status != http.StatusOK && resp.Status != http.StatusGatewayTimeout {
					s.T.Errorf("request %d got %s", i, resp)
				}
			})
			time.Sleep(3 * time.Second / requests)
		}
		s.StartFuser()
		callers.Wait()
		time.Sleep(10 * time.Second)
		for i := range requests {
			if v := s.Lookup(fmt.Sprint(i)).Verdict(); gist(v) != allowed || v.Degraded {
				s.T.Errorf("request %d ended as %q, with coverage %v", i, gist(v), v.Coverage)
			}
		}
	})
}

// The latencies are random. What is asserted of swaps holds for any that are likely,
// and enough slow calls to open a breaker come in a few runs of a million.
func TestAMinuteOfSlowCarriersOpensNoBreakerAndLosesNoSwap(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		slowCarriers(s, sim.DefaultSigma)
		// Thirty calls in each country: so few that two slow ones are their P95.
		countries := strings.Fields("DE GB FR ES IT NL BE AT CH PL SE PT IE NG KE ZA IN BR JP AU")
		const requests = 600
		isSwapped := func(i int) bool { return i%3 == 0 }
		sent := make([]time.Time, requests)
		first := traffic(s, requests, time.Minute/requests, func(i int) streams.Request {
			example := phonenumbers.Format(phonenumbers.GetExampleNumberForType(countries[i%len(countries)], phonenumbers.MOBILE), phonenumbers.E164)
			phone := fmt.Sprintf("%s%03d", example[:len(example)-3], i)
			if isSwapped(i) {
				s.Sim.SetNumber(phone, sim.Number{SwappedAgo: time.Hour, SeenBy: []string{sim.Vonage}})
			}
			sent[i] = time.Now()
			return streams.Request{ID: fmt.Sprint(i), Phone: phone}
		})
		time.Sleep(40 * time.Second)

		early, unreported := 0, 0
		for i, v := range first {
			if !isSwapped(i) || v.Decision == "deny" {
				continue
			}
			if v.DecidedAt.Sub(sent[i]) < wholeWait-time.Millisecond { // decided_at is in whole milliseconds
				early++
			}
			if s.Lookup(v.ID).Verdict().Decision != "deny" {
				unreported++
			}
		}
		if early > 0 || unreported > 0 {
			s.T.Errorf("of %d swaps, %d were passed before the deadline, and %d were never reported", requests/3, early, unreported)
		}
		for _, r := range transitions(s) {
			s.T.Errorf("%s/%s went %s: %s", r.Provider, r.Country, r.To, r.Why())
		}
	})
}

func TestAHungProviderLeavesItsFallbackATurn(t *testing.T) {
	const config = `
providers:
  vonage: {fallback: legacy, timeout: 30s}
  legacy: {type: vonage_number_insight, base_url: $SIM, credentials: {key: ` + sim.Key + `, secret: ` + sim.Secret + `}}
features: {default: {providers: [vonage], deadline: 3s}}`
	testbed.Simulate(t, config, func(s *testbed.Service) {
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Hang: true})
		defer s.Sim.Reset()
		v := s.Verify(streams.Request{Phone: german(1)})
		const want = "insufficient_signal step_up fallback timeout [sim_swap] true"
		if got := fmt.Sprint(v.Status, " ", v.Decision, " ", v.Signals[0].Source, " ", v.Signals[0].Reason, " ", v.Unknown, v.Degraded); got != want || len(v.Signals) != 1 {
			s.T.Errorf("got %s from %d signals, want %s from one", got, len(v.Signals), want)
		}
	})
}
