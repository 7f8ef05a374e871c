package generic

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

func described(simulated, settings string) carriertest.Vendor[*Adapter] {
	return carriertest.Vendor[*Adapter]{
		New: New, Types: []config.ProviderType{Type}, Sim: simulated, Settings: "type: http, " + strings.Join(strings.Fields(settings), " "),
	}
}

// The shared suite needs a vendor that the simulator knows, so these describe two of them.
var (
	likeTwilio = described(sim.Twilio, `credentials: {key: sim-key, secret: SECRET},
		request: {path: "/v2/PhoneNumbers/{e164}?Fields=sim_swap,call_forwarding", auth: basic},
		response: {
			swapped_at: "body.sim_swap.error_code != null ? null : body.sim_swap.last_sim_swap.last_sim_swap_date",
			swap_period: 24h,
			facts: {
				sim_swap: "body.sim_swap.error_code == null ? body.sim_swap.last_sim_swap.swapped_in_period :
					body.sim_swap.error_code == 60606 ? fail('account') : {60600: null}[body.sim_swap.error_code]",
				call_forwarding: "body.call_forwarding.error_code == null ? body.call_forwarding.call_forwarding_enabled :
					body.call_forwarding.error_code == 60606 ? fail('account') : {60600: null}[body.call_forwarding.error_code]"}}`)
	likeCAMARA = described(sim.CAMARA, `credentials: {token_url: "URL/oauth2/token", client_id: sim-client, secret: SECRET,
			scope: "dpv:FraudPreventionAndDetection sim-swap"},
		request: {path: /sim-swap/v2/retrieve-date, auth: oauth2, body: {phoneNumber: "{e164}"}},
		response: {
			class: "status == 200 ? null : {'IDENTIFIER_NOT_FOUND': 'no_data', 'QUOTA_EXCEEDED': 'account'}[body.code]",
			swapped_at: body.latestSimChange}`)
)

func TestSuite(t *testing.T) {
	t.Run("basic", likeTwilio.Run)
	t.Run("oauth2", likeCAMARA.Run)
}

func BenchmarkLookup(b *testing.B) { likeTwilio.Benchmark(b) }

// plain is a config written with no care for odd responses.
var plain = described("", `request: {path: "/{digits}"}, response: {
	class: "body.code == 7 ? 'no_data' : null", swapped_at: body.swap.date, facts: {voip: "body.line == 'voip'"},
	carrier: body.mccmnc, line_type: body.line}`)

func dated(date string) string {
	return `{"code": 0, "line": "mobile", "mccmnc": "23410", "swap": {"date": ` + date + `}}`
}

func lined(line string) string {
	return `{"code": 0, "line": ` + line + `, "mccmnc": 23410, "swap": {"date": "WEEK_AGO"}}`
}

const (
	allFailed  = "unavailable failed=sim_swap,voip"
	swapFailed = "answer clean=voip failed=sim_swap carrier=23410 line=mobile"
	lineFailed = "answer clean=sim_swap failed=voip carrier=23410"
)

