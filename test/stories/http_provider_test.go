package stories_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// Telesign, from the manual's example, is here the only provider that sees swaps.
func TestAVendorFromConfigAloneIsAProviderLikeAnyOther(t *testing.T) {
	example, err := os.ReadFile("../../docs/examples/telesign.yaml")
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("TELESIGN_CUSTOMER_ID", "telesign-customer")
	t.Setenv("TELESIGN_API_KEY", "telesign-secret")
	testbed.Simulate(t, "", func(s *testbed.Service) {
		var (
			handler atomic.Pointer[http.HandlerFunc]
			calls   atomic.Int32
		)
		answers := func(status int, swap string) {
			handler.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Retry-After", "20")
				w.WriteHeader(status)
				fmt.Fprintf(w, `{"status": {"code": 300}, "phone_type": {"code": "2"}, "echo": "%s telesign-secret", %s}`, r.URL, swap)
			})))
		}
		url := s.Host(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			time.Sleep(300 * time.Millisecond)
			(*handler.Load())(w, r)
		}))
		providers, _, _ := strings.Cut(string(example), "tenants:")
		providers = regexp.MustCompile(`https://\S+`).ReplaceAllString(providers, url)
		s.Reload(providers, "providers: {twilio: null, vonage: null}")
		s.Sim.Set(sim.All, sim.All, fast)
		const (
			old     = `"sim_swap": {"swap_date": "2018-09-05", "risk_indicator": 1, "status": {"code": 2800}}`
			recent  = `"sim_swap": {"swap_date": "2026-03-02", "risk_indicator": 4, "status": {"code": 2800}}`
			renamed = `"simSwap": {"swap_date": "2026-03-02", "risk_indicator": 4, "status": {"code": 2800}}`
			stepUp  = "1 request insufficient_signal step_up"
		)

		answers(http.StatusOK, old)
		for range 2 {
			verify(s, streams.Request{ID: "clean", Phone: german(1)}, allowed)
		}
		if calls.Load() != 1 {
			s.T.Errorf("one id made %d calls", calls.Load())
		}
		answers(http.StatusOK, recent)
		verify(s, streams.Request{ID: "swapped", Phone: german(2)}, denied)

		// A changed response hides the swap, and a follow-up finds it when the vendor is itself again.
		answers(http.StatusOK, renamed)
		verify(s, streams.Request{ID: "changed", Phone: german(3)}, stepUp)
		wantUnheard(s, "changed", "telesign")
		answers(http.StatusOK, recent)
		time.Sleep(10 * time.Second)
		wantRevisions(s, "changed", stepUp, deniedLate)

		answers(http.StatusTooManyRequests, old)
		verify(s, streams.Request{ID: "throttled", Phone: german(4)}, stepUp)
		answers(http.StatusOK, old)
		before := calls.Load()
		time.Sleep(5 * time.Second)
		if v := verify(s, streams.Request{ID: "paused", Phone: german(5)}, stepUp); calls.Load() != before || signal(v, "telesign").Reason != "throttled" {
			s.T.Errorf("%d calls in the pause; %+v", calls.Load()-before, v)
		}
		time.Sleep(2 * time.Minute)

		// With one seat, two lookups of 300 ms take turns.
		s.Reload(providers, "providers: {twilio: null, vonage: null, telesign: {max_concurrent: 1}}")
		began := time.Now()
		traffic(s, 2, 0, func(i int) streams.Request { return streams.Request{ID: fmt.Sprint("seat", i), Phone: german(10 + i)} })
		if took := time.Since(began); took < 600*time.Millisecond {
			s.T.Errorf("both were answered in %v", took)
		}
		s.Reload(providers, "providers: {twilio: null, vonage: null}")
		time.Sleep(time.Minute)

		// A change that lasts opens the breaker, and the operator is told.
		answers(http.StatusOK, renamed)
		for _, v := range traffic(s, 30, time.Second/2, func(i int) streams.Request { return streams.Request{ID: fmt.Sprint(i), Phone: german(100 + i)} }) {
			if gist(v) != stepUp {
				s.T.Errorf("%s was given %q", v.ID, gist(v))
			}
		}
		time.Sleep(15 * time.Second)
		if firing := alerts(s, "firing", "breaker/"); len(firing) != 1 || firing[0].Provider != "telesign" {
			s.T.Errorf("these alerts fired: %+v", firing)
		}
		told := string(s.Admin(http.MethodGet, "/admin/v1/audit/export", nil).Body) + string(s.Admin(http.MethodGet, "/admin/v1/breakers", nil).Body)
		if !strings.Contains(told, "the field sim_swap is missing") || strings.Contains(told, "telesign-secret") || strings.Contains(told, "15123000") {
			s.T.Errorf("the operator is told:\n%s", told)
		}
	})
}
