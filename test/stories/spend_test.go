package stories_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	cent = money.Unit / 100

	priced = `
currency: EUR
providers:
  twilio: {prices: {sim_swap: 0.1, line_type_intelligence: 0.008, reassigned_number: 0.02}}
  vonage: {price: 0.002, prices: {sim_swap: 0.07}}
  hlr: {price: 0.01}
`
)

// invoice is what the simulator's own counts come to, at the prices of priced.
func invoice(s *testbed.Service) []spend.Row {
	twilio, vonage, hlr := s.Sim.Billed(sim.Twilio), s.Sim.Billed(sim.Vonage), s.Sim.Billed(sim.HLR)
	row := func(provider string, calls, millionths int) spend.Row {
		return spend.Row{Group: spend.Group{Item: spend.Item{Provider: provider}}, Total: spend.Total{Calls: int64(calls), Cost: money.Amount(millionths)}}
	}
	return slices.DeleteFunc([]spend.Row{
		row("hlr", hlr.Calls, 10_000*hlr.Calls),
		row("twilio", twilio.Calls, 100_000*twilio.Packages["sim_swap"]+8_000*twilio.Packages["line_type_intelligence"]+20_000*twilio.Packages["reassigned_number"]),
		row("vonage", vonage.Calls, 2_000*vonage.Calls+70_000*vonage.Packages["sim_swap"]),
	}, func(r spend.Row) bool { return r.Calls == 0 })
}

func usage(s *testbed.Service, query string) (u spend.Usage) {
	s.T.Helper()
	if resp := s.Admin(http.MethodGet, spend.Path+"?"+query, nil); resp.Status != http.StatusOK || json.Unmarshal(resp.Body, &u) != nil {
		s.T.Fatalf("read usage: %s", resp)
	}
	return u
}

func wantUsageToBeTheInvoice(s *testbed.Service) spend.Usage {
	s.T.Helper()
	u := usage(s, "")
	if want := invoice(s); !slices.Equal(u.Rows, want) {
		s.T.Errorf("usage is\n%v, and the simulator billed\n%v", u.Rows, want)
	}
	return u
}

func TestUsageIsWhatTheVendorsBillThroughAnOutageAndARestart(t *testing.T) {
	const features = "features: {payout: {posture: closed, require_all: [sim_swap]}, signup: {packages: {twilio: [line_type_intelligence]}}}"
	testbed.Simulate(t, priced+features, func(s *testbed.Service) {
		var ids []string
		send := func(count int) []streams.Verdict {
			return traffic(s, count, 100*time.Millisecond, func(int) streams.Request {
				i := len(ids)
				ids = append(ids, fmt.Sprint("order-", i))
				r := streams.Request{ID: ids[i], Phone: german(i)}
				switch i % 7 {
				case 1:
					r.Phone = "+447400" + sim.EndSwappedTwilio // denied while the others still run
				case 2:
					r.Phone = "+447400" + sim.EndNoData
				case 3:
					r.LastVerifiedAt = "1999-01-01"
				case 4:
					r.Feature = "payout"
				case 5:
					r.Feature = "signup"
				}
				return r
			})
		}
		s.Sim.Set(sim.Twilio, sim.All, taking(300*time.Millisecond))
		s.Sim.Set(sim.HLR, sim.All, taking(1200*time.Millisecond))
		s.Sim.Set(sim.Vonage, sim.All, taking(2500*time.Millisecond)) // every answer is late
		send(7)

		s.Sim.Set(sim.Vonage, sim.All, down)
		if last := send(28)[27]; signal(last, "vonage").Reason != "breaker_open" {
			s.T.Fatalf("the outage opened no breaker: %+v", last)
		}
		s.Sim.Set(sim.Vonage, sim.All, taking(800*time.Millisecond))
		send(4)
		s.Restart() // with calls in flight, and follow-ups and holds waiting
		during := s.Sim.Billed(sim.Vonage).Calls
		time.Sleep(50 * time.Second) // the probes, and then those jobs

		if after := s.Sim.Billed(sim.Vonage).Calls; after < during+15 || s.Sim.Calls(sim.Vonage, sim.All) == after {
			s.T.Errorf("%d and then %d of %d calls were billed, want free failures and billed follow-ups", during, after, s.Sim.Calls(sim.Vonage, sim.All))
		}
		u := wantUsageToBeTheInvoice(s)
		var archived money.Bill
		for _, kept := range s.Archived("acme", ids...) {
			archived = archived.Add(kept.Cost())
		}
		for _, row := range u.Rows {
			if archived[row.Provider] != row.Cost {
				s.T.Errorf("history has %v for %s, and usage %v", archived[row.Provider], row.Provider, row.Cost)
			}
		}
	})
}

