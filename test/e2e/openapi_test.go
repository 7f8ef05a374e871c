package e2e_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/test/testbed"
)

func init() {
	for _, contentType := range []string{"application/jsonl", "application/gzip"} {
		openapi3filter.RegisterBodyDecoder(contentType, openapi3filter.FileBodyDecoder)
	}
}

// documented sends requests, and holds every answer to the document that the node serves.
type documented struct {
	*testbed.Node
	mux       *http.ServeMux
	routes    map[string]*routers.Route
	succeeded map[string]bool
}

func newDocumented(t *testing.T, n *testbed.Node) *documented {
	t.Helper()
	doc, err := openapi3.NewLoader().LoadFromData(n.Send(http.MethodGet, n.URL+"/v1/openapi.json", "", nil).Body)
	if err != nil {
		t.Fatal(err)
	}
	for _, schema := range doc.Components.Schemas {
		forbidUndocumentedFields(schema.Value)
	}
	d := &documented{Node: n, mux: http.NewServeMux(), routes: map[string]*routers.Route{}, succeeded: map[string]bool{}}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			d.mux.Handle(method+" "+path, http.NotFoundHandler()) // only to match patterns
			d.routes[method+" "+path] = &routers.Route{Spec: doc, Path: path, PathItem: item, Method: method, Operation: operation}
		}
	}
	return d
}

// The served document allows more fields, for the sake of later releases.
func forbidUndocumentedFields(schema *openapi3.Schema) {
	if len(schema.Properties) > 0 {
		schema.AdditionalProperties.Has = new(false)
	}
	for _, property := range schema.Properties {
		forbidUndocumentedFields(property.Value)
	}
	if schema.Items != nil {
		forbidUndocumentedFields(schema.Items.Value)
	}
}

// try sends a request, such as "GET /healthz". One that succeeds must fit the document too.
func (d *documented) try(secret, request, body string, headers ...string) testbed.Response {
	d.T.Helper()
	method, path, _ := strings.Cut(request, " ")
	req := httptest.NewRequest(method, path, strings.NewReader(body))
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	d.mux.ServeHTTP(httptest.NewRecorder(), req)
	route, base := d.routes[req.Pattern], d.URL
	if route == nil {
		d.T.Fatalf("%s is not in the document", request)
	}
	if len(route.PathItem.Servers) > 0 {
		base = d.AdminURL
	}
	resp := d.Send(method, base+path, secret, body, headers...)

	options := &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc}
	input := &openapi3filter.RequestValidationInput{Request: req, Route: route, PathParams: map[string]string{"id": req.PathValue("id"), "path": req.PathValue("path")}, Options: options}
	err := openapi3filter.ValidateResponse(d.T.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: resp.Status, Header: resp.Header, Body: io.NopCloser(bytes.NewReader(resp.Body)), Options: options,
	})
	if err == nil && resp.Status/100 == 2 {
		d.succeeded[req.Pattern] = true
		err = openapi3filter.ValidateRequest(d.T.Context(), input)
	}
	if err != nil {
		d.T.Errorf("%s gave %.300s\nwhich breaks the document: %.400v", request, resp, err)
	}
	return resp
}

func (d *documented) expect(status int, secret, request, body string, headers ...string) {
	d.T.Helper()
	if resp := d.try(secret, request, body, headers...); resp.Status != status {
		d.T.Errorf("%s gave %.300s, want %d", request, resp, status)
	}
}

func (d *documented) await(secret, request, text string) {
	d.T.Helper()
	d.Eventually(request+" to show "+text, func() bool { return d.T.Failed() || bytes.Contains(d.try(secret, request, "").Body, []byte(text)) })
}

func TestResponsesFitTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	var hookStatus atomic.Int32
	hookStatus.Store(http.StatusInternalServerError)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(hookStatus.Load())) }))
	t.Cleanup(hook.Close)
	n := testbed.New(t, telnyx.VoiceYAML("$SIM"), `
features: {default: {audit: all}, payout: {posture: closed}}
caep: {issuer: "https://acme.example/fuseline"}
tenants:
  acme:
    keys: [{secret: `+testbed.Key+`, classes: [p1, p0, p2], history: true}]
    webhooks:
      - {name: dying, url: `+hook.URL+`, secret: whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3, retry: [1ms], decisions: [deny]}
      - {name: waiting, url: `+hook.URL+`, secret: whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3, retry: [1h], decisions: [deny]}
  globex: {rate: 0.001, burst: 1}`).Serve()
	d := newDocumented(t, n)

	d.verifications()
	d.history()
	d.callsAndRevocations()
	d.outage()
	d.await(testbed.ViewerToken, "GET /admin/v1/webhooks/dead-letters?endpoint=acme/dying", "attempts_exhausted")
	d.await(testbed.ViewerToken, "GET /admin/v1/webhooks/deliveries?limit=10&from=1h", `"status":500`)
	hookStatus.Store(http.StatusOK)
	d.operatorActions()
	d.expect(200, "", "GET /.well-known/ssf-configuration/fuseline", "")
	d.expect(404, "", "GET /.well-known/ssf-configuration/other", "")
	d.everyRoute()
}

func (d *documented) verifications() {
	const verify, key = "POST /v1/verifications", testbed.Key
	d.expect(200, key, verify, `{"phone": "07400 123456", "country": "GB", "id": "a/1", "feature": "payout", "class": "p2", "deadline_ms": 20000,
		"metadata": {"n": [1]}, "client_ip": "192.0.2.1", "last_verified_at": "2025-01-02"}`)
	d.expect(200, key, verify, `{"phone": "+447400`+sim.EndSwapped+`"}`)
	d.expect(200, key, verify, `{"phone": "+447400`+sim.EndNoData+`"}`)
	d.expect(200, key, "GET /v1/verifications/a%2F1", "")
	d.expect(202, key, "POST /v1/verifications/a%2F1/feedback", `{"outcome": "genuine"}`)

	d.expect(400, key, verify, `{"phone": "+44"}`)
	d.expect(400, key, verify, `{"phone": "+447400123456", "feature": "none"}`)
	d.expect(403, testbed.OtherKey, verify, `{"phone": "+447400123456", "class": "p0"}`)
	d.expect(404, key, "GET /v1/verifications/none", "")
	d.expect(409, key, verify, `{"phone": "+447400123457", "id": "a/1"}`)
	d.expect(200, testbed.OtherKey, verify, `{"phone": "+447400123456"}`)
	d.expect(429, testbed.OtherKey, verify, `{"phone": "+447400123456"}`)

	d.Sim.Set("*", "DE", sim.Behaviour{Hang: true})
	d.expect(202, key, verify, `{"phone": "+4915123456789", "id": "slow"}`, "Prefer", "respond-async")
	d.expect(202, key, "GET /v1/verifications/slow", "")
	d.expect(504, key, verify, `{"phone": "+4915123456789", "id": "slow", "deadline_ms": 1}`)
	d.Sim.Set("*", "DE", sim.Behaviour{})
}

func (d *documented) history() {
	const key, token = testbed.Key, testbed.OperatorToken
	d.expect(200, key, "POST /v1/verifications", `{"phone": "+447400123400", "account": "user-42", "id": "hers"}`)
	d.expect(200, key, "POST /v1/history/search", `{"phone": "07400 123400", "country": "GB", "account": "user-42", "decision": "allow", "from": "1h"}`)
	d.expect(200, key, "POST /v1/history/search", `{"limit": 1}`)
	d.expect(200, key, "POST /v1/history/feed", `{"limit": 10, "wait_ms": 1}`)
	d.expect(400, key, "POST /v1/history/feed", `{"after": "nonsense"}`)
	d.expect(403, testbed.OtherKey, "POST /v1/history/feed", `{}`)
	d.expect(200, token, "POST /admin/v1/history/search", `{"tenant": "acme", "account": "user-42", "limit": 5}`)
	d.expect(200, token, "POST /admin/v1/history/search", `{"id": "hers"}`)
	d.expect(200, token, "POST /admin/v1/history/notes", `{"tenant": "acme", "id": "hers", "text": "She rang."}`)
	d.expect(200, token, "POST /admin/v1/history/case", `{"tenant": "acme", "id": "hers"}`)
	d.expect(404, token, "POST /admin/v1/history/case", `{"tenant": "acme", "id": "nobody's"}`)
	d.expect(200, token, "POST /admin/v1/backtest", `{"from": "1h"}`)
	d.expect(200, token, "POST /admin/v1/history/backup", `{"reason": "test"}`)
	d.expect(200, key, "POST /v1/history/erase", `{"account": "user-42"}`)
	d.expect(200, token, "POST /admin/v1/history/erase", `{"phone": "+447400123400", "reason": "test"}`)
}

