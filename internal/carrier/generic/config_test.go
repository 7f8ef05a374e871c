package generic

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/carrier/hlr"
	"github.com/fuseline/fuseline/internal/config"
)

// parse puts the provider's settings from line 7 on.
func parse(settings ...string) (*config.Config, error) {
	return config.Parse([]byte(`tenants: {acme: {keys: [{secret: a-key-for-the-config-tests}]}}
features: {default: {veto: {sim_swap: none}}}
providers:
  v:
    base_url: https://vendor.example
    weight: 1
    `+strings.Join(settings, "\n    ")), ".", []config.ProviderType{Type, hlr.Type})
}

const (
	goodRequest  = `path: "/{digits}"`
	goodResponse = `facts: {voip: body.voip}`
)

var faults = []struct{ request, response, credentials, want string }{
	{response: `facts: {voip: "body.line =="}`, want: "line 9: providers.v.response.facts.voip: at column 13 of the expression: Syntax error"},
	{response: `facts: {voip: "bdy.voip"}`, want: "response.facts.voip: at column 1 of the expression: undeclared reference to 'bdy'"},
	{response: `facts: {voip: status}`, want: "response.facts.voip: at column 1 of the expression: must give true, false or null"},
	{response: `facts: {voip: "body.a ? fail('no_data') : true"}`, want: "response.facts.voip: at column 15 of the expression: fail takes"},
	{response: `facts: {voip: "fail(body.a)"}`, want: "fail takes"},
	{response: `facts: {voip: ""}`, want: "response.facts.voip: is empty"},
	{response: `facts: {vip: body.a, voip: body.a}`, want: "response.facts.vip: a fact is one of"},
	{response: `swapped_at: "body.a == 1"`, want: "response.swapped_at: at column 8 of the expression: must give a time or null"},
	{response: goodResponse + `, class: "body.a ? 'nodata' : null"`, want: "response.class: at column 10 of the expression: must give null, 'answer'"},
	{response: goodResponse + `, line_type: "{1: 'cell'}[body.a]"`, want: "response.line_type: at column 5 of the expression: must give null or one of mobile"},
	{response: goodResponse + `, carrier: "'O2'"`, want: "response.carrier: at column 1"},
	{response: goodResponse + `, swap_period: 24h`, want: "response.swap_period: is used only with facts.sim_swap"},
	{response: `facts: {sim_swap: body.a}`, want: "response.swap_period: is required with facts.sim_swap"},
	{response: `facts: {sim_swap: body.a}, swap_period: 24`, want: "response.swap_period: at column 1 of the expression: must give a duration"},
	{response: `facts: {sim_swap: body.a}, swap_period: 0s`, want: "must give a duration of more than 0"},
	{response: `carrier: body.a`, want: "providers.v.response: needs swapped_at, or at least one of facts"},

	{request: `path: /lookup`, want: "line 8: providers.v.request: never sends the number"},
	{request: `body: {n: "{e164}"}`, want: "request.path: is required"},
	{request: `path: ".evil.example/{digits}"`, want: "request.path: must start with /"},
	{request: `path: "/a b/{digits}"`, want: "request.path: must be a URL's path and query"},
	{request: `path: "/{digits}/{hunter2}"`, want: "request.path: has an unknown placeholder; those here are {e164}"},
	{request: `path: "/{digits}?since={last_verified}"`, want: "request.path: {last_verified} is known only under with_last_verified"},
	{request: goodRequest + `, with_last_verified: {path: "/{digits}/{last_verified}"}`, want: "request.with_last_verified: is used only with response.facts.reassigned"},
	{request: goodRequest + `, method: PUT`, want: "request.method: \"PUT\" is not valid: must be one of GET, POST"},
	{request: goodRequest + `, method: GET, body: {}`, want: "request.method: a GET has no body"},
	{request: goodRequest + `, body: hunter2`, want: "request.body: must be a mapping or a list"},
	{request: goodRequest + `, body: {n: {e164}}`, want: "request.body.n: has no value; put quotes around a placeholder"},
	{request: goodRequest + `, body: {n: "{number}"}`, want: "request.body: has an unknown placeholder"},
	{request: goodRequest + `, body: {"{e164}": 1}`, want: "request.body: a key must be plain text"},
	{request: goodRequest + `, body: {n: 0x1F}`, want: "request.body.n: is not a number as JSON writes one"},
	{request: goodRequest + `, body: &b [*b]`, want: "is nested more than 32 deep"},
	{request: goodRequest + `, headers: {"a b": c}`, want: "is not a header's name"},
	{request: goodRequest + `, headers: {X-Key: "hunter2\nHost: a"}`, want: "request.headers.X-Key: must be printable text on one line"},
	{request: goodRequest + `, headers: {X-Key: a, x-key: b}`, want: "request.headers.x-key: is given twice"},
	{request: goodRequest + `, headers: {host: a}`, want: "request.headers.host: cannot be set"},
	{request: goodRequest + `, auth: bearer, headers: {Authorization: hunter2}`, credentials: "key: k", want: "is also set by auth"},
	{request: goodRequest + `, auth: digest`, want: "must be one of basic, bearer, oauth2, none"},

	{request: goodRequest + `, auth: basic`, credentials: "key: k", want: "credentials.secret: is required"},
	{request: goodRequest + `, auth: basic`, credentials: `key: "hunter2:", secret: s`, want: "credentials.key: cannot hold a colon"},
	{request: goodRequest + `, headers: {X-Key: "{key}"}`, want: "credentials.key: is required"},
	{request: goodRequest + `, auth: bearer`, credentials: `key: "hunter2\r\n"`, want: "credentials.key: must be printable"},
	{request: goodRequest + `, auth: oauth2`, credentials: "client_id: c, secret: s", want: "credentials.token_url: is required"},
	{credentials: `token_url: "https://vendor.example"`, want: "credentials.token_url: is used only with request.auth: oauth2"},
}

