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

const reusing = "features: {default: {reuse_for: 1h}, week: {swap_window: 7d}, fresh: {reuse_for: 0s}, lean: {packages: {twilio: [sim_swap]}}}\n"

// begin sends a request, and returns once it has been under way for so long.
func begin(s *testbed.Service, r streams.Request, underWay time.Duration) (verdict func() streams.Verdict) {
	response := make(chan testbed.Response, 1)
	go func() { response <- s.Post("/v1/verifications", r) }()
	time.Sleep(underWay)
	return func() streams.Verdict { return (<-response).Verdict() }
}

func wantWhole(s *testbed.Service, v streams.Verdict, twilioSource string) {
	s.T.Helper()
	if v.Status != "ok" || v.Degraded || v.Coverage != 1 || signal(v, "twilio").Source != twilioSource {
		s.T.Errorf("want a whole verdict with a %s signal, got %+v", twilioSource, v)
	}
}

func wantTwilioCalls(s *testbed.Service, phone string, want int) {
	s.T.Helper()
	if calls := s.Sim.CallsAbout(sim.Twilio, phone); calls != want {
		s.T.Errorf("%d calls were made, want %d", calls, want)
	}
}

func TestOneNumberFromAHundredAddressesIsBoughtOnce(t *testing.T) {
	testbed.Simulate(t, reusing+priced, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, taking(800*time.Millisecond))
		for i, v := range traffic(s, 100, 10*time.Millisecond, func(i int) streams.Request {
			return streams.Request{ID: fmt.Sprint("flood-", i), Phone: german(1), ClientIP: fmt.Sprint("192.0.2.", i)}
		}) {
			if i > 0 {
				wantWhole(s, v, "cached")
			}
		}
		traffic(s, 5, time.Millisecond, func(int) streams.Request { return streams.Request{Phone: "+447400" + sim.EndNoData} })
		for _, v := range traffic(s, 5, time.Millisecond, func(int) streams.Request { return streams.Request{Phone: "+447400" + sim.EndSwappedVonage} }) {
			if v.Decision != "deny" {
				s.T.Errorf("a sharer missed the swap: %+v", v)
			}
		}
		time.Sleep(time.Second)
		if calls := wantUsageToBeTheInvoice(s).Total.Calls; calls != 3*3 {
			s.T.Errorf("three numbers cost %d calls", calls)
		}
		if kept := s.Archived("acme", "flood-0", "flood-1"); kept[0].Cost().Total() != 19*cent || kept[1].Cost() != nil {
			s.T.Errorf("the first request cost %v, and its sharer %v", kept[0].Cost(), kept[1].Cost())
		}
	})
}

func TestOnlyTheSameQuestionIsShared(t *testing.T) {
	testbed.Simulate(t, reusing, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, taking(500*time.Millisecond))
		for i, second := range []streams.Request{{Feature: "week"}, {Feature: "fresh"}, {Feature: "lean"}, {Class: "p0"}, {LastVerifiedAt: "1999-01-01"}} {
			second.Phone = german(i)
			first := begin(s, streams.Request{Phone: second.Phone, Class: "p3"}, 100*time.Millisecond)
			if got := signal(s.Verify(second), "twilio"); got.Source != "live" {
				s.T.Errorf("%+v got %+v", second, got)
			}
			first()
			wantTwilioCalls(s, second.Phone, 2)
		}

		// A call from before a revocation is as stale as a cached answer from then.
		first := begin(s, streams.Request{Phone: german(9)}, 100*time.Millisecond)
		want(s, s.Post("/v1/revocations", streams.Revocation{Phone: german(9)}), http.StatusAccepted)
		time.Sleep(time.Millisecond)
		wantWhole(s, s.Verify(streams.Request{Phone: german(9)}), "live")
		first()
	})
}

