package stories_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAVerdictNamesWhoIsUnheard(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		for i, c := range []struct {
			id, overlay, provider string
			does                  sim.Behaviour
			want                  []string
		}{
			{id: "answer", provider: sim.Vonage, does: fast},
			{id: "no-data", provider: sim.Vonage, does: sim.Behaviour{NoData: true}},
			{id: "outage-that-hides-no-veto", provider: sim.HLR, does: down},
			{id: "outage", provider: sim.Vonage, does: down, want: []string{sim.Vonage}},
			{id: "failed-swap-part", provider: sim.Twilio, does: sim.Behaviour{FailPackages: []string{"sim_swap"}}, want: []string{sim.Twilio}},
			{id: "failed-other-part", provider: sim.Twilio, does: sim.Behaviour{FailPackages: []string{"call_forwarding"}}},
			{id: "fallback-that-sees-swaps", overlay: "providers: {vonage: {fallback: twilio}, twilio: {weight: 0}}", provider: sim.Vonage, does: down},
			{id: "fallback-that-sees-none", overlay: "providers: {vonage: {fallback: hlr}, hlr: {weight: 0}}", provider: sim.Vonage, does: down, want: []string{sim.Vonage}},
			{id: "fallback-that-is-weighted", overlay: "providers: {vonage: {fallback: twilio}}", provider: sim.Vonage, does: down, want: []string{sim.Vonage}},
		} {
			s.Reload(c.overlay)
			s.Sim.Set(c.provider, sim.All, c.does)
			verify(s, streams.Request{ID: c.id, Phone: german(i)}, allowed)
			wantUnheard(s, c.id, c.want...)
			s.Sim.Clear(c.provider, sim.All)
			time.Sleep(5 * time.Second)
		}
	})
}

func TestANumberThatNobodyCoversIsAllowedUnlessTheFactIsRequired(t *testing.T) {
	testbed.Simulate(t, "features: {payout: {require: [sim_swap]}}", func(s *testbed.Service) {
		setSwapProviders(s, sim.Behaviour{NoData: true})
		if v := verify(s, streams.Request{ID: "login", Phone: clean}, allowed); !slices.Contains(v.Unknown, "sim_swap") {
			s.T.Errorf("the unknown facts are %q", v.Unknown)
		}
		wantUnheard(s, "login")
		verify(s, streams.Request{ID: "payout", Phone: clean, Feature: "payout"}, "1 request insufficient_signal step_up")
		time.Sleep(30 * time.Second)
		wantCalls(s, 2, 2, 2)
	})
}

func TestAProxys400IsAnOutage(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		setSwapProviders(s, sim.Behaviour{Proxy: true, ErrorStatus: http.StatusBadRequest})
		const requests = 30
		got := map[string]int{}
		for _, v := range traffic(s, requests, time.Second/2, func(i int) streams.Request { return streams.Request{ID: fmt.Sprint(i), Phone: german(i)} }) {
			got[fmt.Sprintf("%s, degraded: %v", gist(v), v.Degraded)]++
		}
		if want := map[string]int{held + ", degraded: true": requests}; !maps.Equal(got, want) {
			s.T.Errorf("the verdicts are %v, want %v", got, want)
		}
		time.Sleep(10 * time.Second)
		wantAlert(s, "no_swap_check", "No swap check in DE since 12:00", "held")
		wantAlert(s, "breaker/twilio", "DE")
		wantAlert(s, "breaker/vonage", "DE")
	})
}

// The swap is three days old, so only its date shows that it is inside the window.
func TestASwapDatedWithoutAColonInItsZoneCounts(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		proxy := s.Host(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			answer := httptest.NewRecorder()
			s.Sim.ServeHTTP(answer, r)
			w.WriteHeader(answer.Code)
			_, _ = w.Write(bytes.ReplaceAll(answer.Body.Bytes(), []byte(`Z"`), []byte(`+0000"`))) // the verdict shows whether it arrived
		}))
		s.Reload("features: {default: {swap_window: 7d}}", fmt.Sprintf("providers: {twilio: {base_url: %q}}", proxy))
		s.Sim.SetNumber(german(1), sim.Number{SwappedAgo: 72 * time.Hour, SeenBy: []string{sim.Twilio}})
		verify(s, streams.Request{ID: "swapped", Phone: german(1)}, denied)
	})
}

func TestACachedSwapOutlivesAPartialAnswer(t *testing.T) {
	testbed.Simulate(t, "features: {default: {max_stale: 1h}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		verify(s, streams.Request{ID: "first", Phone: swappedTwilio}, denied)
		s.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{FailPackages: []string{"sim_swap"}})
		verify(s, streams.Request{ID: "partial", Phone: swappedTwilio}, denied)
		s.Sim.Set(sim.Twilio, sim.All, down)
		verify(s, streams.Request{ID: "outage", Phone: swappedTwilio}, denied)
	})
}

func TestAStaleCleanAnswerPassesExceptUnderClosed(t *testing.T) {
	testbed.Simulate(t, "features: {default: {max_stale: 1h}, payout: {posture: closed}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		verify(s, streams.Request{ID: "before", Phone: clean}, allowed)
		s.Sim.SetNumber(clean, sim.Number{SwappedAt: time.Now()})
		setSwapProviders(s, down)
		if v := verify(s, streams.Request{ID: "login", Phone: clean}, allowed); signal(v, sim.Twilio).Source != "stale" {
			s.T.Errorf("Twilio's signal is %+v", signal(v, sim.Twilio))
		}
		wantUnheard(s, "login", sim.Twilio, sim.Vonage)
		verify(s, streams.Request{ID: "payout", Phone: clean, Feature: "payout"}, held)

		setSwapProviders(s, fast)
		time.Sleep(10 * time.Second)
		wantRevisions(s, "login", allowed, deniedLate)
		wantRevisions(s, "payout", held, "2 recheck vetoed deny")
	})
}

func TestAProviderOfCarrierWeightZeroBringsBadNewsAndClearsNothing(t *testing.T) {
	const overlay = `
providers: {twilio: {countries: {DE: {carriers: {"26201": {weight: 0}}}}}}
features: {default: {providers: [twilio, hlr], require: [sim_swap]}}`
	testbed.Simulate(t, overlay, func(s *testbed.Service) {
		verify(s, streams.Request{ID: "clean", Phone: clean}, "1 request insufficient_signal step_up")
		verify(s, streams.Request{ID: "swapped", Phone: swappedTwilio}, denied)
		s.Sim.SetNumber(german(1), sim.Number{Carrier: "26202"})
		verify(s, streams.Request{ID: "other-carrier", Phone: german(1)}, allowed)
	})
}
