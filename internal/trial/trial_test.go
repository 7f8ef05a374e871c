package trial

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

const keyAndSecret = "credentials: {key: sim-key, secret: sim-secret}"

// everyType has a provider of each type, with the simulated vendor that it asks.
var everyType = []struct{ simulated, settings, facts string }{
	{sim.Twilio, "type: twilio_lookup, " + keyAndSecret, "map[invalid_number:clean sim_swap:bad voip:clean]"},
	{sim.Vonage, "type: vonage_identity_insights, packages: [sim_swap], credentials: {application_id: sim-application, private_key: PEM}", "map[invalid_number:clean sim_swap:bad]"},
	{sim.Legacy, "type: vonage_number_insight, " + keyAndSecret, "map[invalid_number:clean ported:clean roaming:clean unreachable:clean voip:clean]"},
	{sim.HLR, "type: hlr_lookups, " + keyAndSecret, "map[invalid_number:clean ported:clean roaming:clean unreachable:clean]"},
	{sim.CAMARA, `type: camara_sim_swap, credentials: {token_url: "SERVER/oauth2/token", client_id: sim-client, secret: sim-secret}`, "map[sim_swap:bad]"},
	{sim.CAMARA, `type: camara_sim_swap, credentials: {token_url: "SERVER/oauth2/token", client_id: sim-client, private_key: PEM, grant: jwt_bearer}`, "map[sim_swap:bad]"},
	{sim.CAMARA, `type: camara_sim_swap, packages: [check, call_forwarding], credentials: {grant: ciba, authorize_url: "SERVER/oauth2/bc-authorize",
     token_url: "SERVER/oauth2/token", client_id: sim-client, private_key: PEM}`, "map[call_forwarding:clean sim_swap:bad]"},
	{sim.Twilio, "type: http, " + keyAndSecret + `, request: {path: "/v2/PhoneNumbers/{e164}?Fields=sim_swap", auth: basic},
     response: {swapped_at: body.sim_swap.last_sim_swap.last_sim_swap_date}`, "map[sim_swap:bad]"},
}

var swapped = carrier.Query{Phone: "+447400" + sim.EndSwapped, SwapWindow: 24 * time.Hour}

