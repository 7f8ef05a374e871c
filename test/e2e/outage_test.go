package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	outageDE = "+4915123456789"
	outageGB = "+447400123456"
	outageUS = "+14155550123"
)

// noFollowUps makes every call a request's own, for tests that count them.
const noFollowUps = "features: {default: {follow_up: 0s}}"

var outage503 = sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable}

// outageBreaker gives a Vonage breaker as the operator API lists it.
func outageBreaker(n *testbed.Node, country string) breakers.Breaker {
	n.T.Helper()
	for _, b := range outageBreakers(n) {
		if b.Provider == sim.Vonage && b.Country == country {
			return b
		}
	}
	return breakers.Breaker{State: health.Closed}
}

func outageBreakers(n *testbed.Node) []breakers.Breaker {
	n.T.Helper()
	var listing breakers.Listing
	resp := n.Admin(http.MethodGet, "/admin/v1/breakers", nil)
	if err := json.Unmarshal(resp.Body, &listing); err != nil || resp.Status != http.StatusOK {
		n.T.Fatalf("list the breakers: %s", resp)
	}
	return listing.Breakers
}

func outageAwait(n *testbed.Node, country string, cause health.Cause) (b breakers.Breaker) {
	n.T.Helper()
	n.Eventually(fmt.Sprintf("vonage/%s to move by %s", country, cause), func() bool {
		b = outageBreaker(n, country)
		return b.Cause == cause
	})
	return b
}

// outageJudged waits until the breaker's window holds this many calls.
func outageJudged(n *testbed.Node, country string, calls int) {
	n.T.Helper()
	n.Eventually(fmt.Sprintf("%d calls to vonage/%s to be judged", calls, country), func() bool {
		traffic := outageBreaker(n, country).Traffic
		return traffic != nil && traffic.Calls >= calls
	})
}

func outageWantNoTransition(n *testbed.Node) {
	n.T.Helper()
	for _, b := range outageBreakers(n) {
		if b.Cause != "" {
			n.T.Errorf("%s is %s: %s", b.Key, b.State, b.Why)
		}
	}
}

// outageVerify fails the test unless the verdict is an allow, and gives Vonage's signal.
func outageVerify(n *testbed.Node, phone string, times int) (vonage streams.Signal) {
	n.T.Helper()
	for range times {
		v := n.Verify(streams.Request{Phone: phone})
		if v.Status != "ok" || v.Decision != "allow" {
			n.T.Fatalf("the verdict is %+v", v)
		}
		vonage = outageSignal(v, sim.Vonage)
	}
	return vonage
}

var numbersUsed atomic.Int64

// anotherNumber changes the last five digits of phone, differently each time,
// since the failures of one number count once in the failure rate.
func anotherNumber(phone string) string {
	return fmt.Sprintf("%s%05d", phone[:len(phone)-5], numbersUsed.Add(1)%100_000)
}

// outageVerifyMany is outageVerify for that many numbers of phone's country.
func outageVerifyMany(n *testbed.Node, phone string, numbers int) {
	n.T.Helper()
	for range numbers {
		outageVerify(n, anotherNumber(phone), 1)
	}
}

func outageSignal(v streams.Verdict, provider string) streams.Signal {
	for _, s := range v.Signals {
		if s.Provider == provider {
			return s
		}
	}
	return streams.Signal{}
}

// outageUntilCalled sends German requests until Vonage has had this many.
func outageUntilCalled(n *testbed.Node, calls int) {
	n.T.Helper()
	n.Eventually("Vonage to be probed", func() bool {
		outageVerify(n, outageDE, 1)
		return n.Sim.Calls(sim.Vonage, "DE") >= calls
	})
}