func TestOnlyTheStagesAndPackagesThatAreAskedCostAnything(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Reload(priced, `
providers: {twilio: {daily_budget: 0.2}}
features: {default: {reuse_for: 1h, stages: [[hlr], [twilio], [vonage]], packages: {twilio: [sim_swap]}}}`)
		s.Sim.Set(sim.All, sim.All, taking(200*time.Millisecond))
		traffic(s, 30, 10*time.Millisecond, func(int) streams.Request { return streams.Request{Phone: german(1)} })
		time.Sleep(time.Second)
		if u := wantUsageToBeTheInvoice(s); u.Total != (spend.Total{Calls: 2, Cost: 11 * cent}) {
			s.T.Errorf("a burst about one number cost %+v", u.Rows)
		}

		s.Verify(streams.Request{ID: "early", Phone: german(2)})
		// With Twilio's budget spent, the last stage is needed, and finds the swap.
		v := s.Verify(streams.Request{ID: "last", Phone: "+447400" + sim.EndSwapped})
		if v.Decision != "deny" || signal(v, "twilio").Reason != "budget" {
			s.T.Errorf("got %+v", v)
		}
		time.Sleep(time.Second)
		wantUsageToBeTheInvoice(s)
		if kept := s.Archived("acme", "early", "last"); kept[0].Cost().Total() != 11*cent || kept[1].Cost().Total() != 82*cent/10 {
			s.T.Errorf("they cost %v and %v", kept[0].Cost(), kept[1].Cost())
		}
	})
}

func TestAKilledFuserLosesOnlyItsLastHalfSecondOfUsage(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) { // with no prices, calls still count
		const gap = 50 * time.Millisecond
		s.Sim.Set(sim.All, sim.All, fast)
		traffic(s, 27, gap, func(i int) streams.Request { return streams.Request{Phone: german(i)} })
		s.KillFuser()
		s.StartFuser()
		time.Sleep(5 * time.Second)

		u := usage(s, "")
		lost := int64(s.Sim.Billed(sim.HLR).Calls) - u.Rows[0].Calls
		if most := int64(spend.SyncEvery / gap); lost < 1 || lost > most || u.Total.Cost != 0 {
			s.T.Errorf("%d calls are missing from %+v, want from 1 to %d", lost, u, most)
		}
	})
}

func TestAProviderWhoseBudgetIsSpentIsUnheardUntilMidnight(t *testing.T) {
	const overlay = "{currency: EUR, providers: {vonage: {price: 0.1, daily_budget: 0.5}}, features: {payout: {posture: closed, require_all: [sim_swap]}}}"
	testbed.SimulateBeforeMidnight(t, 40*time.Second, overlay, func(s *testbed.Service) {
		midnight := time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)
		wantAlerts := func(status string, low, spent int) {
			s.T.Helper()
			time.Sleep(8 * time.Second)
			if l, sp := alerts(s, status, "budget_low"), alerts(s, status, "budget_spent"); len(l) != low || len(sp) != spent {
				s.T.Errorf("the %s alerts are %v and %v, want %d and %d", status, l, sp, low, spent)
			}
		}
		s.Sim.Set(sim.All, sim.All, fast)
		for i := range 4 {
			s.Verify(streams.Request{Phone: german(i)})
		}
		wantAlerts("firing", 1, 0)
		s.Verify(streams.Request{Phone: german(4)})
		s.Restart()

		v := s.Verify(streams.Request{ID: "swapped", Phone: "+447400" + sim.EndSwappedVonage, Class: "p0"})
		if got := signal(v, "vonage"); got.Reason != "budget" || !got.RetryAt.Equal(midnight) || !v.Degraded || !slices.Contains(v.Unheard, "vonage") {
			s.T.Errorf("with the budget spent, got %+v", v)
		}
		if v := s.Verify(streams.Request{ID: "payout", Phone: german(5), Feature: "payout"}); v.Decision != "hold" {
			s.T.Errorf("a payout got %+v", v)
		}
		wantAlerts("firing", 1, 1)
		if calls := s.Sim.Calls(sim.Vonage, sim.All); calls != 5 || len(transitions(s)) > 0 {
			s.T.Errorf("%d calls were made on a budget for 5, and the breakers did %v", calls, transitions(s))
		}
		if spent := s.Metric("fuseline_budget_spent", `name="vonage"`); spent != 0.5 {
			s.T.Errorf("the ingest's gauge is %v", spent)
		}

		time.Sleep(time.Until(midnight))
		if late, payout := s.Await("swapped", 2), s.Await("payout", 2); late.Decision != "deny" || payout.Decision != "allow" {
			s.T.Errorf("on the next day, got %+v and %+v", late, payout)
		}
		time.Sleep(30 * time.Second)
		wantAlerts("resolved", 1, 1)
		days := usage(s, "by=provider,day").Rows
		if days = days[len(days)-2:]; days[0].Cost != 50*cent || days[1].Cost != 20*cent || days[1].Day != midnight.UTC().Format(time.DateOnly) {
			s.T.Errorf("Vonage's two days are %+v", days)
		}
		if !strings.Contains(s.FuserMetrics(), `fuseline_spend_total{provider="vonage",tenant="acme"} 0.2`+"\n") {
			s.T.Error("the fuser's counter lacks what it has spent since the restart")
		}
	})
}

