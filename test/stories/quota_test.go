package stories_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestFollowUpsLeaveAProvidersQuotaToLiveTraffic(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		swaps := func(first int) func(int) streams.Request {
			return func(i int) streams.Request {
				s.Sim.SetNumber(german(first+i), sim.Number{SwappedAgo: time.Hour, SeenBy: []string{sim.Vonage}})
				return streams.Request{ID: fmt.Sprint(first + i), Phone: german(first + i)}
			}
		}
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Latency: 200 * time.Millisecond, Quota: 12, RetryAfter: time.Second})
		orderBreaker(s, "open", sim.Vonage)
		const backlog, perSecond = 80, 4
		waiting := traffic(s, backlog, 10*time.Millisecond, swaps(0))
		orderBreaker(s, "reset", sim.Vonage)
		time.Sleep(time.Second) // the follow-ups run into the quota once

		for _, v := range traffic(s, 10*perSecond, time.Second/perSecond, swaps(backlog)) {
			if gist(v) != denied {
				s.T.Errorf("%s was given %q, with Vonage %s", v.ID, gist(v), signal(v, sim.Vonage).Reason)
			}
		}
		time.Sleep(15 * time.Second)
		for _, v := range waiting {
			wantRevisions(s, v.ID, allowed, deniedLate)
		}
	})
}

// flow is what became of the requests of one kind.
type flow struct{ sent, shed, thin int }

// offer sends requests evenly for a time, and counts them by the kind that request names.
func offer(s *testbed.Service, perSecond int, lasting time.Duration, request func(i int) (kind string, r streams.Request)) map[string]flow {
	var mu sync.Mutex
	var callers sync.WaitGroup
	flows := map[string]flow{}
	for i := range perSecond * int(lasting/time.Second) {
		kind, r := request(i)
		r.ID = rand.Text()
		callers.Go(func() {
			resp := s.Post("/v1/verifications", r)
			mu.Lock()
			defer mu.Unlock()
			f := flows[kind]
			f.sent++
			switch {
			case resp.Status == http.StatusTooManyRequests && resp.Problem().Code == streams.CodeOverloaded:
				f.shed++
			case resp.Status != http.StatusOK:
				s.T.Errorf("a request got %s", resp)
			case resp.Verdict().Degraded:
				f.thin++
			}
			flows[kind] = f
		})
		time.Sleep(time.Second / time.Duration(perSecond))
	}
	callers.Wait()
	return flows
}

func germans(i int) (string, streams.Request) { return "", streams.Request{Phone: german(i)} }

func wantQuotas(s *testbed.Service, want ...admission.Quota) {
	s.T.Helper()
	var stats admission.Stats
	if err := json.Unmarshal(s.Admin(http.MethodGet, "/admin/v1/admission", nil).Body, &stats); err != nil {
		s.T.Fatal(err)
	}
	for i := range stats.Quotas {
		stats.Quotas[i].Rate = math.Floor(stats.Quotas[i].Rate) // a learned one creeps up
	}
	if !slices.Equal(stats.Quotas, want) {
		s.T.Errorf("the quotas are %+v, want %+v", stats.Quotas, want)
	}
}

func TestARateRefusesAtTheDoorAndThinsNoVerdict(t *testing.T) {
	testbed.Simulate(t, "providers: {vonage: {rate: 10}}", func(s *testbed.Service) {
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Latency: 800 * time.Millisecond, Quota: 10, RetryAfter: time.Second})
		f := offer(s, 20, 8*time.Second, germans)[""]
		if answered := f.sent - f.shed; answered < 76 || answered > 85 || f.thin > 0 {
			s.T.Errorf("%+v, want 80 whole verdicts", f)
		}
		wantQuotas(s, admission.Quota{Provider: sim.Vonage, Rate: 10})
	})
}

func TestAQuotaThatIsNotSetIsLearnedAndAlerted(t *testing.T) {
	testbed.Simulate(t, "features: {default: {follow_up: 0s}}", func(s *testbed.Service) {
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Latency: 200 * time.Millisecond, Quota: 10, RetryAfter: time.Second})
		offer(s, 20, 6*time.Second, germans)
		if f := offer(s, 20, 5*time.Second, germans)[""]; f.sent-f.shed < 45 || f.thin > 0 {
			s.T.Errorf("%+v, want 50 whole verdicts", f)
		}
		wantQuotas(s, admission.Quota{Provider: sim.Vonage, Rate: 10, Learned: 10})
		wantAlert(s, "quota/vonage", "about 10 a second")
		if !slices.ContainsFunc(audited[records.Condition](s, records.TypeCondition), func(c records.Condition) bool { return c.Key == "quota/vonage" }) {
			s.T.Error("the audit log does not have it")
		}
	})
}

func TestALongRetryAfterIsAnOutageThatAlerts(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Throttle: true, RetryAfter: time.Hour})
		if f := offer(s, 4, 6*time.Second, germans)[""]; f.shed > 0 || f.thin != f.sent {
			s.T.Errorf("%+v, want all degraded and none refused", f)
		}
		wantQuotas(s, admission.Quota{Provider: sim.Vonage, Outage: true})
		wantAlert(s, "throttled/vonage", "long pause")

		s.Sim.Clear(sim.Vonage, sim.All)
		if resp := s.Admin(http.MethodPost, "/admin/v1/breakers/reset", map[string]string{"provider": sim.Vonage, "reason": "quota raised"}); resp.Status != http.StatusOK {
			s.T.Fatalf("reset: %s", resp)
		}
		offer(s, 1, 10*time.Second, germans)
		wantQuotas(s)
		time.Sleep(70 * time.Second)
		s.Eventually("the alert's end", func() bool { return len(alerts(s, "resolved", "throttled/vonage")) > 0 })
	})
}

func TestARequestIsRefusedOnlyForCapacityThatItWouldUse(t *testing.T) {
	const inGermany = "features: {basic: {providers: [twilio, hlr]}}\nproviders: {vonage: {weight: 0, countries: {DE: {weight: 1}}, %s}}"
	for name, c := range map[string]struct {
		overlay string
		prepare func(*testbed.Service)
	}{
		"out of quota": {overlay: fmt.Sprintf(inGermany, "rate: 2")},
		"out of seats": {overlay: fmt.Sprintf(inGermany, "max_concurrent: 1")},
		"its breaker is open for the others": {
			"features: {basic: {providers: [twilio, hlr]}}\nproviders: {vonage: {rate: 2}}",
			func(s *testbed.Service) {
				s.Admin(http.MethodPost, "/admin/v1/breakers/open", map[string]string{"provider": sim.Vonage, "country": "GB", "reason": "maintenance"})
				time.Sleep(time.Second)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Simulate(t, c.overlay, func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, sim.Behaviour{Latency: 400 * time.Millisecond})
				if c.prepare != nil {
					c.prepare(s)
				}
				flows := offer(s, 24, 4*time.Second, func(i int) (string, streams.Request) {
					switch i % 3 {
					case 0:
						return "another country", streams.Request{Phone: fmt.Sprintf("+447400%06d", 123000+i)}
					case 1:
						return "another feature", streams.Request{Phone: german(i), Feature: "basic"}
					}
					return "its own", streams.Request{Phone: german(i)}
				})
				if own := flows["its own"]; own.shed < own.sent/2 || own.thin > 0 || flows["another country"].shed > 0 || flows["another feature"].shed > 0 {
					s.T.Errorf("%+v", flows)
				}
			})
		})
	}
}
