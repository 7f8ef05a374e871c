package generic

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/config"
)

// These tests run the manual's example configs against servers that are written
// from the vendors' documents, and that refuse any other request.

const day = 24 * time.Hour

// example builds the adapter of an example config, with each host replaced by
// the handler's and each ${NAME} by NAME.
func example(t *testing.T, name string, handler http.Handler) (*Adapter, *config.Provider) {
	t.Helper()
	file, err := os.ReadFile("../../../docs/examples/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	text := regexp.MustCompile(`https://[\w.-]+`).ReplaceAllString(string(file), carriertest.Serve(t, handler))
	c, err := config.Parse([]byte(regexp.MustCompile(`\$\{(\w+)\}`).ReplaceAllString(text, "$1")), ".", []config.ProviderType{Type})
	if err != nil {
		t.Fatal(err)
	}
	if warnings := strings.Join(c.Warnings, "\n"); strings.Contains(warnings, "providers.") {
		t.Errorf("the example warns: %s", warnings)
	}
	for p := range maps.Values(c.Providers) {
		adapter, err := New(p, &p.Site)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = adapter.Close() })
		return adapter, p
	}
	panic("a config has a provider")
}

// vendorCase is a carriertest.Row that can also ask about reassignment.
type vendorCase struct {
	name       string
	status     int
	body       string
	window     time.Duration
	reassigned bool
	want       string
}

func (c *vendorCase) query() carrier.Query {
	q := carrier.Query{Phone: carriertest.Phone, SwapWindow: cmp.Or(c.window, day)}
	if c.reassigned {
		q.LastVerified = carriertest.Query.LastVerified
	}
	return q
}

// answer replies to a request that has the wanted JSON body, and rejects any other.
func (c *vendorCase) answer(w http.ResponseWriter, r *http.Request, want string) {
	if body, _ := io.ReadAll(r.Body); string(body) != want || want != "" && r.Header.Get("Content-Type") != "application/json" {
		w.WriteHeader(http.StatusTeapot)
		return
	}
	carriertest.Reply(cmp.Or(c.status, http.StatusOK), c.body)(w, r)
}

func runCases(t *testing.T, name string, server func(*vendorCase) http.Handler, cases []vendorCase) {
	var current vendorCase
	adapter, _ := example(t, name, server(&current))
	for _, current = range cases {
		t.Run(current.name, func(t *testing.T) {
			carriertest.Expect(t, adapter, current.query(), current.want)
			if cmp.Or(current.status, http.StatusOK) == http.StatusOK {
				noChangeHidesBadNews(t, adapter, current)
			}
		})
	}
}

// noChangeHidesBadNews removes each field in turn, and gives it each other type. A
// fact that was bad must then be bad or hidden: never clean, nor "no data".
func noChangeHidesBadNews(t *testing.T, adapter *Adapter, c vendorCase) {
	q := c.query()
	alarming := func(body any) fusion.Facts {
		text, _ := json.Marshal(body)
		r := adapter.read(q, http.StatusOK, text)
		carriertest.Check(t, adapter, q, r)
		if r.Class != carrier.Answered && r.Class != carrier.NoData {
			return adapter.Sees(q)
		}
		return carriertest.Facts(q, r).Bad | r.PartFailed | r.PartRefused
	}
	body, _ := parseBody([]byte(c.body))
	before := carriertest.Facts(q, adapter.read(q, http.StatusOK, []byte(c.body))).Bad
	var visit func(path string, value any)
	visit = func(path string, value any) {
		object, _ := value.(map[string]any)
		for name, original := range maps.Clone(object) {
			delete(object, name)
			if before&^alarming(body) != 0 {
				t.Errorf("bad news is lost without %s.%s", path, name)
			}
			for _, other := range []any{"x", int64(-1), false, []any{}, map[string]any{}} {
				if object[name] = other; fmt.Sprintf("%T", other) != fmt.Sprintf("%T", original) && before&^alarming(body) != 0 {
					t.Errorf("bad news is lost when %s.%s is %#v", path, name, other)
				}
			}
			object[name] = original
			visit(path+"."+name, original)
		}
	}
	visit("", body)
}

func telesignServer(c *vendorCase) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/phoneid/447400123456", func(w http.ResponseWriter, r *http.Request) {
		if id, key, _ := r.BasicAuth(); id != "TELESIGN_CUSTOMER_ID" || key != "TELESIGN_API_KEY" {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		if c.reassigned {
			c.answer(w, r, `{"addons":{"sim_swap":{},"number_deactivation":{"last_verified":"2025-03-04T00:00:00Z"}}}`)
		} else {
			c.answer(w, r, `{"addons":{"sim_swap":{}}}`)
		}
	})
	return mux
}