func (d *documented) callsAndRevocations() {
	const key = testbed.Key
	d.expect(202, key, "POST /v1/revocations", `{"id": "r", "subject": {"format": "email", "email": "user@example.com"}, "reason": "reset"}`)
	d.expect(409, key, "POST /v1/revocations", `{"id": "r", "phone": "+447400123456"}`)
	d.expect(403, testbed.OtherKey, "POST /v1/revocations", `{"phone": "+447400123456"}`)

	d.expect(202, key, "POST /v1/calls", `{"id": "c", "phone": "+12125550123", "message": "Was it you?", "choices": {"1": "yes"}, "receipt": true}`)
	d.expect(409, key, "POST /v1/calls", `{"id": "c", "phone": "+12125550123", "message": "Other"}`)
	d.expect(403, key, "POST /v1/calls", `{"phone": "+447400123456", "message": "Was it you?"}`)
	d.expect(404, key, "GET /v1/calls/none", "")
	d.await(key, "GET /v1/calls/c", `"state":"completed"`)

	const event = `{"data": {"id": "e", "event_type": "call.initiated", "payload": {}}}`
	var signature []string
	for name, values := range telnyx.Sign([]byte(event), time.Now()) {
		signature = append(signature, name, values[0])
	}
	d.expect(200, "", "POST /v1/carrier-events/telnyx", event, signature...)
	d.expect(401, "", "POST /v1/carrier-events/telnyx", event)
}

// outage fills the lists of breakers, holds and incidents.
func (d *documented) outage() {
	const token, twilio = testbed.OperatorToken, `{"provider": "twilio", "country": "FR", "reason": "test"}`
	d.expect(200, token, "POST /admin/v1/breakers/drill", `{"provider": "vonage", "country": "FR", "reason": "test"}`)
	d.expect(200, token, "POST /admin/v1/breakers/open", twilio)
	d.expect(200, testbed.Key, "POST /v1/verifications", `{"phone": "+33612345678", "id": "held", "feature": "payout"}`)
	d.await(token, "GET /admin/v1/holds?tenant=acme", `"held"`)
	d.expect(400, token, "GET /admin/v1/holds?decision=deny", "")
	d.expect(200, token, "POST /admin/v1/holds/recheck", `{"tenant": "acme", "id": "held"}`)
	d.expect(200, token, "GET /admin/v1/holds/case?tenant=acme&id=held", "")
	d.Eventually("the hold to be settled", func() bool {
		return d.try(token, "POST /admin/v1/holds/settle", `{"tenant": "acme", "id": "held", "decision": "step_up", "reason": "test"}`).Status != 503
	})
	d.expect(200, testbed.Key, "GET /v1/verifications/held", "")
	d.expect(404, token, "POST /admin/v1/holds/settle", `{"tenant": "acme", "id": "none", "decision": "deny", "reason": "test"}`)
	d.expect(200, token, "POST /admin/v1/breakers/release", twilio)
	d.expect(200, token, "POST /admin/v1/breakers/reset", twilio)
	d.await(token, "GET /admin/v1/audit/timeline?from=1h&country=FR", "closed_at")
}

