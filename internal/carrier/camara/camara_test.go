package camara

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

func operator(credentials string) carriertest.Vendor[*Adapter] {
	return carriertest.Vendor[*Adapter]{
		New: New, Types: []config.ProviderType{Type}, Sim: sim.CAMARA,
		Settings: `type: camara_sim_swap, credentials: {token_url: "URL/oauth2/token", client_id: sim-client, ` + credentials + `}`,
	}
}

var (
	withSecret = operator("secret: SECRET")
	withKey    = operator("private_key: PEM")
	perNumber  = operator("private_key: PEM, grant: jwt_bearer")
)

const clean = "answer clean=sim_swap"

func TestSuite(t *testing.T) {
	t.Run("client secret", withSecret.Run)
	t.Run("private key", withKey.Run)
	t.Run("jwt_bearer", perNumber.Run)
	t.Run("jwt_bearer v1", perNumber.With("api_version: v1").Run)
	t.Run("jwt_bearer v0", perNumber.With("api_version: v0").Run)
	t.Run("ciba with a key", cibaWithKey.Run)
	everything := cibaWithSecret.With(everyPackage)
	everything.CallPerFact = true
	t.Run("ciba and every package", everything.Run)
	t.Run("check alone", withSecret.With("packages: [check]").Run)
	dateAlone := withSecret.With("packages: [retrieve_date]")
	dateAlone.EmptyIsNoData = true
	t.Run("date alone", dateAlone.Run)
}

func BenchmarkLookup(b *testing.B) { withKey.Benchmark(b) }

func problem(status int, code, want string) carriertest.Row {
	return carriertest.Row{Name: code, Status: status, Body: fmt.Sprintf(`{"status": %d, "code": %q, "message": "+447400123456"}`, status, code), Want: want}
}

// A window this long makes the adapter ask for the date.
const long = 200 * 24 * time.Hour

var rows = []carriertest.Row{
	problem(400, "INVALID_ARGUMENT", "unavailable"),
	problem(400, "OUT_OF_RANGE", "bad_request window-too-long"),
	problem(401, "UNAUTHENTICATED", "account"),
	problem(401, "AUTHENTICATION_REQUIRED", "account"),
	problem(403, "PERMISSION_DENIED", "account narrow refused=sim_swap"),
	problem(403, "INVALID_TOKEN_CONTEXT", "account narrow refused=sim_swap"),
	problem(404, "IDENTIFIER_NOT_FOUND", "no_data"),
	problem(404, "NOT_FOUND", "no_data"),
	problem(404, "SIM_SWAP.UNKNOWN_PHONE_NUMBER", "no_data"),
	problem(409, "CONFLICT", "throttled narrow"),
	problem(422, "SERVICE_NOT_APPLICABLE", "no_data"),
	problem(422, "NOT_SUPPORTED", "no_data"),
	problem(422, "MISSING_IDENTIFIER", "unavailable"),
	problem(422, "UNNECESSARY_IDENTIFIER", "unavailable"),
	problem(422, "UNIDENTIFIABLE_PHONE_NUMBER", "unavailable"),
	problem(429, "TOO_MANY_REQUESTS", "throttled"),
	problem(429, "QUOTA_EXCEEDED", "account"),
	problem(500, "INTERNAL", "unavailable"),
	problem(503, "UNAVAILABLE", "unavailable"),
	problem(504, "TIMEOUT", "unavailable"),
	{Name: "wrong base path", Status: 404, Body: "404 page not found", Want: "unavailable"},

	{Name: "swapped", Body: `{"swapped": true, "novel": 1}`, Want: "answer bad=sim_swap"},
	{Name: "not swapped", Body: `{"swapped": false}`, Want: clean},
	{Name: "null is not false", Body: `{"swapped": null}`, Want: "unavailable failed=sim_swap"},
	{Name: "recent date", Window: long, Body: `{"latestSimChange": "WEEK_AGO"}`, Want: "answer bad=sim_swap"},
	{Name: "offset and nanoseconds", Window: long, Body: `{"latestSimChange": "2001-02-03T04:05:06.123456789+05:30"}`, Want: clean},
	{Name: "unreadable date", Window: long, Body: `{"latestSimChange": "today", "monitoredPeriod": 365}`, Want: "unavailable failed=sim_swap"},
	{Name: "a date never filled in", Window: long, Body: `{"latestSimChange": "1970-01-01T00:00:00Z"}`, Want: "unavailable failed=sim_swap"},
	{Name: "null alone", Window: long, Body: `{"latestSimChange": null}`, Want: "no_data"},
	{Name: "monitored for enough days", Window: long, Body: `{"latestSimChange": null, "monitoredPeriod": 200}`, Want: clean},
	{Name: "monitored for too few", Window: long, Body: `{"latestSimChange": null, "monitoredPeriod": 199}`, Want: "no_data period-too-short"},
	{Name: "unreadable period", Window: long, Body: `{"latestSimChange": null, "monitoredPeriod": "P9D"}`, Want: "unavailable failed=sim_swap"},
	{Name: "offset without a colon", Window: long, Body: `{"latestSimChange": "HOUR_AGO+0000"}`, Want: "answer bad=sim_swap"},
	{Name: "unreadable date of a swap", Window: long, Body: `{"latestSimChange": "today", "swapped": true}`, Want: "answer bad=sim_swap"},
	{Name: "empty date", Window: long, Body: `{"latestSimChange": ""}`, Want: "unavailable failed=sim_swap"},
	{Name: "empty object for a date", Window: long, Body: `{}`, Want: "no_data"},
	{Name: "empty object for a check", Body: `{}`, Want: "unavailable failed=sim_swap"},
	{Name: "a period without the null", Window: long, Body: `{"monitoredPeriod": 200}`, Want: clean},
	{Name: "renamed date", Window: long, Body: `{"lastChange": "HOUR_AGO", "monitoredPeriod": 200}`, Want: "unavailable failed=sim_swap"},
}