func TestTelesign(t *testing.T) {
	phoneID := func(code int, phoneType, addons string) string {
		return fmt.Sprintf(`{"reference_id": "0123ABCD", "status": {"code": %d}, "phone_type": {"code": %q, "description": "X"}, %s}`, code, phoneType, addons)
	}
	swap := func(risk int, ago time.Duration, timed bool) string {
		at, when := time.Now().UTC().Add(-ago), ""
		if ago > 0 {
			when = at.Format(`"swap_date": "2006-01-02", `)
		}
		if timed {
			when += at.Format(`"swap_time": "15:04:05", `)
		}
		return fmt.Sprintf(`"sim_swap": {%s"risk_indicator": %d, "status": {"code": 2800}}`, when, risk)
	}
	mobile := func(addons string) string { return phoneID(300, "2", addons) }
	failed := func(code int) string {
		return phoneID(301, "2", fmt.Sprintf(`"sim_swap": {"status": {"code": %d}}`, code))
	}
	recycled := func(value string) string {
		return mobile(swap(1, 0, false) + `, "number_deactivation": {"status": {"code": 2800}, "recycled_since_last_verification": "` + value + `"}`)
	}
	const (
		clean   = "answer clean=sim_swap,invalid_number,voip line=mobile"
		swapped = "answer bad=sim_swap clean=invalid_number,voip line=mobile"
		noSwap  = "answer clean=invalid_number,voip line=mobile"
		hidden  = "answer clean=invalid_number,voip failed=sim_swap line=mobile"
	)
	runCases(t, "telesign", telesignServer, []vendorCase{
		{name: "an old swap", body: mobile(swap(1, 400*day, true)), want: clean},
		{name: "never swapped", body: mobile(swap(1, 0, false)), want: clean},
		{name: "never swapped, as far as it says", body: mobile(swap(1, 0, false)), window: 30 * day, want: "answer period-too-short clean=invalid_number,voip line=mobile"},
		{name: "an hour ago", body: mobile(swap(4, time.Hour, true)), want: swapped},
		{name: "today", body: mobile(swap(4, time.Hour, false)), want: swapped},
		{name: "today, undated", body: mobile(swap(4, 0, false)), want: swapped},
		{name: "within the doubt about its zone", body: mobile(swap(3, 30*time.Hour, true)), want: swapped},
		{name: "beyond that doubt", body: mobile(swap(3, 60*time.Hour, true)), want: clean},
		{name: "last week", body: mobile(swap(2, 7*day, true)), want: clean},
		{name: "last week, undated", body: mobile(swap(2, 0, false)), want: clean},
		{name: "last week, in a long window", body: mobile(swap(2, 7*day, false)), window: 10 * day, want: swapped},
		{name: "an unreadable date", body: mobile(`"sim_swap": {"swap_date": "04/03/2026", "risk_indicator": 1, "status": {"code": 2800}}`), want: hidden},
		{name: "an unknown risk", body: mobile(swap(5, 0, false)), want: hidden},
		{name: "no coverage", body: failed(2803), want: noSwap},
		{name: "not applicable", body: failed(2804), want: noSwap},
		{name: "no information", body: failed(2805), want: noSwap},
		{name: "not enabled", body: failed(2806), want: "answer clean=invalid_number,voip refused=sim_swap line=mobile"},
		{name: "unavailable", body: failed(2802), want: hidden},
		{name: "timed out", body: failed(2811), want: hidden},
		{name: "a bad parameter", body: failed(2807), want: hidden},
		{name: "no add-on", body: mobile(`"carrier": {}`), want: hidden},
		{name: "voip", body: phoneID(300, "5", swap(1, 0, false)), want: "answer bad=voip clean=sim_swap,invalid_number line=voip"},
		{name: "invalid", body: phoneID(301, "8", `"sim_swap": {"status": {"code": 2804}}`), want: "answer bad=invalid_number"},
		{name: "an unknown type", body: phoneID(300, "21", swap(1, 0, false)), want: "answer clean=sim_swap failed=invalid_number,voip"},
		{name: "recycled", body: recycled("recycled"), reassigned: true, want: "answer bad=reassigned clean=sim_swap,invalid_number,voip line=mobile"},
		{name: "not recycled", body: recycled("not_recycled"), reassigned: true, want: "answer clean=sim_swap,invalid_number,reassigned,voip line=mobile"},
		{name: "perhaps recycled", body: recycled("cannot_be_determined"), reassigned: true, want: clean},
		{name: "a fault in a 200", body: phoneID(500, "2", swap(1, 0, false)), want: "unavailable"},
		{name: "a bad number", status: 400, body: `{"status": {"code": 11000}}`, want: "bad_request"},
		{name: "another 400", status: 400, body: `{"status": {"code": 10033}}`, want: "unavailable"},
		{name: "a wrong key", status: 401, body: `{"status": {"code": 10008}}`, want: "account"},
		{name: "the rate limit", status: 429, body: `{"status": {"code": 10019}}`, want: "throttled"},
	})
}

