package breakers

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	operator = "operator-secret-0123456789"
	viewer   = "viewer-secret-0123456789"
)

func (p *process) request(token, method, path, body string, wantStatus int, into any) {
	p.t.Helper()
	mux := admin.NewMux(p.deps.Config, p.deps.Bus, p.deps.Log)
	p.Routes(mux)
	r, w := httptest.NewRequest(method, "/admin/v1/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+token)
	mux.ServeHTTP(w, r)
	if w.Code != wantStatus {
		p.t.Fatalf("%s %s: %d %s", path, body, w.Code, w.Body)
	}
	if into != nil {
		if err := json.Unmarshal(w.Body.Bytes(), into); err != nil {
			p.t.Fatal(err)
		}
	}
}

func (p *process) order(action, country string) Breaker {
	p.t.Helper()
	var receipt Receipt
	p.request(operator, "POST", "breakers/"+action, `{"provider":"vonage","country":"`+country+`","reason":"ticket 7"}`, http.StatusOK, &receipt)
	return receipt.Breaker
}

func TestOperatorsActAndAreAudited(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer().awaitActive()
	p, other := f.view(), f.view()

	if b := p.order("open", ""); b.Country != "*" || b.State != health.Open || b.RetryAt != nil || b.Why != "forced open by oncall: ticket 7" {
		t.Errorf("forced: %+v", b)
	}
	other.await("*", health.Open, 1)
	if permit := other.Check("vonage", "NG"); permit.Allowed || permit.Reason != reasonOpen || !permit.RetryAt.IsZero() {
		t.Errorf("NG: %+v", permit)
	}
	p.order("release", "*")
	other.await("*", health.HalfOpen, 2)
	other.probe("GB", good)
	other.probe("DE", good)
	p.await("*", health.Closed, 3)

	if b := p.order("drill", "de"); b.Country != "DE" || b.State != health.Open || !b.Drill || b.RetryAt == nil {
		t.Errorf("drilled: %+v", b)
	}
	if b := p.order("reset", "DE"); b.State != health.Closed || !p.Check("vonage", "DE").Allowed {
		t.Errorf("reset: %+v", b)
	}
	f.wantHistory("*", "1:forced 2:released 3:recovered")
	f.wantHistory("DE", "1:drill 2:reset")
	var actions []string
	for _, r := range storedRecords[records.Operator](f, records.TypeOperator) {
		if r.Operator != "oncall" || r.Reason != "ticket 7" || r.Provider != "vonage" {
			t.Errorf("audited as %+v", r)
		}
		actions = append(actions, r.Action+" "+r.Country)
	}
	if got := strings.Join(actions, ", "); got != "breaker.open *, breaker.release *, breaker.drill DE, breaker.reset DE" {
		t.Errorf("the actions are %s", got)
	}

	other.calls("GB", 1, Attempt{Result: Throttled, RetryAfter: time.Hour})
	bustest.Eventually(t, "the pause", func() bool { return !p.Check("vonage", "GB").Allowed })
	p.order("reset", "*")
	bustest.Eventually(t, "a reset to lift the pause", func() bool { return other.Check("vonage", "GB").Allowed })
}

func TestBadOrdersChangeNothing(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer().awaitActive()
	p := f.view()
	for _, action := range []string{"open", "release", "reset", "drill"} {
		p.request(viewer, "POST", "breakers/"+action, `{"provider":"vonage","reason":"x"}`, http.StatusForbidden, nil)
	}
	for body, field := range map[string]string{
		`{"provider":"vonnage","reason":"x"}`:               "provider",
		`{"provider":"vonage","country":"UK","reason":"x"}`: "country",
		`{"provider":"vonage","reason":" "}`:                "reason",
		`{"provider":"vonage","contry":"DE","reason":"x"}`:  "contry",
	} {
		var problem struct{ Field string }
		if p.request(operator, "POST", "breakers/open", body, http.StatusBadRequest, &problem); problem.Field != field {
			t.Errorf("%s: blamed %q", body, problem.Field)
		}
	}
	p.request(operator, "POST", "breakers/release", `{"provider":"vonage","reason":"x"}`, http.StatusBadRequest, nil)
	if got := storedRecords[records.Transition](f, records.TypeTransition); len(got) > 0 {
		t.Errorf("a breaker moved: %+v", got)
	}
}

func TestTheListingShowsWhatOtherProcessesCalled(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer()
	fuser, ingest := f.view(), f.view()
	fuser.calls("GB", 3, good)
	fuser.calls("GB", 1, failed)
	fuser.calls("DE", 10, failed)
	ingest.await("DE", health.Open, 1)
	var listing Listing
	bustest.Eventually(t, "the consumer's figures", func() bool {
		ingest.request(viewer, "GET", "breakers", "", http.StatusOK, &listing)
		return len(listing.Breakers) == 3
	})
	whole, de, gb := listing.Breakers[0], listing.Breakers[1], listing.Breakers[2]
	if whole.Country != "*" || whole.State != health.Closed || whole.Since.IsZero() ||
		de.State != health.Open || de.RetryAt.Sub(de.Since) != time.Hour || de.Why != "10 of 10 calls failed (HTTP 503)" ||
		gb.State != health.Closed || *gb.Traffic != (Traffic{Calls: 4, Failures: 1, FailureRate: 0.25, P95MS: 40}) {
		t.Errorf("the listing is %+v", listing)
	}
}
