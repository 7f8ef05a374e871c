package sim_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
)

const (
	british = "+447400123456"
	german  = "+4915112345678"
)

// lookup asks the simulated Twilio in process, so that a test may fake the clock.
func lookup(ctx context.Context, s *sim.Sim, number string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "/v2/PhoneNumbers/"+number+"?Fields=sim_swap,call_forwarding", nil)
	r.SetBasicAuth(sim.Key, sim.Secret)
	w := httptest.NewRecorder()
	s.ServeHTTP(w, r)
	return w
}

func send(s *sim.Sim, method, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	return w
}

func control(t *testing.T, s *sim.Sim, method, path, body string) {
	t.Helper()
	if w := send(s, method, path, body); w.Code != http.StatusNoContent {
		t.Fatalf("%s %s: %d %s", method, path, w.Code, w.Body)
	}
}

// burst makes n lookups at once, and returns their sorted times and a count of each status.
func burst(t *testing.T, s *sim.Sim, n int) (took []time.Duration, statuses map[int]int) {
	var (
		mu    sync.Mutex
		calls sync.WaitGroup
	)
	statuses, start := map[int]int{}, time.Now()
	for range n {
		calls.Go(func() {
			status := lookup(t.Context(), s, british).Code
			mu.Lock()
			defer mu.Unlock()
			took = append(took, time.Since(start))
			statuses[status]++
		})
	}
	calls.Wait()
	slices.Sort(took)
	return took, statuses
}

func TestCountryOverridesProvider(t *testing.T) {
	s := sim.New(sim.Options{})
	expect := func(gb, de int) {
		t.Helper()
		if a, b := lookup(t.Context(), s, british).Code, lookup(t.Context(), s, german).Code; a != gb || b != de {
			t.Errorf("GB %d and DE %d, want %d and %d", a, b, gb, de)
		}
	}
	control(t, s, "PUT", "/sim/providers/vonage", `{"throttle": true}`)
	expect(200, 200)
	control(t, s, "PUT", "/sim/providers/twilio/gb", `{"error_status": 500}`)
	expect(500, 200)
	control(t, s, "PUT", "/sim/providers/*", `{"spent_credit": true}`)
	expect(500, 401)
	control(t, s, "DELETE", "/sim/providers/twilio/GB", "")
	expect(401, 401)

	var calls map[string]map[string]int
	if err := json.Unmarshal(send(s, "GET", "/sim/calls", "").Body.Bytes(), &calls); err != nil || calls["twilio"]["DE"] != 4 || s.Calls(sim.Twilio, sim.All) != 8 {
		t.Errorf("counted %v (%v)", calls, err)
	}
	control(t, s, "POST", "/sim/reset", "")
	expect(200, 200)
	if got := s.Calls(sim.All, ""); got != 2 {
		t.Errorf("counted %d after a reset", got)
	}
}

func TestCountriesThatShareACallingCode(t *testing.T) {
	s := sim.New(sim.Options{})
	for number, country := range map[string]string{
		"+14155552671": "US", "+18762101234": "JM", "+15062345678": "CA", british: "GB", "+447781123456": "GG",
		"+447624123456": "IM", "+77710009998": "KZ", "+79123456789": "RU", "+2348021234567": "NG",
	} {
		lookup(t.Context(), s, number)
		lookup(t.Context(), s, number)
		if got := s.Calls(sim.Twilio, country); got != 2 {
			t.Errorf("%s has %d calls", country, got)
		}
	}
	for _, text := range []string{"+", "+44", "447400123456", "+0447400123456", "+999123456789", "+44740012345x"} {
		if got := lookup(t.Context(), s, text).Code; got != http.StatusNotFound {
			t.Errorf("%s gave %d", text, got)
		}
	}
}

// The bounds on shares and quantiles are over six standard deviations wide.
func TestLatencyAndShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		control(t, s, "PUT", "/sim/providers/twilio", `{"latency": "20ms", "slow_share": 0.2, "slow_latency": "4s", "error_share": 0.3}`)
		took, statuses := burst(t, s, 1000)
		if took[0] != 20*time.Millisecond || took[700] != 20*time.Millisecond || took[900] != 4*time.Second {
			t.Errorf("took %s, %s and %s", took[0], took[700], took[900])
		}
		if failed := statuses[503]; failed < 200 || failed > 400 {
			t.Errorf("statuses %v", statuses)
		}
		s.Set(sim.Twilio, sim.All, sim.Behaviour{Latency: 100 * time.Millisecond, Sigma: 0.5})
		took, _ = burst(t, s, 1000)
		if median, p84 := took[500].Milliseconds(), took[841].Milliseconds(); median < 85 || median > 118 || p84 < 135 || p84 > 200 {
			t.Errorf("median %d ms and P84 %d ms, want about 100 and 165", median, p84)
		}
	})
}

func TestSeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		s.Set(sim.Twilio, sim.All, sim.Behaviour{Latency: time.Second, Seats: 4})
		for range 2 {
			if _, statuses := burst(t, s, 12); statuses[200] != 4 || statuses[429] != 8 {
				t.Errorf("refusing: %v", statuses)
			}
		}
		s.Set(sim.Twilio, sim.All, sim.Behaviour{Latency: time.Second, Seats: 4, Queue: true})
		if took, statuses := burst(t, s, 12); statuses[200] != 12 || took[3] != time.Second || took[11] != 3*time.Second {
			t.Errorf("queueing: %v in %v", statuses, took)
		}
	})
}

func TestQuota(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		control(t, s, "PUT", "/sim/providers/twilio", `{"quota": 5, "latency": "400ms"}`)
		for _, want := range []int{5, 0} { // the second burst is within the same second
			if _, statuses := burst(t, s, 12); statuses[200] != want || statuses[429] != 12-want {
				t.Errorf("got %v, want %d answers", statuses, want)
			}
		}
		if body := lookup(t.Context(), s, german).Body.String(); !strings.Contains(body, "20429") {
			t.Errorf("countries should share the quota, and get Twilio's code: %s", body)
		}
		time.Sleep(600 * time.Millisecond)
		if _, statuses := burst(t, s, 12); statuses[200] != 5 {
			t.Errorf("in the next second: %v", statuses)
		}
	})
}

func TestQuotaAsATokenBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		control(t, s, "PUT", "/sim/providers/twilio", `{"quota": 10, "burst": 4}`)
		for _, step := range []struct {
			after time.Duration
			want  int
		}{{0, 4}, {250 * time.Millisecond, 2}, {time.Minute, 4}} {
			time.Sleep(step.after)
			if _, statuses := burst(t, s, 12); statuses[200] != step.want || statuses[429] != 12-step.want {
				t.Errorf("after %s: got %v, want %d answers", step.after, statuses, step.want)
			}
		}
	})
}

func TestWatchSeesQueueingAndThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, seen := time.Now(), make(chan string, 3)
		s := sim.New(sim.Options{Watch: func(provider, _ string) func(sim.Ended) {
			return func(e sim.Ended) {
				seen <- fmt.Sprint(provider, " ", e.Throttled, " ", max(e.Started.Sub(start), -1), " ", time.Since(start))
			}
		}})
		s.Set(sim.Twilio, sim.All, sim.Behaviour{Latency: time.Second, Quota: 2, Seats: 1, Queue: true})
		burst(t, s, 3)
		for _, want := range []string{"twilio true -1ns 0s", "twilio false 0s 1s", "twilio false 1s 2s"} {
			if got := <-seen; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestSlowPreset(t *testing.T) {
	s := sim.New(sim.Options{})
	for body, sigma := range map[string]string{"": "0.6", "{}": "0.6", `{"sigma": 0.2}`: "0.2"} {
		control(t, s, "PUT", "/sim/presets/slow", body)
		got := send(s, "GET", "/sim/providers", "").Body.String()
		for provider, median := range map[string]string{"twilio": "300ms", "hlr": "500ms", "vonage": "800ms"} {
			if want := fmt.Sprintf(`%q:{"*":{"sigma":%s,"latency":%q}}`, provider, sigma, median); !strings.Contains(got, want) {
				t.Errorf("%s is not in %s", want, got)
			}
		}
	}
}

func TestProxy(t *testing.T) {
	s := sim.New(sim.Options{})
	for behaviour, want := range map[string]int{
		`{"proxy": true}`: 503, `{"proxy": true, "error_status": 404}`: 404, `{"proxy": true, "error_status": 200}`: 200,
	} {
		control(t, s, "PUT", "/sim/providers/twilio", behaviour)
		if w := lookup(t.Context(), s, british); w.Code != want || !strings.HasPrefix(w.Body.String(), "<html>") {
			t.Errorf("%s gave %d %s", behaviour, w.Code, w.Body)
		}
	}
}

func TestCallsAboutANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		for _, b := range []sim.Behaviour{{Latency: time.Second}, {Latency: time.Minute}, {Throttle: true}} {
			s.Set(sim.Twilio, sim.All, b)
			lookup(t.Context(), s, british)
		}
		lookup(t.Context(), s, german)
		got := []int{s.CallsAbout(sim.Twilio, british), s.CallsAbout(sim.Vonage, british), s.CallsAbout(sim.All, german)}
		if !slices.Equal(got, []int{3, 0, 1}) {
			t.Errorf("counted %v", got)
		}
		if body := send(s, "GET", "/sim/calls/"+british, "").Body.String(); !strings.Contains(body, `"twilio":{"calls":3,"first_latency":"1s"}`) {
			t.Errorf("got %s", body)
		}
		if s.Reset(); s.CallsAbout(sim.All, british) != 0 {
			t.Error("a reset kept the count")
		}
	})
}

