package e2e_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const legacyFallback = `
providers:
  vonage: {fallback: legacy}
  legacy: {type: vonage_number_insight, base_url: $SIM, credentials: {key: ` + sim.Key + `, secret: ` + sim.Secret + `}}
`

// noBreakers keeps failures from opening anything, for tests of what comes before that.
const noBreakers = "breaker: {min_calls: 10000, streak: {failures: 0}}"

var failing = sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable}

func TestTheChainIsLiveFallbackStaleNothing(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, legacyFallback, noBreakers, `
features:
  lenient: {max_stale: 1h}
  payout: {max_stale: 1h, require: [sim_swap]}`).Serve()
	verify := func(feature, want string) streams.Verdict {
		t.Helper()
		v := n.Verify(streams.Request{Phone: cleanNumber, Feature: feature})
		wantGist(t, v, want)
		return v
	}
	fresh := verify("lenient", "ok allow twilio=live vonage=live hlr=live")

	n.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{NoData: true})
	verify("lenient", "ok allow twilio=live vonage=none/no_data hlr=live")
	if calls := n.Sim.Calls(sim.Legacy, sim.All); calls != 0 {
		t.Errorf("an answer moved down the chain, %d times", calls)
	}

	n.Sim.Set(sim.Vonage, sim.All, failing)
	if s := verify("lenient", "ok allow twilio=live vonage=fallback/unavailable hlr=live degraded").Signals[1]; s.Via != "legacy" || s.Weight != 0.35 {
		t.Errorf("the fallback: %+v", s)
	}
	n.Sim.Set(sim.Twilio, sim.All, failing)
	verify("default", "insufficient_signal step_up twilio=none/unavailable vonage=fallback/unavailable hlr=live unknown=sim_swap degraded")

	n.Sim.Set(sim.Legacy, sim.All, failing)
	if s := verify("lenient", "ok allow twilio=stale/unavailable vonage=stale/unavailable hlr=live degraded").Signals[1]; !s.AsOf.Equal(fresh.Signals[1].AsOf) {
		t.Errorf("a stale answer is as of %v, and was given at %v", s.AsOf, fresh.Signals[1].AsOf)
	}
	verify("payout", "insufficient_signal step_up twilio=stale/unavailable vonage=stale/unavailable hlr=live unknown=sim_swap degraded")
	verify("default", "insufficient_signal step_up twilio=none/unavailable vonage=none/unavailable hlr=live unknown=sim_swap degraded")
}

func TestReuseSavesCallsOnlyForTheSameQuestion(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, `
features:
  default: {reuse_for: 1h}
  week: {swap_window: 168h}
  fresh: {reuse_for: 0s}`).Serve()
	const dated, undated = ukPrefix + sim.EndSwappedOld, "+447400123999"
	n.Sim.SetNumber(undated, sim.Number{SwappedAgo: 72 * time.Hour, Undated: true})
	for _, step := range []struct {
		request streams.Request
		want    string
		calls   int
	}{
		{streams.Request{Phone: dated}, "ok allow twilio=live vonage=live hlr=live", 3},
		{streams.Request{Phone: dated}, "ok allow twilio=cached vonage=cached hlr=cached", 0},
		{streams.Request{Phone: dated, Feature: "week"}, "vetoed deny twilio=cached vonage=cached hlr=cached findings=sim_swap", 0},
		{streams.Request{Phone: dated, LastVerifiedAt: "2025-01-02"}, "ok allow twilio=live vonage=cached hlr=cached", 1},
		{streams.Request{Phone: dated, LastVerifiedAt: "2024-01-02"}, "ok allow twilio=live vonage=cached hlr=cached", 1},
		{streams.Request{Phone: dated, Feature: "fresh"}, "ok allow twilio=live vonage=live hlr=live", 3},
		{streams.Request{Phone: undated}, "ok allow twilio=live vonage=live hlr=live", 3},
		// "None in a day" says nothing of the week.
		{streams.Request{Phone: undated, Feature: "week"}, "vetoed deny twilio=live vonage=live hlr=cached findings=sim_swap", 2},
	} {
		before := n.Sim.Calls(sim.All, sim.All)
		wantGist(t, n.Verify(step.request), step.want)
		if calls := n.Sim.Calls(sim.All, sim.All) - before; calls != step.calls {
			t.Errorf("%+v made %d calls, want %d", step.request, calls, step.calls)
		}
	}
	if billed := n.Metric("fuseline_provider_billable_calls_total", `tenant="acme"`); int(billed) != n.Sim.Calls(sim.All, sim.All) {
		t.Errorf("%v billable calls were counted", billed)
	}
}

func TestAVetoAfterTheGraceIsARevision(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, "providers: {vonage: {timeout: 30s}}\nfeatures: {default: {grace: 20ms}}").Serve()
	n.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Hang: true})
	for id, phone := range map[string]string{"clean": cleanNumber, "swapped": ukPrefix + sim.EndSwappedVonage} {
		wantGist(t, n.Verify(streams.Request{ID: id, Phone: phone}), "ok allow twilio=live vonage=none/timeout hlr=live degraded")
	}
	n.Sim.Clear(sim.Vonage, sim.All)

	late := n.Await("swapped", 2)
	wantGist(t, late, "vetoed deny twilio=live vonage=live hlr=live findings=sim_swap")
	if late.Cause != "late_answer" || !late.Final {
		t.Errorf("the revision: %+v", late)
	}
	n.Stop()
	if v := n.Start().Lookup("clean").Verdict(); v.Revision != 1 {
		t.Errorf("a late clean answer made %+v", v)
	}
}

func TestGraceWaitsForTheOnlySwapCheck(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, "features: {default: {grace: 1ms, providers: [vonage, hlr], min_providers: 1}}\ntenants: {acme: {min_trust: 0.1}}").Serve()
	n.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Latency: 200 * time.Millisecond})
	wantGist(t, n.Verify(streams.Request{Phone: ukPrefix + sim.EndSwapped}), "vetoed deny vonage=live hlr=live findings=sim_swap")
}

func TestAFallbackThatSeesNoSwapsDoesNotEndTheWait(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, legacyFallback, "providers: {vonage: {timeout: 30s}}\nfeatures: {default: {providers: [vonage], deadline: 6s}}").Serve()
	n.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Hang: true})
	answer := make(chan testbed.Response)
	go func() { answer <- n.Post("/v1/verifications", streams.Request{Phone: cleanNumber}) }()
	n.Eventually("the fallback's answer", func() bool { return n.Metric("fuseline_provider_outcomes_total", `provider="legacy"`) == 1 })
	n.Sim.Clear(sim.Vonage, sim.All)
	wantGist(t, (<-answer).Verdict(), "ok allow vonage=live")
}

func TestAFallbackStaysOutOfCountriesThatItIsNotFor(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, legacyFallback, operatorProvider, `
providers:
  legacy: {countries: {GB: {weight: 0}}}
  twilio: {fallback: operator}
  operator: {weight: null, countries: {DE: {weight: 0.2}}}`).Serve()
	breakSwapChecks(n)
	wantGist(t, n.Verify(streams.Request{Phone: cleanNumber}), "insufficient_signal step_up twilio=none/unavailable vonage=none/unavailable hlr=live unknown=sim_swap degraded")
	wantGist(t, n.Verify(streams.Request{Phone: "+4915123456789"}), "ok allow twilio=fallback/unavailable vonage=fallback/unavailable hlr=live operator=live degraded")
}
