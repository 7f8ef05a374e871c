package carriertest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/sim"
)

// Run checks what every adapter must do, against the simulator and against
// servers that misbehave.
func (v Vendor[A]) Run(t *testing.T) {
	t.Run("findings", v.findings)
	t.Run("swap windows", v.swapWindows)
	t.Run("faults", v.faults)
	t.Run("wrong credentials", v.wrongCredentials)
	t.Run("hang", v.hang)
	t.Run("nobody listening", v.nobodyListening)
	t.Run("broken responses", v.brokenResponses)
	t.Run("a proxy's refusals", v.proxyRefusals)
	t.Run("redirect", v.redirect)
}

// findings shows that Sees is exact: a clean number settles just those facts.
func (v Vendor[A]) findings(t *testing.T) {
	s, url := Simulate(t, sim.Options{})
	adapter, wantCalls := v.At(t, url), 0
	for _, q := range []carrier.Query{Query, {Phone: Phone, SwapWindow: time.Hour}} {
		wantCalls += v.calls(adapter, q)
		r := Lookup(t, adapter, q)
		if got, want := Facts(q, r), (fusion.Answer{Known: adapter.Sees(q)}); got != want || !r.Billable {
			t.Errorf("a clean number gave %s (%s), want clean=%s and billable", Describe(q, r), r.Detail, want.Known)
		}
	}
	if calls := s.Calls(v.Sim, "GB"); calls != wantCalls {
		t.Errorf("two lookups made %d calls", calls)
	}
	for fact := range adapter.Sees(Query).Each() {
		s.SetNumber(Phone, sim.Number{Findings: fact})
		if r := Lookup(t, adapter, Query); !Facts(Query, r).Bad.Has(fact) {
			t.Errorf("%s was missed: %s", fact, Describe(Query, r))
		}
	}
}

// swapWindows shows that a swap inside the window never reads as clean,
// however far the window reaches past what the vendor can check.
func (v Vendor[A]) swapWindows(t *testing.T) {
	s, url := Simulate(t, sim.Options{})
	adapter := v.At(t, url)
	for _, window := range []time.Duration{time.Minute, 90 * time.Minute, 25 * time.Hour, 2400 * time.Hour, 2401 * time.Hour, 9000 * time.Hour} {
		for _, undated := range []bool{false, true} {
			s.SetNumber(Phone, sim.Number{SwappedAgo: window - 10*time.Second, Undated: undated})
			q := carrier.Query{Phone: Phone, SwapWindow: window}
			r := Lookup(t, adapter, q)
			facts := Facts(q, r)
			if (facts.Known &^ facts.Bad).Has(fusion.SIMSwap) || r.Class == carrier.BadRequest {
				t.Errorf("a swap within %s (undated: %t) gave %s", window, undated, Describe(q, r))
			}
		}
	}
}

// faults has the simulator echo each request, and Check looks for it in Detail.
func (v Vendor[A]) faults(t *testing.T) {
	s, url := Simulate(t, sim.Options{})
	adapter := v.At(t, url)
	for name, c := range map[string]struct {
		behaviour sim.Behaviour
		want      carrier.Class
	}{
		"400":                {sim.Behaviour{ErrorStatus: 400}, carrier.Unavailable},
		"422":                {sim.Behaviour{ErrorStatus: 422}, carrier.Unavailable},
		"a proxy's 404":      {sim.Behaviour{ErrorStatus: 404, Proxy: true}, carrier.Unavailable},
		"500":                {sim.Behaviour{ErrorStatus: 500}, carrier.Unavailable},
		"502":                {sim.Behaviour{ErrorStatus: 502}, carrier.Unavailable},
		"503":                {sim.Behaviour{ErrorStatus: 503}, carrier.Unavailable},
		"504":                {sim.Behaviour{ErrorStatus: 504}, carrier.Unavailable},
		"fault inside a 200": {sim.Behaviour{ErrorStatus: 200}, carrier.Unavailable},
		"throttled":          {sim.Behaviour{Throttle: true, RetryAfter: 7 * time.Second}, carrier.Throttled},
		"spent credit":       {sim.Behaviour{SpentCredit: true}, carrier.Account},
		"revoked":            {sim.Behaviour{BadCredentials: true}, carrier.Account},
		"all refused":        {sim.Behaviour{RefusePackages: []string{sim.All}}, carrier.Account},
		"no data":            {sim.Behaviour{NoData: true}, carrier.NoData},
	} {
		c.behaviour.Echo = true
		s.Reset()
		s.Set(v.Sim, "GB", c.behaviour)
		r := Lookup(t, adapter, Query)
		if r.Class != c.want || r.RetryAfter != c.behaviour.RetryAfter || r.Narrow && c.behaviour.RefusePackages == nil {
			t.Errorf("%s gave %+v, want %s", name, r, c.want)
		}
		// Only a refused token is worth a second call.
		if calls := s.Calls(v.Sim, "GB"); calls != v.calls(adapter, Query) && c.want != carrier.Account {
			t.Errorf("%s led to %d calls", name, calls)
		}
	}
}