func TestWhatEndsAHang(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(*sim.Sim, context.CancelFunc)
		want any
	}{
		"a new behaviour":    {func(s *sim.Sim, _ context.CancelFunc) { s.Clear(sim.Twilio, "GB") }, http.StatusOK},
		"the caller leaving": {func(_ *sim.Sim, leave context.CancelFunc) { leave() }, http.ErrAbortHandler},
		"closing":            {func(s *sim.Sim, _ context.CancelFunc) { s.Close() }, http.ErrAbortHandler},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := sim.New(sim.Options{})
			s.Set(sim.Twilio, "GB", sim.Behaviour{Hang: true})
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			ended := make(chan any, 2)
			go func() {
				defer func() { ended <- recover() }()
				ended <- lookup(ctx, s, british).Code
			}()
			time.Sleep(time.Hour)
			if len(ended) > 0 {
				t.Fatal("the call did not hang")
			}
			c.end(s, leave)
			if got := <-ended; got != c.want {
				t.Errorf("%s gave %v", name, got)
			}
		})
	}
}

func TestEcho(t *testing.T) {
	s := sim.New(sim.Options{})
	for _, echo := range []bool{false, true} {
		s.Set(sim.Twilio, sim.All, sim.Behaviour{ErrorStatus: 500, Echo: echo})
		body := lookup(t.Context(), s, british).Body.String()
		if strings.Contains(body, british) != echo || strings.Contains(body, sim.Secret) != echo {
			t.Errorf("with echo %t: %s", echo, body)
		}
	}
}

func TestSettingANumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := sim.New(sim.Options{})
		expect := func(swapped, forwarded bool) {
			t.Helper()
			body := lookup(t.Context(), s, british).Body.String()
			if !strings.Contains(body, fmt.Sprint(`"swapped_in_period":`, swapped)) || !strings.Contains(body, fmt.Sprint(`"call_forwarding_enabled":`, forwarded)) {
				t.Errorf("want swapped %t and forwarded %t in %s", swapped, forwarded, body)
			}
		}
		control(t, s, "PUT", "/sim/numbers/+44%207400%20123456", `{"swapped_ago": "23h", "findings": ["call_forwarding"]}`)
		expect(true, true)
		time.Sleep(2 * time.Hour)
		expect(false, true)
		control(t, s, "DELETE", "/sim/numbers/"+british, "")
		expect(false, false)
	})
}

func TestControlsRefuseNonsense(t *testing.T) {
	s := sim.New(sim.Options{})
	for _, c := range [][3]string{
		{"/sim/providers/acme", `{}`, "a provider is one of"},
		{"/sim/providers/twilio/UK", `{}`, "ISO 3166"},
		{"/sim/providers/twilio", ``, "JSON"},
		{"/sim/providers/twilio", `{"latncy": "1s"}`, "latncy"},
		{"/sim/providers/twilio", `{"latency": "fast"}`, "duration"},
		{"/sim/providers/twilio", `{"latency": "-1s"}`, "negative"},
		{"/sim/providers/twilio", `{"error_share": 50}`, "from 0 to 1"},
		{"/sim/providers/twilio", `{"error_status": 42}`, "error_status"},
		{"/sim/providers/twilio", `{"queue": true}`, "seats"},
		{"/sim/providers/twilio", `{"refuse_packages": ["simswap"]}`, "a package is one of"},
		{"/sim/providers/twilio", `{"quota": -1}`, "negative"},
		{"/sim/presets/slow", `{"sigma": -1}`, "negative"},
		{"/sim/presets/quick", ``, "preset"},
		{"/sim/numbers/07400123456", `{}`, "international"},
		{"/sim/numbers/" + british, `{"findings": ["stolen"]}`, "a fact is one of"},
		{"/sim/numbers/" + british, `{"carrier": "23"}`, "MCC"},
		{"/sim/numbers/" + british, `{"seen_by": ["acme"]}`, "a provider is one of"},
	} {
		if w := send(s, "PUT", c[0], c[1]); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), c[2]) {
			t.Errorf("%s %s gave %d %s", c[0], c[1], w.Code, w.Body)
		}
	}
}

func TestBehavioursReadBack(t *testing.T) {
	s := sim.New(sim.Options{})
	const behaviour = `{"throttle":true,"latency":"1.5s","retry_after":"3s"}`
	control(t, s, "PUT", "/sim/providers/hlr/NG", behaviour)
	if got := send(s, "GET", "/sim/providers", "").Body.String(); !strings.Contains(got, `"hlr":{"NG":`+behaviour) {
		t.Errorf("got %s", got)
	}
}