func TestResponses(t *testing.T) {
	withSecret.Rows(t, rows)
	withSecret.With("packages: [check]").Rows(t, []carriertest.Row{
		{Name: "check beyond its cap", Window: long, Body: `{"swapped": false}`, Want: "no_data period-too-short"},
	})
}

func TestInvalidArgumentForAnInvalidNumberIsNoOutage(t *testing.T) {
	adapter := withSecret.At(t, carriertest.Stub(t, carriertest.Reply(400, `{"code": "INVALID_ARGUMENT"}`)))
	carriertest.Expect(t, adapter, carrier.Query{Phone: "+11234567890"}, "bad_request")
}

func reading(fact fusion.Facts) func(*Adapter, carrier.Query, int, []byte) carrier.Result {
	return func(a *Adapter, q carrier.Query, status int, body []byte) carrier.Result {
		return a.read(q, fact, status, body)
	}
}

func FuzzResponse(f *testing.F) { withSecret.Fuzz(f, rows, reading(fusion.SIMSwap)) }

func TestTokenRefusals(t *testing.T) {
	for _, c := range []struct {
		vendor     carriertest.Vendor[*Adapter]
		status     int
		code, want string
	}{
		{withSecret, 400, "invalid_client", "account"},
		{withSecret, 400, "invalid_request", "account"},
		{withSecret, 400, "unknown_user_id", "account"},
		{withSecret, 401, "", "account"},
		{withSecret, 429, "", "throttled"},
		{withSecret, 503, "", "unavailable"},
		{perNumber, 400, "invalid_scope", "account"},
		{perNumber, 400, "invalid_grant", "bad_request"},
		{perNumber, 401, "invalid_grant", "bad_request"},
		{withSecret, 400, "invalid_grant", "account"},
		{perNumber, 403, "access_denied", "account narrow declined refused=sim_swap"},
		{perNumber, 400, "unknown_user_id", "no_data"},
	} {
		url := carriertest.Serve(t, carriertest.Reply(c.status, `{"error": "`+c.code+`"}`))
		carriertest.Expect(t, c.vendor.At(t, url), carriertest.Query, c.want)
	}
}

// countTokens starts a simulator that calls before ahead of each token request.
func countTokens(t *testing.T, before func()) (s *atomic.Pointer[sim.Sim], url string, count *atomic.Int32) {
	s, count = new(atomic.Pointer[sim.Sim]), new(atomic.Int32)
	s.Store(sim.New(sim.Options{}))
	return s, carriertest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == sim.TokenPath {
			count.Add(1)
			before()
		}
		s.Load().ServeHTTP(w, r)
	})), count
}

func TestOneTokenServesAllAndIsReplacedOnce(t *testing.T) {
	s, url, tokens := countTokens(t, func() {})
	adapter := withKey.At(t, url)
	for round := range int32(2) {
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() { carriertest.Expect(t, adapter, carriertest.Query, clean) })
		}
		calls.Wait()
		if got := tokens.Load(); got != round+1 {
			t.Errorf("%d tokens were fetched by round %d", got, round+1)
		}
		s.Store(sim.New(sim.Options{})) // which knows no earlier token
	}
}

func TestTokenOutlivesTheCallerThatAskedForIt(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	left := make(chan struct{})
	_, url, tokens := countTokens(t, func() { cancel(); <-left })
	adapter := withSecret.At(t, url)
	if r := adapter.Lookup(ctx, carriertest.Query); r.Class != carrier.TimedOut {
		t.Errorf("got %+v", r)
	}
	close(left)
	carriertest.Expect(t, adapter, carriertest.Query, clean)
	if got := tokens.Load(); got != 1 {
		t.Errorf("%d tokens were fetched", got)
	}
}