func try(t *testing.T, server, settings string) Report {
	t.Helper()
	settings = strings.NewReplacer("SERVER", server, "PEM", strconv.Quote(sim.PrivateKey())).Replace(settings)
	c, err := config.Parse([]byte(`providers: {tried: {base_url: "`+server+`", weight: 1, `+settings+`}}
tenants: {acme: {keys: [{secret: a-key-for-the-trial-tests}]}}`), ".", vendors.Types())
	if err != nil {
		t.Fatal(err)
	}
	report, err := Run(t.Context(), c.Providers["tried"], "GB", swapped)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

var private = regexp.MustCompile(`999 ?001|sim-key|sim-secret|sim-client|sim-application|eyJ|c2lt|(Bearer|Basic) \w{8}|[0-9a-f]{64}`)

func expectNothingPrivate(t *testing.T, r Report) {
	t.Helper()
	if text := fmt.Sprintf("%+v", r); private.MatchString(text) {
		t.Errorf("%q is in %s", private.FindString(text), text)
	}
}

func TestEveryTypeMakesOneCallAndShowsNothingPrivate(t *testing.T) {
	var tried []string
	for _, c := range everyType {
		s, server := carriertest.Simulate(t, sim.Options{})
		r := try(t, server, c.settings)
		tried = append(tried, r.Type)
		if !r.OK || fmt.Sprint(r.Facts) != c.facts || len(r.Exchanges) == 0 || s.Calls(c.simulated, "GB") != 1+strings.Count(c.settings, "call_forwarding") {
			t.Errorf("%d calls gave %+v", s.Calls(c.simulated, "GB"), r)
		}
		if slices.Contains(r.NotUnderstood, unfinished) {
			t.Errorf("%s did not read its own response the same way twice", r.Type)
		}
		expectNothingPrivate(t, r)

		// These errors quote the request, with its credentials.
		for behaviour, want := range map[*sim.Behaviour]string{
			{BadCredentials: true}: "refused the account", {Throttle: true, RetryAfter: 7 * time.Second}: "Try again in 7s", {ErrorStatus: 500}: "The vendor failed",
		} {
			behaviour.Echo = true
			s.Set(c.simulated, sim.All, *behaviour)
			r := try(t, server, c.settings)
			if r.OK || len(r.Meaning) != 1 || !strings.Contains(r.Meaning[0], want) || strings.Contains(fmt.Sprint(r.Facts), "no_data") {
				t.Errorf("%+v gave %+v", *behaviour, r)
			}
			expectNothingPrivate(t, r)
		}
	}
	for _, kind := range vendors.Types() {
		if !slices.Contains(tried, kind.Name) {
			t.Errorf("the type %s was not tried", kind.Name)
		}
	}
}

func TestFieldsThatAreNotUnderstood(t *testing.T) {
	const described = `type: http, request: {path: "/{digits}"}, response: {swapped_at: body.at, facts: {sms_pumping: "body.risk[0] >= 75"}}`
	for _, c := range []struct{ settings, body, want string }{
		{everyType[0].settings, `{"valid": true, "sim_swap": null, "line_type_intelligence": {"type": "mobile", "error_code": null}}`, ""},
		{everyType[0].settings, `{"valid": true, "sim_swap": null, "line_type_intelligence": {"type": "satellite", "new": 1}}`, "line_type_intelligence.type line_type_intelligence.new"},
		{everyType[0].settings, `{"valid": true, "sim_swap": {"last_sim_swap": {"last_sim_swap_date": "2020-01-01T00:00:00Z", "swapped_period": "P1D", "swapped_in_period": false}}}`, ""},
		{everyType[3].settings, `{"connectivity_status": "ABSENT", "is_ported": "maybe", "447400999001": {"a": true}}`, "is_ported <number>.a"},
		{described, `{"at": "2020-01-01", "risk": [3, 99]}`, "risk[1]"},
		{described, `{"at": "04/03/2026", "risk": ["80"]}`, "at risk[0]"},
		{described, `<html>`, ""},
	} {
		r := try(t, carriertest.Stub(t, carriertest.Reply(200, c.body)), c.settings)
		if got := strings.Join(r.NotUnderstood, " "); got != c.want {
			t.Errorf("%s gave %q, want %q", c.body, got, c.want)
		}
	}
}

func TestAHugeResponseIsNeitherExaminedNorShownWhole(t *testing.T) {
	body := `{"connectivity_status": "ABSENT", "text": "` + strings.Repeat("x", maxShownBytes) + `", "list": [` + strings.Repeat("1,", 2*maxFields) + `1]}`
	fields := fieldsOf([]byte(body))
	exchange := newMask(swapped.Phone, nil, nil).exchange(rawExchange{status: 200, body: []byte(body), whole: true})
	if len(fields) != maxFields+1 || !strings.HasPrefix(exchange.Response.Body, "(not shown") {
		t.Errorf("%d fields, and the body %.40s", len(fields), exchange.Response.Body)
	}
}

func TestARefusedPackageIsExplained(t *testing.T) {
	s, server := carriertest.Simulate(t, sim.Options{})
	s.Set(sim.Twilio, sim.All, sim.Behaviour{RefusePackages: []string{"sim_swap"}})
	r := try(t, server, everyType[0].settings)
	if r.OK || r.Result != carrier.Answered || r.Facts["sim_swap"] != "account" || !strings.Contains(r.Detail, "60606") ||
		len(r.Meaning) != 1 || !strings.HasPrefix(r.Meaning[0], "sim_swap: The account may not ask") {
		t.Errorf("got %+v", r)
	}
}

func TestSecretsWrittenIntoARequestAreMasked(t *testing.T) {
	t.Setenv("IN_PATH", "hunter2/path")
	server := carriertest.Stub(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "id=hunter2-cookie")
		w.Header().Set("Location", r.URL.String())
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode([]string{url.QueryEscape(r.URL.Path), r.URL.Query().Get("api_key"), r.Header.Get("X-Own"), string(body)})
	})
	r := try(t, server, `type: http, response: {facts: {voip: body.voip}}, request: {
    path: "/${IN_PATH}/{digits}?api_key=hunter2-query", headers: {X-Own: hunter2-header}, body: {password: hunter2-body}}`)
	if text := fmt.Sprintf("%+v", r); strings.Contains(text, "hunter2") || r.Exchanges[0].URL != server+"/<secret>/<number>?api_key=<secret>" {
		t.Error(text)
	}
	expectNothingPrivate(t, r)
}