func TestOutageInOneCountry(t *testing.T) {
	t.Parallel()
	const cooldown = time.Second
	n := testbed.New(t, noFollowUps, "breaker: {cooldown: 1s, streak: {lasting: 10m}}").Serve()
	outageVerify(n, outageDE, 5)
	n.Sim.Set(sim.Vonage, "DE", outage503)
	outageVerifyMany(n, outageDE, 5)
	outageJudged(n, "DE", 10)
	outageWantNoTransition(n)

	outageVerify(n, outageDE, 1)
	opened := outageAwait(n, "DE", health.CauseFailureRate)
	if !strings.HasPrefix(opened.Why, "6 of 11 calls failed") || opened.RetryAt.Sub(opened.Since) != cooldown {
		t.Errorf("it opened as %+v", opened)
	}
	for _, phone := range []string{outageGB, outageUS} {
		if s := outageVerify(n, phone, 1); s.Source != "live" || s.Weight != 0.35 {
			t.Errorf("in another country, Vonage's signal is %+v", s)
		}
	}

	// Germany goes on without Vonage, which is left alone until the cooldown ends.
	n.Eventually("the first probe", func() bool {
		v := n.Verify(streams.Request{Phone: outageDE})
		if v.Status != "ok" || !v.Degraded || v.Coverage != 0.65 ||
			outageSignal(v, sim.Twilio).Weight != 0.615385 || outageSignal(v, sim.HLR).Weight != 0.384615 {
			t.Fatalf("the verdict is %+v", v)
		}
		probed := n.Sim.Calls(sim.Vonage, "DE") > 11
		if s := outageSignal(v, sim.Vonage); probed == (s.Reason == "breaker_open") || probed && time.Now().Before(*opened.RetryAt) {
			t.Fatalf("probed: %v, with the signal %+v and a cooldown until %s", probed, s, opened.RetryAt)
		}
		return probed
	})
	reopened := outageAwait(n, "DE", health.CauseProbeFailed)
	if got := reopened.RetryAt.Sub(reopened.Since); got != 2*cooldown {
		t.Errorf("the second cooldown is %s", got)
	}

	n.Sim.Clear(sim.Vonage, "DE")
	outageUntilCalled(n, 13)
	if b := outageBreaker(n, "DE"); b.State != health.HalfOpen {
		t.Errorf("after one good probe it is %s", b.State)
	}
	outageUntilCalled(n, 14)
	outageAwait(n, "DE", health.CauseRecovered)
	if s := outageVerify(n, outageDE, 1); s.Source != "live" || s.Weight != 0.35 {
		t.Errorf("afterwards, Vonage's signal is %+v", s)
	}
	n.Eventually("five transitions, all of them vonage/DE's", func() bool {
		const metric = "fuseline_breaker_transitions_total"
		return n.Metric(metric) == 5 && n.Metric(metric, `provider="vonage"`, `country="DE"`) == 5
	})
}

func TestOutageRules(t *testing.T) {
	t.Parallel()
	t.Run("a burst of errors opens nothing", func(t *testing.T) {
		t.Parallel()
		n := testbed.New(t, noFollowUps, "breaker: {window: 10m, streak: {lasting: 150s}}").Serve()
		outageVerify(n, outageDE, 50)
		n.Sim.Set(sim.Vonage, "DE", outage503)
		outageVerifyMany(n, outageDE, 10) // a sixth of the traffic, as 10 s is of a minute
		n.Sim.Clear(sim.Vonage, "DE")
		outageVerify(n, outageDE, 5)
		outageJudged(n, "DE", 65)
		outageWantNoTransition(n)
	})
	t.Run("good but slow answers open it", func(t *testing.T) {
		t.Parallel()
		n := testbed.New(t, "providers: {vonage: {breaker: {slow_p95: 30ms}}}").Serve()
		n.Sim.Set(sim.Vonage, "DE", sim.Behaviour{Latency: 35 * time.Millisecond})
		if s := outageVerify(n, outageDE, 10); s.Source != "live" {
			t.Errorf("Vonage's signal is %+v", s)
		}
		outageAwait(n, "DE", health.CauseSlow)
	})
	t.Run("a quiet country opens after five failures, even of one number", func(t *testing.T) {
		t.Parallel()
		n := testbed.New(t, noFollowUps, "breaker: {streak: {lasting: 1ms}}").Serve()
		n.Sim.Set(sim.Vonage, "DE", outage503)
		outageVerify(n, outageDE, 4)
		outageJudged(n, "DE", 4)
		outageWantNoTransition(n)
		outageVerify(n, outageDE, 1)
		outageAwait(n, "DE", health.CauseStreak)
	})
	t.Run("bad credentials open the provider, and throttling only pauses it", func(t *testing.T) {
		t.Parallel()
		n := testbed.New(t, noFollowUps).Serve() // one would race for the call that is throttled
		n.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{BadCredentials: true})
		outageVerify(n, outageDE, 1)
		outageAwait(n, "*", health.CauseAccount)
		if s := outageVerify(n, outageGB, 3); s.Reason != "account" || n.Sim.Calls(sim.Vonage, "GB") > 0 {
			t.Errorf("Vonage's signal is %+v", s)
		}

		n.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{Throttle: true, RetryAfter: 10 * time.Minute})
		n.Operate("breaker", "reset", "vonage", "--reason", "new key")
		s := outageVerify(n, outageGB, 15)
		if b := outageBreaker(n, "*"); s.Reason != "throttled" || n.Sim.Calls(sim.Vonage, "GB") != 1 || b.State != health.Closed || b.PausedUntil.IsZero() {
			t.Errorf("Vonage's signal is %+v, and its breaker %+v", s, b)
		}
	})
}