var rows = []carriertest.Row{
	{Name: "clean", Body: dated(`"WEEK_AGO"`), Want: "answer clean=sim_swap,voip carrier=23410 line=mobile"},
	{Name: "swapped", Body: dated(`"HOUR_AGO"`), Want: "answer bad=sim_swap clean=voip carrier=23410 line=mobile"},
	{Name: "Unix seconds", Body: dated(`1600000000`), Want: "answer clean=sim_swap,voip carrier=23410 line=mobile"},
	{Name: "a future date", Body: dated(`"2999-01-01"`), Want: "answer bad=sim_swap clean=voip carrier=23410 line=mobile"},
	{Name: "a null date", Body: dated(`null`), Want: "answer clean=voip carrier=23410 line=mobile"},
	{Name: "an empty date", Body: dated(`""`), Want: swapFailed},
	{Name: "an ambiguous date", Body: dated(`"04/03/2026"`), Want: swapFailed},
	{Name: "a date of zero", Body: dated(`0`), Want: swapFailed},
	{Name: "the start of Unix time", Body: dated(`"1970-01-01T00:00:00Z"`), Want: swapFailed},
	{Name: "the year 1", Body: dated(`"0001-01-01T00:00:00Z"`), Want: swapFailed},
	{Name: "false for a date", Body: dated(`false`), Want: swapFailed},
	{Name: "an object for a date", Body: dated(`{}`), Want: swapFailed},
	{Name: "a renamed date", Body: `{"code": 0, "line": "mobile", "mccmnc": "23410", "swap": {"at": "HOUR_AGO"}}`, Want: swapFailed},
	{Name: "a null around the date", Body: `{"code": 0, "line": "mobile", "mccmnc": "23410", "swap": null}`, Want: swapFailed},

	{Name: "voip", Body: lined(`"voip"`), Want: "answer bad=voip clean=sim_swap carrier=23410 line=voip"},
	{Name: "a line type in words", Body: lined(`"Toll Free"`), Want: "answer clean=sim_swap,voip carrier=23410 line=toll_free"},
	{Name: "a number for a line", Body: lined(`5`), Want: lineFailed},
	{Name: "an object for a line", Body: lined(`{"type": "voip"}`), Want: lineFailed},
	{Name: "a list for a line", Body: lined(`["voip"]`), Want: lineFailed},
	{Name: "a null line", Body: lined(`null`), Want: lineFailed},
	{Name: "no carrier", Body: `{"code": 0, "line": "mobile", "mccmnc": "447400123456", "swap": {"date": null}}`, Want: "answer clean=voip line=mobile"},

	{Name: "no data", Body: `{"code": 7}`, Want: "no_data"},
	{Name: "no data in a 404", Status: 404, Body: `{"code": 7}`, Want: "no_data"},
	{Name: "an unknown 404", Status: 404, Body: `{"code": 8}`, Want: "unavailable"},
	{Name: "an unknown 400", Status: 400, Body: dated(`null`), Want: "unavailable"},
	{Name: "a 202", Status: 202, Body: dated(`"WEEK_AGO"`), Want: "unavailable"},
	{Name: "a 401 page", Status: 401, Body: `<html>`, Want: "account"},
	{Name: "a 429 with no code", Status: 429, Body: `{}`, Want: "throttled"},
	{Name: "a class that fails", Body: `{"code": "7", "line": "mobile", "swap": {"date": "WEEK_AGO"}}`, Want: allFailed},
	{Name: "a class that fails, and a null", Body: `{"line": "mobile", "swap": {"date": null}}`, Want: allFailed},
	{Name: "a class that fails, and a swap", Body: `{"line": "mobile", "swap": {"date": "HOUR_AGO"}}`, Want: "answer bad=sim_swap failed=voip"},
	{Name: "an empty object", Body: `{}`, Want: allFailed},
	{Name: "a page", Body: `<html>OK</html>`, Want: "unavailable"},
	{Name: "text after the JSON", Body: dated(`"WEEK_AGO"`) + "<html>", Want: "unavailable"},
	{Name: "a field given twice", Body: dated(`"HOUR_AGO", "date": null`), Want: "unavailable"},
}

func TestResponses(t *testing.T) { plain.Rows(t, rows) }

func FuzzResponse(f *testing.F) { plain.Fuzz(f, rows, (*Adapter).read) }

func TestASwapFlagCoversOnlyItsPeriod(t *testing.T) {
	const week = 7 * 24 * time.Hour
	flagged := func(path, more string) carriertest.Vendor[*Adapter] {
		return described("", `request: {path: "`+path+`"}, response: {facts: {sim_swap: body.swapped}`+more+`}`)
	}
	flagged("/{digits}", ", swap_period: body.period").Rows(t, []carriertest.Row{
		{Name: "clean", Body: `{"swapped": false, "period": "1d"}`, Want: "answer clean=sim_swap"},
		{Name: "too short", Body: `{"swapped": false, "period": "1d"}`, Window: week, Want: "no_data period-too-short"},
		{Name: "no period", Body: `{"swapped": false}`, Want: "unavailable failed=sim_swap"},
		{Name: "a null period", Body: `{"swapped": false, "period": null}`, Want: "unavailable failed=sim_swap"},
		{Name: "a period with no unit", Body: `{"swapped": false, "period": 24}`, Want: "unavailable failed=sim_swap"},
		{Name: "a swap needs no period", Body: `{"swapped": true}`, Want: "answer bad=sim_swap"},
		{Name: "nor does a null", Body: `{"swapped": null}`, Want: "no_data"},
		{Name: "text for a flag", Body: `{"swapped": "no", "period": "1d"}`, Want: "unavailable failed=sim_swap"},
		{Name: "a number for a flag", Body: `{"swapped": 0, "period": "1d"}`, Want: "unavailable failed=sim_swap"},
	})
	flagged("/{digits}?hours={window_hours}", "").Rows(t, []carriertest.Row{
		{Name: "the window that was asked about", Body: `{"swapped": false}`, Window: week, Want: "answer clean=sim_swap"},
	})
	flagged("/{digits}", ", swap_period: 7d, swapped_at: body.at").Rows(t, []carriertest.Row{
		{Name: "a date beside it", Body: `{"swapped": false, "at": "HOUR_AGO"}`, Want: "answer bad=sim_swap"},
		{Name: "an unreadable date", Body: `{"swapped": false, "at": "today"}`, Want: "unavailable failed=sim_swap"},
		{Name: "a swap with an unreadable date", Body: `{"swapped": true, "at": "today"}`, Want: "answer bad=sim_swap"},
		{Name: "an old date and no flag", Body: `{"at": "WEEK_AGO"}`, Want: "unavailable failed=sim_swap"},
	})
}