func TestSubscribersDoNotShareTokens(t *testing.T) {
	_, url, tokens := countTokens(t, func() {})
	adapter := perNumber.At(t, url)
	swapped := carrier.Query{Phone: "+447400" + sim.EndSwapped, SwapWindow: 24 * time.Hour}
	for range 2 {
		carriertest.Expect(t, adapter, carriertest.Query, clean)
		carriertest.Expect(t, adapter, swapped, "answer bad=sim_swap")
	}
	if got := tokens.Load(); got != 2 {
		t.Errorf("%d tokens were fetched for two numbers", got)
	}
}

func TestEveryKindOfKeySigns(t *testing.T) {
	_, edwards, err := ed25519.GenerateKey(rand.Reader)
	for _, text := range []string{
		carriertest.ECKey(), carriertest.EncodeKey(edwards, err),
		carriertest.EncodeKey(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)), carriertest.EncodeKey(ecdsa.GenerateKey(elliptic.P521(), rand.Reader)),
	} {
		key, err := config.Secret(text).Signer()
		if err != nil {
			t.Fatal(err)
		}
		_, url := carriertest.Simulate(t, sim.Options{Accounts: []sim.Account{{ID: sim.ClientID, PublicKey: key.Public()}}})
		carriertest.Expect(t, withKey.As(t, url, "", text), carriertest.Query, clean)
	}
}

func TestPathReplacesThatOfSIMSwap(t *testing.T) {
	var asked atomic.Value
	url := carriertest.Stub(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.URL.Path)
		carriertest.Reply(200, `{"swapped": false}`)(w, r)
	})
	carriertest.Expect(t, cibaWithKey.With("path: /camara/sim-swap/ofr/v0/").At(t, url), carriertest.Query, clean)
	if got := asked.Load(); got != "/camara/sim-swap/ofr/v0/check" {
		t.Errorf("asked %s", got)
	}
}

const everyPackage = "packages: [check, retrieve_date, call_forwarding, number_recycling]"

var (
	forwarding     = withSecret.With("packages: [call_forwarding]")
	forwardingRows = []carriertest.Row{
		{Name: "active", Body: `{"active": true}`, Want: "answer bad=call_forwarding"},
		{Name: "inactive", Body: `{"active": false}`, Want: "answer clean=call_forwarding"},
		{Name: "absent", Body: `{}`, Want: "no_data"},
		{Name: "renamed", Body: `{"enabled": true}`, Want: "unavailable failed=call_forwarding"},
		{Name: "the other operation's answer", Body: `["inactive"]`, Want: "unavailable failed=call_forwarding"},
		problem(501, "NOT_IMPLEMENTED", "unavailable"),
	}
	recycling     = withSecret.With("packages: [number_recycling]")
	recyclingRows = []carriertest.Row{
		{Name: "recycled", Body: `{"phoneNumberRecycled": true}`, Want: "answer bad=reassigned"},
		{Name: "kept", Body: `{"phoneNumberRecycled": false}`, Want: "answer clean=reassigned"},
		{Name: "absent", Body: `{}`, Want: "unavailable failed=reassigned"},
		problem(400, "OUT_OF_RANGE", "bad_request"),
		problem(403, "PERMISSION_DENIED", "account narrow refused=reassigned"),
	}
)

func TestForwardingAndRecycling(t *testing.T) {
	forwarding.Rows(t, forwardingRows)
	recycling.Rows(t, recyclingRows)
	s, url := carriertest.Simulate(t, sim.Options{})
	carriertest.Expect(t, recycling.At(t, url), carrier.Query{Phone: carriertest.Phone}, "no_data")
	if calls := s.Calls(sim.CAMARA, sim.All); calls != 0 {
		t.Errorf("with no date to ask about, %d calls were made", calls)
	}
}

func FuzzForwardingResponse(f *testing.F) {
	forwarding.Fuzz(f, forwardingRows, reading(fusion.CallForwarding))
}
func FuzzRecyclingResponse(f *testing.F) {
	recycling.Fuzz(f, recyclingRows, reading(fusion.Reassigned))
}

func TestOneAPIFailsAlone(t *testing.T) {
	s, url := carriertest.Simulate(t, sim.Options{})
	adapter := cibaWithKey.With(everyPackage).At(t, url)
	s.Set(sim.CAMARA, sim.All, sim.Behaviour{FailPackages: []string{"check"}, RefusePackages: []string{"number_recycling"}})
	carriertest.Expect(t, adapter, carriertest.Query, "answer clean=call_forwarding failed=sim_swap refused=reassigned")
	s.Set(sim.CAMARA, sim.All, sim.Behaviour{FailPackages: []string{"call_forwarding"}})
	s.SetNumber(carriertest.Phone, sim.Number{Findings: fusion.SIMSwap})
	carriertest.Expect(t, adapter, carriertest.Query, "answer bad=sim_swap clean=reassigned failed=call_forwarding")
	if logins := s.Logins(carriertest.Phone); logins != 1 {
		t.Errorf("two lookups of one number made %d logins", logins)
	}
}