func parseParts(request, response, credentials string) (*config.Config, error) {
	if request == "" {
		request = goodRequest
	}
	if response == "" {
		response = goodResponse
	}
	return parse("type: http", "request: {"+request+"}", "response: {"+response+"}", "credentials: {"+credentials+"}")
}

func TestEachFaultIsReportedOnceWithItsPlace(t *testing.T) {
	for _, c := range faults {
		_, err := parseParts(c.request, c.response, c.credentials)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v\ngave %v", c, err)
		}
	}
	for want, settings := range map[string][]string{
		"providers.v.request: is required":                 {"type: http", "response: {" + goodResponse + "}"},
		"request: is not used by the type hlr_lookups":     {"type: hlr_lookups", "credentials: {key: k, secret: s}", "request: {path: /}"},
		"providers.v.countries.DE.credentials.key: is req": {"type: http", "credentials: {key: k}", `request: {path: "/{key}/{e164}"}`, "response: {" + goodResponse + "}", "countries: {DE: {credentials: {}}}"},
	} {
		if _, err := parse(settings...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestWarnings(t *testing.T) {
	c, err := parseParts("", `facts: {voip: "status != 200"}, class: "status == 404 ? 'no_data' : null"`, "key: k")
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"response.facts.voip: does not read body", "response.class: does not read body", "credentials.key: is never sent"} {
		if !strings.Contains(strings.Join(c.Warnings, "\n"), want) {
			t.Errorf("%q lacks %s", c.Warnings, want)
		}
	}
}

func TestAReloadSeesEveryChangeAndQuotesNoRequest(t *testing.T) {
	version := func(n string) *config.Config {
		c, err := parseParts(`path: "/hunter`+n+`/{digits}", headers: {X-Key: hunter`+n+`}, body: [hunter`+n+`]`, "facts: {voip: body.v"+n+"}", "")
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	want := `providers.v.request.body: changed
providers.v.request.headers.X-Key: changed
providers.v.request.path: changed
providers.v.response.facts.voip: body.v1 -> body.v2`
	if got := strings.Join(config.Changes(version("1"), version("2")), "\n"); got != want {
		t.Errorf("got\n%s", got)
	}
}

// FuzzRequest shows that whatever loads makes a valid request to the host of base_url.
func FuzzRequest(f *testing.F) {
	for _, c := range faults {
		f.Add(c.request, "secret")
	}
	f.Add(`path: "/{key}?n={e164}", headers: {A: "{key}"}, body: {a: ["{key}", "{window_hours}", "\\{window_hours}", 1e3, ~]}`, `"@/\`)
	f.Fuzz(func(t *testing.T, request, key string) {
		quoted, _ := json.Marshal(key)
		c, err := parseParts(request, "", "key: "+string(quoted))
		if err != nil {
			return
		}
		p := c.Providers["v"]
		r := newRequest(&p.Request, &p.Site).fill(carriertest.Query)
		if u, err := url.Parse(r.URL); err != nil || u.Host != "vendor.example" || u.Fragment != "" {
			t.Errorf("the URL is %s: %v", r.URL, err)
		}
		if len(r.Body) > 0 && !json.Valid(r.Body) || (r.Body != nil) != (p.Request.Method == http.MethodPost) {
			t.Errorf("a %s has the body %q", p.Request.Method, r.Body)
		}
	})
}