func TestASharerIsNotLetDownByTheCallThatItShares(t *testing.T) {
	testbed.Simulate(t, reusing, func(s *testbed.Service) {
		for i, c := range []struct {
			name        string
			first, next sim.Behaviour
			deadlineMS  int64
			source      string
			calls       int
		}{
			{"its owner gives up", taking(700 * time.Millisecond), fast, 200, "cached", 1},
			{"it fails", sim.Behaviour{Latency: 400 * time.Millisecond, ErrorStatus: 503}, taking(400 * time.Millisecond), 0, "live", 2},
			{"a part of it fails", sim.Behaviour{Latency: 400 * time.Millisecond, FailPackages: []string{"sim_swap"}}, fast, 0, "live", 2},
			{"it is stuck", taking(4 * time.Second), taking(400 * time.Millisecond), 0, "live", 2},
			{"it is slow, and a second is slower", taking(1500 * time.Millisecond), taking(1500 * time.Millisecond), 0, "cached", 2},
		} {
			s.T.Log(c.name)
			s.Sim.Set(sim.All, sim.All, fast)
			s.Sim.Set(sim.Twilio, sim.All, c.first)
			first := begin(s, streams.Request{Phone: german(i), DeadlineMS: c.deadlineMS}, 100*time.Millisecond)
			s.Sim.Set(sim.Twilio, sim.All, c.next)
			wantWhole(s, s.Verify(streams.Request{Phone: german(i)}), c.source)
			wantTwilioCalls(s, german(i), c.calls)
			first()
		}

		// A sharer that cannot wait has a verdict in its own time, and then the late veto.
		s.Sim.Set(sim.Twilio, sim.All, taking(time.Second))
		swapped := "+447400" + sim.EndSwappedTwilio
		first := begin(s, streams.Request{Phone: swapped}, 100*time.Millisecond)
		if v := s.Verify(streams.Request{ID: "hasty", Phone: swapped, DeadlineMS: 300}); len(v.Unheard) != 1 {
			s.T.Errorf("got %+v", v)
		}
		if late := s.Await("hasty", 2); late.Decision != "deny" || first().Decision != "deny" {
			s.T.Errorf("got %+v", late)
		}
	})
}

func TestEachTenantHasItsOwnCache(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Reload(mayErase, reusing)
		s.Sim.Set(sim.All, sim.All, taking(300*time.Millisecond))
		phone := german(1)
		globex := func() streams.Signal {
			return signal(s.Send(http.MethodPost, s.URL+"/v1/verifications", testbed.OtherKey, streams.Request{Phone: phone}).Verdict(), "twilio")
		}
		s.Sim.SetNumber(phone, sim.Number{SwappedAgo: time.Hour})
		first := begin(s, streams.Request{Phone: phone}, 50*time.Millisecond)
		sharer := begin(s, streams.Request{Phone: phone, Account: "erika"}, 50*time.Millisecond)
		if got := globex(); got.Source != "live" {
			s.T.Errorf("another tenant's call was shared: %+v", got)
		}
		first()
		sharer()
		time.Sleep(time.Second)
		wantTwilioCalls(s, phone, 2)

		// Erasing the sharer clears its tenant's answers, and leaves the other's bad news.
		s.Sim.SetNumber(phone, sim.Number{})
		want(s, s.Post("/v1/history/erase", map[string]string{"account": "erika"}), http.StatusOK)
		time.Sleep(time.Millisecond)
		wantWhole(s, s.Verify(streams.Request{Phone: phone}), "live")
		if got := globex(); got.Source != "cached" || !got.Facts["sim_swap"] {
			s.T.Errorf("the other tenant lost its answer: %+v", got)
		}
	})
}

func TestAnErasureLeavesTheBadNewsAboutANumberOfManyAccounts(t *testing.T) {
	testbed.Simulate(t, "features: {default: {posture: open, max_stale: 1h}}\n"+mayErase, func(s *testbed.Service) {
		globex := func(account string) string {
			return s.Send(http.MethodPost, s.URL+"/v1/verifications", testbed.OtherKey, streams.Request{Phone: german(1), Account: account}).Verdict().Decision
		}
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.SetNumber(german(1), sim.Number{SwappedAgo: time.Hour})
		for i := range 20 {
			globex(fmt.Sprint("mule-", i))
		}
		setSwapProviders(s, down)
		erase(s, streams.Erasure{Account: "erika"}, 0)
		if got := globex("mule-0"); got != "deny" {
			s.T.Errorf("after another tenant's erasure, a known swap gives %s", got)
		}
		want(s, s.Admin(http.MethodPost, "/admin/v1/history/erase", `{"account": "mule-19", "reason": "asked"}`), http.StatusOK)
		if got := globex("mule-0"); got != "allow" {
			s.T.Errorf("after the erasure of its last account, the number gives %s", got)
		}
	})
}

func TestASharerAsksNoProviderOnceItIsErased(t *testing.T) {
	testbed.Simulate(t, reusing+mayErase, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, taking(1800*time.Millisecond)) // so slow that the sharer hedges
		r := streams.Request{Phone: german(1)}
		begin(s, r, 50*time.Millisecond)
		begin(s, r, 50*time.Millisecond)
		erase(s, streams.Erasure{Phone: r.Phone}, 2)
		s.StopFuser() // which waits for their calls
		wantTwilioCalls(s, r.Phone, 1)
	})
}