func TestSecretsInAURLAreMasked(t *testing.T) {
	server := carriertest.Stub(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", url.QueryEscape(r.URL.String()))
		_ = json.NewEncoder(w).Encode(map[string]any{
			"access_token": "a-fresh-token", "token_type": "Bearer", "expires_in": 3600, "auth_req_id": "a-request", "interval": 0,
			"echo": append(strings.Split(r.URL.Path, "/"), r.URL.RawQuery),
		})
	})
	t.Setenv("SHORT", "zq7")
	t.Setenv("WHOLE", server+"/zq7/")
	t.Setenv("WEIGHT", "2")
	const (
		login     = `type: camara_sim_swap, credentials: {client_id: sim-client, secret: sim-secret, token_url: "SERVER`
		described = `type: http, response: {facts: {voip: body.voip}}, request: {path: `
	)
	for _, c := range []struct{ settings, want string }{
		{everyType[0].settings + `, countries: {GB: {base_url: "SERVER/${SHORT}/api", weight: "${WEIGHT}"}}`, "SERVER/<secret>/api/v2/PhoneNumbers/"},
		{everyType[0].settings + `, countries: {GB: {base_url: "${WHOLE}"}}`, "<secret>v2/PhoneNumbers/"},
		{everyType[0].settings + `, countries: {GB: {base_url: "SERVER/hunter/hunter%2Dtwo"}}`, "SERVER/<secret>/<secret>/v2/PhoneNumbers/"},
		{login + `/${SHORT}/oauth2/token?tenant=hunter-a&hunter-b==#hunter-c"}`, "SERVER/<secret>/oauth2/token?tenant=<secret>&<secret>#<secret>"},
		{login + `/token"}, path: "/sim-swap/v0.4/hunter-a/${SHORT}"`, "SERVER/sim-swap/v0.4/<secret>/<secret>/"},
		{login + `/token", grant: ciba, authorize_url: "SERVER/${SHORT}/hunter-a/bc-authorize"}`, "SERVER/<secret>/<secret>/bc-authorize"},
		{described + `"/api/hunter-a/{digits}?c={country}&k=hunter-b"}`, "SERVER/api/<secret>/<number>?c=GB&k=<secret>"},
	} {
		text := strings.ReplaceAll(fmt.Sprintf("%+v", try(t, server, c.settings)), server, "SERVER")
		if strings.Contains(text, "hunter") || strings.Contains(text, "zq7") || !strings.Contains(text, "URL:"+c.want) {
			t.Errorf("%s gave %s", c.settings, text)
		}
	}
}

func TestASecretInAHostNameIsMasked(t *testing.T) {
	site := &config.Site{BaseURL: "https://hunter2.gateway.operator.example:8443"}
	got := newMask(swapped.Phone, secretsOf(&config.Provider{}, site), nil).text(site.BaseURL)
	if got != "https://<secret>.gateway.operator.example:8443" {
		t.Errorf("got %s", got)
	}
}

func TestAVendorThatHangsEndsAtItsTimeout(t *testing.T) {
	for _, sent := range []string{"", `{"echo": "sim-sec`} {
		r := try(t, carriertest.Stub(t, func(w http.ResponseWriter, r *http.Request) {
			if sent != "" {
				_, _ = io.WriteString(w, sent)
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		}), everyType[0].settings+", timeout: 100ms")
		if r.Result != carrier.TimedOut || r.LatencyMS < 100 || strings.Contains(fmt.Sprint(r), "sim-sec") {
			t.Errorf("got %+v", r)
		}
	}
}

// FuzzFields shows that each field's place in the text is right.
func FuzzFields(f *testing.F) {
	f.Add([]byte(`{"a" : [1, {"b":null}, "\""], "": -1e3, "c": {}}`))
	f.Add([]byte(strings.Repeat("[", 40) + "1" + strings.Repeat("]", 40)))
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, field := range fieldsOf(text) {
			value := json.NewDecoder(strings.NewReader(string(text[field.start:field.end])))
			value.UseNumber()
			got, err := value.Token()
			altered := field.replace(text, nonsense(field.value)[0])
			if err = cmp.Or(err, json.Unmarshal(altered, new(json.RawMessage))); err != nil || got != field.value {
				t.Errorf("%s is %v, but %v is in its place: %v", field.path, field.value, got, err)
			}
		}
	})
}
