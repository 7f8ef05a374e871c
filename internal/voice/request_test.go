package voice

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/streams"
)

var acme = &config.Tenant{Name: "acme", CallCountries: []string{"US"}}

func request(change func(*streams.CallRequest)) streams.CallRequest {
	r := streams.CallRequest{ID: "alert-1", Phone: "+12025550101", Message: "Was it you?"}
	change(&r)
	return r
}

func choices(key, result string) func(*streams.CallRequest) {
	return func(r *streams.CallRequest) { r.Choices = map[string]string{key: result} }
}

func TestBadRequestsNameTheirField(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*streams.CallRequest)
		want   string
	}{
		"empty id":            {func(r *streams.CallRequest) { r.ID = "" }, "invalid_request id"},
		"short number":        {func(r *streams.CallRequest) { r.Phone = "+1202" }, "invalid_phone phone"},
		"Jamaica shares +1":   {func(r *streams.CallRequest) { r.Phone = "+18762101234" }, "country_forbidden phone"},
		"blank message":       {func(r *streams.CallRequest) { r.Message = " \n" }, "invalid_request message"},
		"long message":        {func(r *streams.CallRequest) { r.Message = strings.Repeat("é", maxMessage+1) }, "invalid_request message"},
		"control character":   {func(r *streams.CallRequest) { r.Message = "a\x00b" }, "invalid_request message"},
		"no choices":          {func(r *streams.CallRequest) { r.Choices = map[string]string{} }, "invalid_request choices"},
		"two digits":          {choices("12", "yes"), "invalid_request choices"},
		"the terminating key": {choices("#", "yes"), "invalid_request choices"},
		"no result":           {choices("1", ""), "invalid_request choices"},
		"a reserved result":   {choices("1", "no_input"), "invalid_request choices"},
	} {
		if _, problem := newCall(acme, request(tc.change), time.Now()); problem == nil || problem.Code+" "+problem.Field != tc.want {
			t.Errorf("%s: got %v, want %s", name, problem, tc.want)
		}
	}
}

func TestOnlyADifferentCallHasADifferentFingerprint(t *testing.T) {
	first, _ := newCall(acme, request(func(*streams.CallRequest) {}), time.Now())
	for name, tc := range map[string]struct {
		change func(*streams.CallRequest)
		same   bool
	}{
		"national form": {func(r *streams.CallRequest) { r.Phone, r.Country = "(202) 555-0101", "us" }, true},
		"the defaults spelt out": {func(r *streams.CallRequest) {
			r.Choices, r.Receipt = map[string]string{"2": "blocked", "1": "confirmed"}, new(true)
		}, true},
		"another number":  {func(r *streams.CallRequest) { r.Phone = "+12025550102" }, false},
		"another message": {func(r *streams.CallRequest) { r.Message = strings.Repeat("é", maxMessage) }, false},
		"no receipt":      {func(r *streams.CallRequest) { r.Receipt = new(false) }, false},
		"swapped choices": {func(r *streams.CallRequest) { r.Choices = map[string]string{"1": "blocked", "2": "confirmed"} }, false},
	} {
		c, problem := newCall(acme, request(tc.change), time.Now())
		if problem != nil || (c.Fingerprint == first.Fingerprint) != tc.same {
			t.Errorf("%s: problem %v, or the wrong fingerprint", name, problem)
		}
	}
}

// The fixture is a call stored in mid-conversation on its second route. Later
// releases must read it, and derive the same ids from it.
func TestAStoredCallCanBeCarriedOn(t *testing.T) {
	stored, err := os.ReadFile("testdata/call-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	job := jobs.Job{State: stored}
	c, err := Load(&job)
	if err != nil {
		t.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, stored); err != nil {
		t.Fatal(err)
	}
	if err := Put(&job, c, time.Time{}); err != nil || !bytes.Equal(job.State, compact.Bytes()) {
		t.Errorf("written back as %s (%v)", job.State, err)
	}
	if got := fingerprint(c); got != c.Fingerprint {
		t.Errorf("fingerprint %s", got)
	}
	if got, want := LegRef(c, 1), `{"t":"acme","k":"LWLNzr5Ad8hdu7THF-ZXAQ","n":"QX4N7T2BKM5WZ3RJ6CDHVLPAFE","l":1}`; got != want {
		t.Errorf("client state %s", got)
	}
	rules := call.Rules{Confirmation: "{result} {case_number}"}
	now := c.Created.Add(20 * time.Second)
	if a := c.Step(now, rules); a.Kind != call.Report || a.Leg != 1 {
		t.Errorf("the first step is %+v", a)
	}
	a := c.Step(now, rules)
	if got := strings.Join([]string{string(a.Kind), a.Route, a.CommandID, a.Words}, " "); got != "speak backup c8096288-7f2e-f4ce-7667-3f983c8f768e blocked R72E9-J8YEH" {
		t.Errorf("the next step is %s", got)
	}
}