// Some operators answer 500 when asked about another operator's subscriber.
func TestOutageIsNotCausedByOneNumber(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	operator := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var asked struct{ PhoneNumber string }
		w.Header().Set("Content-Type", "application/json")
		if json.NewDecoder(r.Body).Decode(&asked) != nil || asked.PhoneNumber == outageDE || down.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			fmt.Fprint(w, `{"status": 500, "code": "INTERNAL", "message": "unknown subscriber"}`)
			return
		}
		fmt.Fprint(w, `{"swapped": false, "latestSimChange": "2020-01-01T00:00:00Z"}`)
	}))
	t.Cleanup(operator.Close)
	n := testbed.New(t, operatorProvider, fmt.Sprintf("providers: {operator: {base_url: %q}}", operator.URL)).Serve()
	judged := func(calls int) (found breakers.Breaker) {
		n.Eventually(fmt.Sprint(calls, " calls to be judged"), func() bool {
			for _, b := range outageBreakers(n) {
				if b.Provider == "operator" && b.Country == "DE" {
					found = b
				}
			}
			return found.Cause != "" || found.Traffic != nil && found.Traffic.Calls >= calls
		})
		return found
	}
	outageVerifyMany(n, outageDE, 4)
	outageVerify(n, outageDE, 8)
	if b := judged(12); b.State != health.Closed || b.Traffic.Failures < 8 {
		t.Fatalf("the breaker is %+v, with %+v", b, b.Traffic)
	}
	if s := outageSignal(n.Verify(streams.Request{Phone: anotherNumber(outageDE)}), "operator"); s.Source != "live" {
		t.Errorf("for another number, the operator's signal is %+v", s)
	}

	down.Store(true)
	outageVerifyMany(n, outageDE, 5)
	n.Eventually("an outage of many numbers to open it", func() bool { return judged(0).Cause == health.CauseFailureRate })
}

func TestOutageIsNotCausedByCallers(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, "breaker: {slow_p95: 1m}", "providers: {vonage: {max_concurrent: 16, timeout: 1m}, twilio: {timeout: 1m}, hlr: {timeout: 1m}}").Serve()
	n.Sim.Set(sim.All, sim.All, sim.Behaviour{Latency: 10 * time.Millisecond})
	hangUp := func() {
		body := `{"phone":"` + outageDE + `"}`
		conn, err := (&net.Dialer{}).DialContext(context.Background(), "tcp", strings.TrimPrefix(n.URL, "http://"))
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /v1/verifications HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", testbed.Key, len(body), body)
	}
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 25 {
				n.Post("/v1/verifications", streams.Request{Phone: "+4912"})
				n.Post("/v1/verifications", streams.Request{Phone: "+4915123" + sim.EndInvalid})
				n.Post("/v1/verifications", streams.Request{Phone: "+4915123" + sim.EndNoData})
				n.Post("/v1/verifications", streams.Request{Phone: outageDE, DeadlineMS: 1})
				hangUp()
			}
		})
	}
	callers.Wait()

	outageJudged(n, "DE", 100)
	n.Eventually("every seat to be free", func() bool {
		return n.Metric("fuseline_bulkhead_seats") > 0 && n.Metric("fuseline_bulkhead_busy_seats") == 0
	})
	outageWantNoTransition(n)
	for _, b := range outageBreakers(n) {
		if b.Traffic != nil && b.Traffic.Failures > 0 {
			t.Errorf("%s is blamed for %d failures", b.Key, b.Traffic.Failures)
		}
	}
	if s := outageVerify(n, outageDE, 1); s.Source != "live" {
		t.Errorf("afterwards, Vonage's signal is %+v", s)
	}
}

// Vonage's German calls never end, and there are many more of them than seats.
// A British request that waited for one of those seats would not end either.
func TestOutageOfAHungCountrySlowsNobodyElse(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, "providers: {vonage: {max_concurrent: 16, timeout: 10m}}", "features: {hurried: {grace: 20ms}}").Serve()
	defer n.Sim.Close()
	outageVerify(n, outageDE, 5)
	outageVerify(n, outageGB, 5)
	n.Sim.Set(sim.Vonage, "DE", sim.Behaviour{Hang: true})
	for range 15 {
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				resp := n.Post("/v1/verifications", streams.Request{Phone: outageDE, Feature: "hurried"})
				if v := resp.Verdict(); v.Status != "ok" || !v.Degraded {
					t.Errorf("a German request got %s", resp)
				}
			})
		}
		if v := n.Verify(streams.Request{Phone: outageGB}); v.Degraded || v.Coverage != 1 {
			t.Errorf("a British verdict is %+v", v)
		}
		callers.Wait()
	}
	outageWantNoTransition(n) // so it was the bulkhead that kept them apart
}