func TestAClassByStatusAloneDoesNotBelieveAProxy(t *testing.T) {
	described("", `request: {path: "/{digits}"}, response: {facts: {voip: body.voip},
		class: "{200: 'no_data', 201: 'answer', 400: 'bad_request', 404: 'no_data', 500: 'answer', 503: 'throttled'}[status]"}`).Rows(t, []carriertest.Row{
		{Name: "an empty 404", Status: 404, Want: "no_data"},
		{Name: "a 404 page", Status: 404, Body: "<html>", Want: "unavailable"},
		{Name: "a 400 page", Status: 400, Body: "Bad Request", Want: "unavailable"},
		{Name: "a 200 page", Body: "<html>", Want: "unavailable"},
		{Name: "a 503 page", Status: 503, Body: "<html>", Want: "throttled"},
		{Name: "a 201", Status: 201, Body: `{"voip": false}`, Want: "answer clean=voip"},
		{Name: "an error is never an answer", Status: 500, Body: `{"voip": false}`, Want: "unavailable"},
	})
}

func TestTheDetailNamesEachExpressionThatFailed(t *testing.T) {
	body := `{"code": 0, "line": 447400123456, "mccmnc": null, "swap": {}}`
	r := carriertest.Lookup(t, plain.At(t, carriertest.Stub(t, carriertest.Reply(200, body))), carriertest.Query)
	if want := "response.swapped_at: the field date is missing; response.facts.voip: a value is null or of another type than expected"; r.Detail != want {
		t.Errorf("got %s", r.Detail)
	}
}

func TestACostlyExpressionFails(t *testing.T) {
	v := described("", `request: {path: "/{digits}"}, response: {facts: {voip: "body.exists(a, body.exists(b, a + b < 0))"}}`)
	adapter := v.At(t, carriertest.Stub(t, carriertest.Reply(200, "["+strings.Repeat("1,", 5000)+"1]")))
	if r := carriertest.Expect(t, adapter, carriertest.Query, "unavailable failed=voip"); !strings.Contains(r.Detail, "cost limit") {
		t.Errorf("got %s", r.Detail)
	}
}

func TestPlaceholdersAreEscapedForWhereTheyStand(t *testing.T) {
	const secret = `a/b?c#d&e=f+g %41"\<é>{e164}`
	t.Setenv("AWKWARD", secret)
	v := described("", `credentials: {key: k, secret: "${AWKWARD}"}, response: {facts: {voip: body.voip}}, request: {
		auth: bearer, path: "/v1/{secret}/{e164}?s={secret}&n={e164}&c={country}", headers: {x-secret: "s {secret}", Accept: text/json},
		body: {s: "{secret}", to: ["tel:{e164}", "{digits}"], hours: "{window_hours}", text: "\"{window_hours}", n: 1.5, "on": true, none: null, o: {}}}`)
	var got *http.Request
	var body any
	adapter := v.At(t, carriertest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got = r
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		_, _ = io.WriteString(w, `{"voip": false}`)
	})))
	carriertest.Expect(t, adapter, carrier.Query{Phone: carriertest.Phone, SwapWindow: 90 * time.Minute}, "answer clean=voip")

	query := got.URL.Query()
	have := []any{
		got.Method, got.URL.Path, strings.Count(got.URL.EscapedPath(), "/"), len(query), query.Get("s"), query.Get("n"), query.Get("c"),
		got.Header.Get("X-Secret"), got.Header["Accept"], got.Header.Get("Authorization"), got.Header.Get("Content-Type"), body,
	}
	want := []any{
		"POST", "/v1/" + secret + "/+447400123456", 3, 3, secret, "+447400123456", "GB",
		"s " + secret, []string{"text/json"}, "Bearer k", "application/json", map[string]any{
			"s": secret, "to": []any{"tel:+447400123456", "447400123456"}, "hours": 2.0, "text": `"2`, "n": 1.5, "on": true, "none": nil, "o": map[string]any{},
		},
	}
	if !reflect.DeepEqual(have, want) {
		t.Errorf("got  %q\nwant %q", have, want)
	}
}

func TestATokenIsKeptUntilItIsRefused(t *testing.T) {
	var tokens, lookups atomic.Int32
	adapter := likeCAMARA.At(t, carriertest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == sim.TokenPath:
			tokens.Add(1)
			carriertest.Reply(200, `{"access_token": "t", "expires_in": 600}`)(w, r)
		case lookups.Add(1) == 3:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			carriertest.Reply(200, `{"latestSimChange": "2020-01-01T00:00:00Z"}`)(w, r)
		}
	})))
	for range 4 {
		carriertest.Expect(t, adapter, carriertest.Query, "answer clean=sim_swap")
	}
	if tokens.Load() != 2 || lookups.Load() != 5 {
		t.Errorf("%d tokens and %d lookups", tokens.Load(), lookups.Load())
	}
}

func FuzzParseBody(f *testing.F) {
	for _, row := range rows {
		f.Add([]byte(row.Body))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		body, ok := parseBody(text)
		if !ok {
			return
		}
		var got, want any
		again, _ := json.Marshal(body)
		if json.Unmarshal(again, &got) != nil || json.Unmarshal(text, &want) != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("read as %v, but encoding/json has %v", got, want)
		}
	})
}
