package ingest

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/streams"
)

const testKey = "acme-key-0123456789abcdef"

func parser(t testing.TB) func(body string) (*verification.Order, *streams.Problem) {
	cfg, err := config.Parse([]byte(sim.ProvidersYAML("http://127.0.0.1:1")+`
features: {payout: {}}
tenants: {acme: {keys: [{secret: `+testKey+`, classes: [p1, p2]}]}}`), "", configtest.Types())
	if err != nil {
		t.Fatal(err)
	}
	tenant, key := cfg.Authenticate(testKey)
	return func(body string) (*verification.Order, *streams.Problem) {
		r := &request{received: time.Now(), body: []byte(body), config: cfg, tenant: tenant, key: key, class: key.Classes[0]}
		v, problem := readVerification(r)
		if problem != nil {
			return nil, problem
		}
		return v.order(r)
	}
}

func TestWhatCountsAsTheSameRequest(t *testing.T) {
	parse := parser(t)
	first, _ := parse(`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"}}`)
	// Stored verdicts hold this hash, so a later release must compute it too.
	if want := "dkt0-DljxS--Vo4FP2nfPw"; first.BodyHash != want {
		t.Errorf("the body hash is %s, and was %s", first.BodyHash, want)
	}
	for body, same := range map[string]bool{
		`{"metadata":{ "b":"\u003c", "a":1 },"phone":"07400 123456","country":"GB","id":"x"}`:                       true,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"deadline_ms":5}`:                             true,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"class":"p1","feature":"default"}`:            true,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"account":null}`:                              true,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"account":"ann"}`:                             false,
		`{"id":"x","phone":"+447400123457","metadata":{"a":1,"b":"<"}}`:                                             false,
		`{"id":"x","phone":"+447400123456","metadata":{"a":2,"b":"<"}}`:                                             false,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"feature":"payout"}`:                          false,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"class":"p2"}`:                                false,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"client_ip":"192.0.2.1"}`:                     false,
		`{"id":"x","phone":"+447400123456","metadata":{"a":1,"b":"<"},"last_verified_at":"2025-01-02T03:04:05.6Z"}`: false,
	} {
		if o, problem := parse(body); problem != nil || (o.BodyHash == first.BodyHash) != same {
			t.Errorf("%s: %v; want the same request: %v", body, problem, same)
		}
	}
}

func TestRequestsAsOtherLanguagesWriteThem(t *testing.T) {
	parse := parser(t)
	want, _ := parse(`{"phone":"+4917612345678","last_verified_at":"2025-06-07T08:09:10Z"}`)
	for _, at := range []string{
		"2025-06-07T08:09:10.000+0000", "2025-06-07T10:09:10+0200", "2025-06-07 10:09:10+02", "2025-06-07 08:09:10 UTC", "2025-06-07t08:09:10z",
		"2025-06-07 10:09:10 +0200 CEST", "2025-06-07T10:09:10+02:00[Europe/Berlin]", "2025-06-07 13:39:10 GMT+05:30", "2025-06-07T08:09:10Z[UTC]",
	} {
		o, problem := parse(`{"phone":"4917612345678","country":"DE","metadata":[ ],"last_verified_at":"` + at + `"}`)
		if problem != nil || o.BodyHash != want.BodyHash || o.Metadata != nil {
			t.Errorf("%s: got %+v, %v", at, o, problem)
		}
	}
	for field, value := range map[string]string{"metadata": `[1]`, "last_verified_at": `"2025-06-07 08:09:10"`} {
		if _, problem := parse(`{"phone":"+4917612345678","` + field + `":` + value + `}`); problem == nil || problem.Field != field {
			t.Errorf("%s %s: got %v", field, value, problem)
		}
	}
}

func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		`{"phone":"+44 7400 123456"}`, `{"phone":"07400123456","country":"GB","id":"é/1","feature":"payout","class":"p2","deadline_ms":800}`,
		`{"phone":"+447400123456","metadata":{"n":9007199254740993,"s":"<&>\n"},"client_ip":"::1","last_verified_at":"2025-01-02"}`,
		"{\"phone\":\"+447400123456\",\"metadata\":{\n\"a\":\n1}}", `{"phone":1}`, `[]`, `{"phone":"+447400123456"} x`, "\xef\xbb\xbf{}",
		`{"phone":"+447400123456","deadline_ms":9223372036854775807}`,
	} {
		f.Add(seed)
	}
	parse := parser(f)
	f.Fuzz(func(t *testing.T, body string) {
		o, problem := parse(body)
		if problem != nil {
			if problem.Status/100 != 4 || problem.Detail == "" {
				t.Fatalf("refused with %+v", problem)
			}
			return
		}
		plan, err := verdicts.EncodePlan(&verification.Plan{})
		if err != nil {
			t.Fatal(err)
		}
		msg, err := verdicts.EncodeOrder(o, verdicts.KeyOf(o), plan)
		if err != nil {
			t.Fatal(err)
		}
		back, err := new(verdicts.OrderDecoder).Decode(msg.Header, msg.Data)
		if err != nil || back.ID != o.ID || back.Phone != o.Phone || back.Deadline <= 0 || back.Metadata != nil && !json.Valid(back.Metadata) {
			t.Fatalf("stored %+v, read %+v, %v", o, back, err)
		}
	})
}

func TestForwardedAddressesCountOnlyFromTrustedProxies(t *testing.T) {
	trusted := []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	for _, test := range []struct{ peer, forwarded, want string }{
		{"198.51.100.1:5", "203.0.113.9", "198.51.100.1"},
		{"192.0.2.1:5", "203.0.113.9", "203.0.113.9"},
		{"192.0.2.1:5", "203.0.113.7, 203.0.113.9:443, 192.0.2.2", "203.0.113.9"},
		{"[::ffff:192.0.2.1]:5", "2001:db8::1", "2001:db8::1"},
		{"192.0.2.1:5", "203.0.113.7, unknown", "192.0.2.1"},
		{"192.0.2.1:5", "", "192.0.2.1"},
	} {
		r := &http.Request{RemoteAddr: test.peer, Header: http.Header{"X-Forwarded-For": {test.forwarded}}}
		if got := sourceAddress(r, trusted).String(); got != test.want {
			t.Errorf("from %s for %q: %s", test.peer, test.forwarded, got)
		}
	}
}