func (v Vendor[A]) wrongCredentials(t *testing.T) {
	_, url := Simulate(t, sim.Options{})
	Expect(t, v.As(t, url, "not-the-secret", RSAKey()), Query, "account")
}

func (v Vendor[A]) hang(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	adapter := v.At(t, Stub(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	}))
	r := carrier.Complete(ctx, adapter, Query, time.Minute)
	Check(t, adapter, Query, r)
	if r.Class != carrier.TimedOut {
		t.Errorf("got %+v", r)
	}
}

func (v Vendor[A]) nobodyListening(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	adapter := v.At(t, server.URL)
	server.Close()
	if r := Expect(t, adapter, Query, "unavailable"); !r.Unreached || r.Billable {
		t.Errorf("got %+v", r)
	}
}

func (v Vendor[A]) brokenResponses(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"empty":        Reply(200, ""),
		"null":         Reply(200, "null"),
		"empty object": Reply(200, "{}"),
		"array":        Reply(200, "[]"),
		"HTML":         Reply(200, "<html>"+Phone+"</html>"),
		"cut short":    Reply(200, `{"valid": true, "swapped": false, "status": 0`),
		"no content":   Reply(204, ""),
		"dropped":      func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"endless": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat(" ", 1<<16))
			}
		},
	} {
		want := carrier.Unavailable
		if name == "empty object" && v.EmptyIsNoData {
			want = carrier.NoData
		}
		if r := Lookup(t, v.At(t, Stub(t, handler)), Query); r.Class != want || r.Unreached {
			t.Errorf("%s gave %+v", name, r)
		}
	}
}

// proxyRefusals shows that a 4xx without the vendor's code is an outage, both
// on a lookup and in front of a token endpoint.
func (v Vendor[A]) proxyRefusals(t *testing.T) {
	var reply atomic.Pointer[http.HandlerFunc]
	proxy := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*reply.Load())(w, r) })
	for _, adapter := range []A{v.At(t, Stub(t, proxy)), v.At(t, Serve(t, proxy))} {
		for _, status := range []int{400, 404, 405, 415, 422} {
			for _, body := range []string{
				"", "<html>No</html>", `{"message": "no route matched"}`, `{"error": "Bad Request"}`,
				`{"code": "NOT_FOUND"}`, `{"code": "ResourceNotFound", "status": 404, "message": "no"}`,
				fmt.Sprintf(`{"code": %d, "status": %[1]d, "message": "no"}`, status),
			} {
				reply.Store(new(Reply(status, body)))
				if r := Lookup(t, adapter, Query); r.Class != carrier.Unavailable {
					t.Errorf("HTTP %d with %q gave %+v", status, body, r)
				}
			}
		}
	}
}

func (v Vendor[A]) redirect(t *testing.T) {
	var followed atomic.Bool
	elsewhere := Serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { followed.Store(true) }))
	Expect(t, v.At(t, Serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect))), Query, "unavailable")
	if followed.Load() {
		t.Error("the redirect was followed")
	}
}

// Benchmark measures a lookup and the simulator's answer together.
func (v Vendor[A]) Benchmark(b *testing.B) {
	_, url := Simulate(b, sim.Options{})
	adapter := v.At(b, url)
	b.ReportAllocs()
	for b.Loop() {
		if r := adapter.Lookup(b.Context(), Query); r.Class != carrier.Answered {
			b.Fatalf("got %+v", r)
		}
	}
}