func TestAFollowUpThatEndsWithTheBudgetStillSpentIsReported(t *testing.T) {
	testbed.Simulate(t, "{providers: {vonage: {price: 1, daily_budget: 1}}, features: {default: {follow_up: 5s}}}", func(s *testbed.Service) {
		s.Verify(streams.Request{Phone: german(1)})
		s.Verify(streams.Request{Phone: german(2)})
		s.Eventually("the alert", func() bool { return len(alerts(s, "firing", "unheard/vonage")) > 0 })
		if calls := s.Sim.Calls(sim.Vonage, sim.All); calls != 1 {
			s.T.Errorf("%d calls were made on a budget for 1", calls)
		}
	})
}

func TestOneFuserOvershootsABudgetOnlyByItsCallsInFlight(t *testing.T) {
	testbed.Simulate(t, "providers: {vonage: {price: 1, daily_budget: 10}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, taking(450*time.Millisecond))
		traffic(s, 30, 100*time.Millisecond, func(i int) streams.Request { return streams.Request{Phone: german(i)} })
		if calls := s.Sim.Billed(sim.Vonage).Calls; calls != 10+4 { // four more began while the tenth ran
			s.T.Errorf("%d calls were billed", calls)
		}
	})
}

func TestATenantWhoseBudgetIsSpentIsRefusedExceptForP0(t *testing.T) {
	testbed.SimulateBeforeMidnight(t, 30*time.Second, "{providers: {hlr: {price: 1}}, tenants: {acme: {daily_budget: 2}}}", func(s *testbed.Service) {
		midnight := time.Now().Truncate(24 * time.Hour).Add(24 * time.Hour)
		ask := streams.Request{Phone: german(1)}
		wantRefusal := func() {
			s.T.Helper()
			for _, resp := range []testbed.Response{s.Post("/v1/verifications", ask), s.Submit(ask)} {
				p := resp.Problem()
				if resp.Status != http.StatusTooManyRequests || p.Layer != "budget" || p.Code != "rate_limited" || (p.RetryAfter()-time.Until(midnight)).Abs() > time.Second {
					s.T.Fatalf("got %s", resp)
				}
			}
		}
		s.Verify(streams.Request{ID: "first", Phone: german(1)})
		s.Verify(ask)
		time.Sleep(2*spend.SyncEvery + time.Millisecond) // the ingest is another process
		wantRefusal()
		s.Restart()
		wantRefusal()

		s.Verify(streams.Request{Phone: german(1), Class: "p0"})
		want(s, s.Lookup("first"), http.StatusOK)
		want(s, s.Send(http.MethodPost, s.URL+"/v1/verifications", testbed.OtherKey, ask), http.StatusOK)
		time.Sleep(8 * time.Second)
		if got := alerts(s, "firing", "budget_spent/tenant/acme"); len(got) != 1 {
			s.T.Errorf("the alerts are %v", got)
		}

		s.Reload("{providers: {hlr: {price: 1}}, tenants: {acme: {daily_budget: 4}}}")
		s.Verify(ask)
		time.Sleep(2*spend.SyncEvery + time.Millisecond)
		wantRefusal()
		time.Sleep(time.Until(midnight))
		s.Verify(ask)
	})
}
