package stories_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	clean         = "+4915123456789"
	swapped       = "+4915123" + sim.EndSwapped
	swappedTwilio = "+4915123" + sim.EndSwappedTwilio
	swappedVonage = "+4915123" + sim.EndSwappedVonage

	// wholeWait is the default deadline, less the time kept for storing and replying.
	wholeWait = 1900 * time.Millisecond
)

// Revisions as gist gives them.
const (
	allowed    = "1 request ok allow"
	denied     = "1 request vetoed deny"
	held       = "1 request insufficient_signal hold (not final)"
	deniedLate = "2 late_answer vetoed deny"
	cleared    = "2 recheck ok allow"
)

func gist(v streams.Verdict) string {
	text := fmt.Sprintf("%d %s %s %s", v.Revision, v.Cause, v.Status, v.Decision)
	if !v.Final {
		text += " (not final)"
	}
	return text
}

func taking(d time.Duration) sim.Behaviour { return sim.Behaviour{Latency: d} }

// slowCarriers take 300, 800 and 500 ms: exactly, if sigma is 0, and otherwise at the median.
func slowCarriers(s *testbed.Service, sigma float64) {
	s.T.Helper()
	if err := s.Sim.SetPreset(sim.PresetSlow, sigma); err != nil {
		s.T.Fatal(err)
	}
}

func setSwapProviders(s *testbed.Service, b sim.Behaviour) {
	s.Sim.Set(sim.Twilio, sim.All, b)
	s.Sim.Set(sim.Vonage, sim.All, b)
}

// verify fails the test unless the caller is given the wanted verdict.
func verify(s *testbed.Service, r streams.Request, want string) streams.Verdict {
	s.T.Helper()
	v := s.Verify(r)
	if gist(v) != want {
		s.T.Errorf("%s was given %q, want %q", r.ID, gist(v), want)
	}
	return v
}

// wantRevisions checks all that the tenant's webhook has been told of an id, and
// that a look-up gives the last of it.
func wantRevisions(s *testbed.Service, id string, want ...string) {
	s.T.Helper()
	var got []string
	for _, v := range testbed.Events[streams.Verdict](s, deliver.TypeVerdict) {
		if v.ID == id {
			got = append(got, gist(v))
		}
	}
	slices.Sort(got)
	if got = slices.Compact(got); !slices.Equal(got, want) { // a webhook may come twice
		s.T.Errorf("%s has the revisions %q, want %q", id, got, want)
	} else if last := gist(s.Lookup(id).Verdict()); last != want[len(want)-1] {
		s.T.Errorf("a look-up of %s gives %q, after the webhooks %q", id, last, got)
	}
}

// wantUnheard checks the field as it is on the wire, where it is left out when empty.
func wantUnheard(s *testbed.Service, id string, want ...string) {
	s.T.Helper()
	var v struct {
		Unheard []string `json:"unheard"`
	}
	if err := json.Unmarshal(s.Lookup(id).Body, &v); err != nil {
		s.T.Fatal(err)
	}
	if slices.Sort(v.Unheard); !slices.Equal(v.Unheard, want) || want == nil && v.Unheard != nil {
		s.T.Errorf("%s has unheard %q, want %q", id, v.Unheard, want)
	}
}

// wantCalls checks what has been paid for so far.
func wantCalls(s *testbed.Service, twilio, vonage, hlr int) {
	s.T.Helper()
	got := []int{s.Sim.Calls(sim.Twilio, sim.All), s.Sim.Calls(sim.Vonage, sim.All), s.Sim.Calls(sim.HLR, sim.All)}
	if want := []int{twilio, vonage, hlr}; !slices.Equal(got, want) {
		s.T.Errorf("Twilio, Vonage and the HLR got %v calls, want %v", got, want)
	}
}

// wantAlert checks that one alert with this key has fired, and that it says all of these.
func wantAlert(s *testbed.Service, key string, says ...string) {
	s.T.Helper()
	fired := alerts(s, "firing", key)
	if len(fired) != 1 || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(fired[0].Summary, text) }) {
		s.T.Errorf("want one alert %s that says %q, got %+v", key, says, alerts(s, "firing", ""))
	}
}

// orderBreaker has the operator open, release or reset a provider's German breaker.
func orderBreaker(s *testbed.Service, action, provider string) {
	s.T.Helper()
	body := map[string]any{"provider": provider, "country": "DE", "reason": "maintenance"}
	if resp := s.Admin(http.MethodPost, "/admin/v1/breakers/"+action, body); resp.Status != http.StatusOK {
		s.T.Fatalf("%s %s's breaker: %s", action, provider, resp)
	}
	time.Sleep(time.Second) // for the fuser to hear of it
}