func (d *documented) operatorActions() {
	const token = testbed.OperatorToken
	d.expect(200, token, "POST /admin/v1/shrink", `{"reason": "test"}`)
	d.expect(200, token, "POST /admin/v1/webhooks/test", `{"endpoint": "acme/dying", "reason": "test"}`)
	d.expect(200, token, "POST /admin/v1/webhooks/enable", `{"endpoint": "acme/dying", "reason": "test"}`)
	d.expect(202, token, "POST /admin/v1/webhooks/replay", `{"endpoint": "acme/dying", "all": true, "reason": "test"}`)
	d.expect(404, token, "POST /admin/v1/webhooks/test", `{"endpoint": "acme/none", "reason": "test"}`)
	d.expect(200, testbed.ViewerToken, "POST /admin/v1/replay", `{"default": {"window_ms": 60000, "min_calls": 10, "failure_rate": 0.5, "slow_p95_ms": 3000,
		"streak_failures": 5, "streak_lasting_ms": 0, "cooldown_ms": 1000, "max_cooldown_ms": 2000, "success_threshold": 1}}`)
	d.expect(200, token, "POST /admin/v1/playground", `{"key": "`+testbed.Key+`", "phone": "+447400123456", "burst": true}`)
	d.expect(200, token, "POST /admin/v1/playground", `{"key": "`+testbed.Key+`", "phone": "12"}`)
	d.expect(200, "", "GET /status?format=json", "")
	d.expect(200, token, "POST /admin/v1/audit/backup", `{"reason": "test"}`)
	d.expect(200, token, "GET /admin/v1/audit/export?format=csv&type=breaker.transition", "")
	d.expect(400, token, "GET /admin/v1/audit/export?from=soon", "")
}

// everyRoute tries what all routes have in common, and that each has answered well at least once.
func (d *documented) everyRoute() {
	for pattern, route := range d.routes {
		request, secret := strings.NewReplacer("{id}", "x", "{path}", "fuseline").Replace(pattern), testbed.Key
		if len(route.PathItem.Servers) > 0 {
			secret = testbed.OperatorToken
		}
		if security := route.Operation.Security; security != nil && len(*security) == 0 {
			secret = ""
		} else {
			d.expect(401, "", request, "")
		}
		switch {
		case pattern == "POST /admin/v1/backtest": // its policy may be far larger than any other body
			d.expect(400, secret, request, `{"reason": "`+strings.Repeat("x", 17<<10)+`"}`)
		case route.Method == http.MethodPost:
			d.expect(413, secret, request, `{"reason": "`+strings.Repeat("x", 17<<10)+`"}`)
		case pattern == "GET /admin/v1/holds/case": // it needs a hold's name, and shows a number
			d.expect(400, secret, request, "")
			d.expect(403, testbed.ViewerToken, request, "")
		case request == pattern:
			d.expect(200, secret, request, "")
		}
		if route.Method == http.MethodPost && secret != "" {
			d.expect(400, secret, request, `{"unknown": 1}`)
		}
		// A replay changes nothing. TestRoles has the other roles.
		if secret == testbed.OperatorToken && route.Method == http.MethodPost && pattern != "POST /admin/v1/replay" {
			d.expect(403, testbed.ViewerToken, request, "{}")
		}
		if !d.succeeded[pattern] {
			d.T.Errorf("no request to %s succeeded, so its answer went unchecked", pattern)
		}
	}
}

func TestUnavailableFitsTheOpenAPIDocument(t *testing.T) {
	t.Parallel()
	w := testbed.New(t)
	d := newDocumented(t, w.Serve())
	d.Node = w.Command("ingest", "--nats-url", "nats://"+testbed.FreeAddress(), "--data-dir", t.TempDir())
	d.Launch()
	d.Eventually("the ingest to listen", func() bool { return d.Get("/healthz").Status == http.StatusOK })
	for pattern, route := range d.routes {
		if route.Path != "/healthz" && route.Path != "/metrics" {
			d.expect(503, testbed.Key, strings.ReplaceAll(pattern, "{id}", "x"), "")
		}
	}
}