func sinchServer(c *vendorCase) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /oauth2/token", func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "SINCH_KEY_ID" || secret != "SINCH_KEY_SECRET" ||
			r.PostFormValue("grant_type") != "client_credentials" || r.PostForm.Has("scope") {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		carriertest.Reply(http.StatusOK, `{"access_token": "granted", "expires_in": 3599, "token_type": "bearer"}`)(w, r)
	})
	mux.HandleFunc("POST /v2/projects/SINCH_PROJECT_ID/lookups", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer granted" {
			w.WriteHeader(http.StatusTeapot)
			return
		}
		if c.reassigned {
			c.answer(w, r, `{"number":"+447400123456","features":["LineType","SimSwap","RND"],"rndFeatureOptions":{"contactDate":"2025-03-04"}}`)
		} else {
			c.answer(w, r, `{"number":"+447400123456","features":["LineType","SimSwap"]}`)
		}
	})
	return mux
}

func TestSinch(t *testing.T) {
	const (
		mobile   = `{"type": "Mobile", "mobileCountryCode": "234", "mobileNetworkCode": "10", "ported": false, "error": null}`
		unmoved  = `{"swapped": false, "swapPeriod": "Undefined", "error": null}`
		disabled = `{"swapped": null, "swapPeriod": null, "error": {"status": 100, "title": "Feature Disabled"}}`
		line     = " carrier=23410 line=mobile"
		clean    = "answer clean=sim_swap,voip,ported" + line
		swapped  = "answer bad=sim_swap clean=voip,ported" + line
		hidden   = "answer clean=voip,ported failed=sim_swap" + line
	)
	lookup := func(line, swap, rnd string) string {
		return `{"line": ` + line + `, "simSwap": ` + swap + `, "voIPDetection": null, "rnd": ` + rnd + `, "number": "+447400123456"}`
	}
	within := func(period string) string {
		return lookup(mobile, `{"swapped": true, "swapPeriod": "`+period+`", "error": {}}`, "null")
	}
	runCases(t, "sinch", sinchServer, []vendorCase{
		{name: "not swapped", body: lookup(mobile, unmoved, "null"), want: clean},
		{name: "not swapped, in a long window", body: lookup(mobile, unmoved, "null"), window: 7 * day, want: "answer period-too-short clean=voip,ported" + line},
		{name: "not swapped in 4 hours", body: lookup(mobile, `{"swapped": false, "swapPeriod": "SP4H"}`, "null"), want: "answer period-too-short clean=voip,ported" + line},
		{name: "not swapped, and no period", body: lookup(mobile, `{"swapped": false}`, "null"), want: clean},
		{name: "4 hours", body: within("SP4H"), window: time.Minute, want: swapped},
		{name: "24 hours", body: within("SP24H"), want: swapped},
		{name: "48 hours", body: within("SP48H"), want: clean},
		{name: "48 hours, which the window cuts", body: within("SP48H"), window: day + time.Minute, want: swapped},
		{name: "over 30 days", body: within("SPMAX"), window: 30 * day, want: clean},
		{name: "over 30 days, in a longer window", body: within("SPMAX"), window: 31 * day, want: swapped},
		{name: "a swap of no age", body: within("Undefined"), want: hidden},
		{name: "a new period", body: within("SP1H"), want: hidden},
		{name: "no swap part", body: lookup(mobile, "null", "null"), want: "answer clean=voip,ported" + line},
		{name: "no parts", body: lookup("null", "null", "null"), want: "no_data"},
		{name: "disabled", body: lookup(mobile, disabled, "null"), want: "answer clean=voip,ported refused=sim_swap" + line},
		{name: "an error beside false", body: lookup(mobile, `{"swapped": false, "error": {"status": 500}}`, "null"), want: hidden},
		{name: "neither data nor error", body: lookup(mobile, `{"swapped": null}`, "null"), want: hidden},
		{name: "a failed line", body: lookup(`{"type": null, "ported": null, "error": {"status": 500}}`, unmoved, "null"), want: "answer clean=sim_swap failed=voip,ported"},
		{name: "voip", body: lookup(`{"type": "VoIP", "mobileCountryCode": null, "ported": true}`, "null", "null"), want: "answer bad=voip,ported line=voip"},
		{name: "disconnected", body: lookup(mobile, unmoved, `{"disconnected": true, "error": null}`), reassigned: true, want: "answer bad=reassigned clean=sim_swap,voip,ported" + line},
		{name: "connected", body: lookup(mobile, unmoved, `{"disconnected": false}`), reassigned: true, want: "answer clean=sim_swap,reassigned,voip,ported" + line},
		{name: "a 400", status: 400, body: `{"status": 400, "title": "Bad Request"}`, want: "unavailable"},
		{name: "a locked account", status: 402, body: `{"status": 402, "title": "Account Locked"}`, want: "account"},
	})
}

func ipqsServer(c *vendorCase) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/json/phone/IPQS_KEY/447400123456", func(w http.ResponseWriter, r *http.Request) { c.answer(w, r, "") })
	return mux
}

func TestIPQualityScore(t *testing.T) {
	found := func(valid, voip, active, status, lineType string) string {
		return fmt.Sprintf(`{"success": true, "message": "Done.", "valid": %s, "VOIP": %s, "active": %s, "active_status": %q, "line_type": %q, "mcc": "234", "mnc": "10"}`,
			valid, voip, active, status, lineType)
	}
	refused := func(message string) string { return `{"success": false, "valid": false, "message": "` + message + `"}` }
	runCases(t, "ipqualityscore", ipqsServer, []vendorCase{
		{name: "active", body: found("true", "false", "true", "Active Line - High Confidence", "Wireless"), want: "answer clean=invalid_number,voip,unreachable carrier=23410 line=mobile"},
		{name: "no line check", body: found("true", "false", "true", "N/A", "Landline"), want: "answer clean=invalid_number,voip carrier=23410 line=landline"},
		{name: "turned off", body: found("true", "false", "true", "Phone Turned Off", "Mobile"), want: "answer bad=unreachable clean=invalid_number,voip carrier=23410 line=mobile"},
		{name: "voip", body: found("true", "true", "null", "N/A", "VOIP"), want: "answer bad=voip clean=invalid_number carrier=23410 line=voip"},
		{name: "invalid", body: found("false", "null", "false", "N/A", "N/A"), want: "answer bad=invalid_number,unreachable carrier=23410"},
		{name: "nothing known", body: found("true", "null", "null", "N/A", "N/A"), want: "no_data carrier=23410"},
		{name: "a wrong key", body: refused("Invalid or unauthorized key."), want: "account"},
		{name: "no credit", body: refused("You have insufficient credits to make this query."), want: "account"},
		{name: "an unknown number", body: refused("Invalid/nonexistent phone number or no country specified."), want: "bad_request"},
		{name: "another refusal", body: refused("Something else."), want: "unavailable"},
		{name: "a 429", status: 429, body: refused("Slow down."), want: "throttled"},
	})
}

func TestIPQualityScoreFollowsTheSpec(t *testing.T) {
	dir := os.Getenv("FUSELINE_SPECS")
	if dir == "" {
		t.Skip("FUSELINE_SPECS does not name a folder of the vendors' specs; see CONTRIBUTING.md")
	}
	spec, err := openapi3.NewLoader().LoadFromFile(filepath.Join(dir, "ipqs/openapi.bundled.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	const path = "/json/phone/{apiKey}/{phoneNumber}"
	operation := spec.Paths.Value(path).Get
	response := operation.Responses.Status(http.StatusOK).Value.Content["application/json"]
	host, root, _ := strings.Cut(strings.TrimPrefix(spec.Servers[0].URL, "https://"), "/")
	if file, _ := os.ReadFile("../../../docs/examples/ipqualityscore.yaml"); !strings.Contains(string(file), "base_url: https://"+host+"\n") {
		t.Errorf("the spec's host is %s", host)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /"+root+path, func(w http.ResponseWriter, r *http.Request) {
		if r.PathValue("apiKey") != "IPQS_KEY" || r.PathValue("phoneNumber") != "18007132618" {
			t.Errorf("asked %s", r.URL)
		}
		for name := range r.URL.Query() {
			if operation.Parameters.GetByInAndName("query", name) == nil {
				t.Errorf("the spec has no parameter %s", name)
			}
		}
		_ = json.NewEncoder(w).Encode(response.Example)
	})
	adapter, p := example(t, "ipqualityscore", mux)
	if r := carriertest.Expect(t, adapter, carrier.Query{Phone: "+18007132618"}, "answer clean=invalid_number,voip line=toll_free"); r.Detail != "" {
		t.Error(r.Detail)
	}
	fields := regexp.MustCompile(`body\.(\w+)`).FindAllStringSubmatch(fmt.Sprint(p.Response), -1)
	for _, field := range fields {
		if response.Schema.Value.Properties[field[1]] == nil {
			t.Errorf("the spec has no field %s", field[1])
		}
	}
	if len(fields) < 9 {
		t.Errorf("only %d fields were checked", len(fields))
	}
}
