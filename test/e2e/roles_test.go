package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/report"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	everyRole = "viewer analyst auditor operator"
	viewers   = "viewer analyst operator"
	auditors  = "viewer auditor operator"
	analysts  = "analyst operator"
	operators = "operator"
)

// reach is what a route does with a token that is confined to acme.
type reach int

const (
	refuses  reach = iota
	shares         // it answers, and has nothing of any tenant
	confines       // it answers for acme, and refuses any other tenant
	filters        // it also answers when no tenant is named, and then leaves out globex
)

// operatorRoute is a request and who may make it. $T stands for a tenant.
type operatorRoute struct {
	request, body string
	roles         string
	reach         reach
	// status is that of an answer to a token that may ask.
	status int
}

var operatorRoutes = []operatorRoute{
	{"GET /admin/v1/session", "", everyRole, shares, 200},
	{"GET /admin/v1/admission", "", viewers, refuses, 200},
	{"GET /admin/v1/processes", "", viewers, refuses, 200},
	{"GET /admin/v1/usage?by=tenant&tenant=$T", "", viewers, filters, 200},
	{"GET /admin/v1/breakers", "", viewers, shares, 200},
	{"POST /admin/v1/breakers/open", `{"provider":"hlr","country":"IT","reason":"x"}`, operators, refuses, 200},
	{"POST /admin/v1/breakers/release", `{"provider":"hlr","country":"IT","reason":"x"}`, operators, refuses, 200},
	{"POST /admin/v1/breakers/reset", `{"provider":"hlr","country":"IT","reason":"x"}`, operators, refuses, 200},
	{"POST /admin/v1/breakers/drill", `{"provider":"hlr","country":"IT","reason":"x"}`, operators, refuses, 200},
	{"POST /admin/v1/replay", `{}`, viewers, refuses, 400},
	{"POST /admin/v1/shrink", `{"dry_run":true}`, operators, refuses, 200},

	{"GET /admin/v1/holds?tenant=$T", "", viewers, filters, 200},
	{"GET /admin/v1/holds?tenant=$T&id=$T-held", "", viewers, confines, 200},
	{"GET /admin/v1/holds/case?tenant=$T&id=$T-held", "", analysts, confines, 200},
	{"POST /admin/v1/holds/recheck", `{"tenant":"$T","id":"none"}`, analysts, confines, 404},
	{"POST /admin/v1/holds/settle", `{"tenant":"$T","id":"$T-held","decision":"deny","reason":"x","revision":9}`, analysts, confines, 409},
	{"POST /admin/v1/history/search", `{"tenant":"$T","phone":"` + heldNumber + `"}`, analysts, filters, 200},
	{"POST /admin/v1/history/search", `{"tenant":"$T","id":"shared"}`, analysts, filters, 200},
	{"POST /admin/v1/history/case", `{"tenant":"$T","id":"$T-held"}`, analysts, confines, 200},
	{"POST /admin/v1/history/notes", `{"tenant":"$T","id":"$T-held","text":"x"}`, analysts, confines, 200},
	{"POST /admin/v1/history/erase", `{"tenant":"$T","account":"nobody-at-all","reason":"x"}`, operators, confines, 200},
	{"POST /admin/v1/history/backup", "", operators, refuses, 200},
	{"POST /admin/v1/backtest", `{"tenant":"$T"}`, operators, confines, 200},
	{"POST /admin/v1/playground", `{"key":"` + testbed.Key + `","phone":"` + british + `"}`, operators, shares, 200},

	{"GET /admin/v1/webhooks", "", viewers, filters, 200},
	{"GET /admin/v1/webhooks/deliveries", "", viewers, filters, 200},
	{"GET /admin/v1/webhooks/deliveries?endpoint=$T/slow", "", viewers, confines, 200},
	{"GET /admin/v1/webhooks/dead-letters", "", viewers, filters, 200},
	{"GET /admin/v1/webhooks/dead-letters?endpoint=$T/main", "", viewers, confines, 200},
	{"POST /admin/v1/webhooks/test", `{"endpoint":"$T/main","reason":"x"}`, operators, confines, 200},
	{"POST /admin/v1/webhooks/test", `{"endpoint":"caep:$T/none","reason":"x"}`, operators, confines, 404},
	{"POST /admin/v1/webhooks/test", `{"endpoint":"alert:acme","reason":"x"}`, operators, refuses, 200},
	{"POST /admin/v1/webhooks/enable", `{"endpoint":"$T/main","reason":"x"}`, operators, confines, 200},
	{"POST /admin/v1/webhooks/replay", `{"endpoint":"$T/main","all":true,"reason":"x"}`, operators, confines, 202},

	{"GET /admin/v1/audit/key", "", auditors, shares, 200},
	{"GET /admin/v1/audit/checkpoint", "", auditors, shares, 200},
	{"GET /admin/v1/audit/export?tenant=$T", "", auditors, filters, 200},
	{"GET /admin/v1/audit/export?tenant=$T&id=shared", "", auditors, confines, 200},
	{"GET /admin/v1/audit/export?tenant=acme,globex", "", auditors, refuses, 200},
	{"GET /admin/v1/audit/export?format=csv", "", auditors, refuses, 200},
	{"GET /admin/v1/audit/export?type=config", "", auditors, refuses, 200},
	{"GET /admin/v1/audit/timeline?tenant=$T", "", auditors, filters, 200},
	{"GET /admin/v1/audit/weights?tenant=$T", "", auditors, confines, 200},
	{"POST /admin/v1/audit/backup", "", operators, refuses, 200},
}

const (
	heldNumber = ukPrefix + sim.EndForwarding
	// Every account has this in it.
	accountMarker = "account-of-"
)

// roleToken gives the secret of a role's token: for every tenant, or for those that are named.
func roleToken(role string, tenants ...string) string {
	return strings.Join(append([]string{role}, tenants...), "-") + "-secret-0123456789"
}

func (r operatorRoute) send(n *testbed.Node, token, tenant string) testbed.Response {
	method, path, _ := strings.Cut(strings.ReplaceAll(r.request, "$T", tenant), " ")
	return n.Send(method, n.AdminURL+path, token, strings.ReplaceAll(r.body, "$T", tenant))
}

// twoTenants starts a service in which acme and globex each have a hold, a waiting delivery, a
// dead letter, feedback and a budget. Only globex has met an outage, or has a customer in Spain.
func twoTenants(t *testing.T) *testbed.Node {
	receiver := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
	tokens := fmt.Sprintf("admin:\n  tokens:\n  - {name: oncall, secret: %s, role: operator}\n", testbed.OperatorToken)
	for _, role := range strings.Fields(everyRole) {
		tokens += fmt.Sprintf("  - {name: all, secret: %s, role: %s}\n", roleToken(role), role)
		tokens += fmt.Sprintf("  - {name: own, secret: %s, role: %s, tenants: [acme]}\n", roleToken(role, "acme"), role)
	}
	tokens += fmt.Sprintf("  - {name: two, secret: %s, role: auditor, tenants: [acme, initech]}\n", roleToken("auditor", "acme", "initech"))
	n := testbed.New(t, tokens, fmt.Sprintf(`
breaker: {min_calls: 3, cooldown: 10m, max_cooldown: 10m, slow_p95: 30s}
providers: {hlr: {price: 1, daily_budget: 9000}}
features: {default: {audit: all}, review: {veto: {call_forwarding: hold}}}
alerts: [{type: webhook, name: acme, url: %[1]s}]
tenants:
  acme: &both
    daily_budget: 1000
    webhooks:
      - {name: main, url: %[1]s, secret: %[2]s, decisions: [hold], retry: [10ms]}
      - {name: slow, url: %[1]s, secret: %[2]s, decisions: [hold], retry: [1h]}
  globex: *both
  initech: {keys: [{secret: initech-key-0123456789abcdef}]}`, receiver.URL, deliverySecret)).Serve()

	post := func(key, path string, body any) {
		t.Helper()
		if resp := n.Send(http.MethodPost, n.URL+path, key, body); resp.Status/100 != 2 {
			t.Fatalf("POST %s: %s", path, resp)
		}
	}
	for tenant, key := range map[string]string{"acme": testbed.Key, "globex": testbed.OtherKey} {
		post(key, "/v1/verifications", streams.Request{ID: tenant + "-held", Phone: heldNumber, Account: accountMarker + tenant, Feature: "review"})
		post(key, "/v1/verifications", streams.Request{ID: "shared", Phone: british, Account: accountMarker + tenant})
		post(key, "/v1/verifications/shared/feedback", `{"outcome":"fraud"}`)
	}
	post(testbed.OtherKey, "/v1/verifications", streams.Request{Phone: "+34612345678"})
	n.Sim.Set(sim.Twilio, "DE", failing)
	for _, digit := range "01234" {
		post(testbed.OtherKey, "/v1/verifications", streams.Request{Phone: german[:len(german)-1] + string(digit)})
	}
	n.Operate("breaker", "open", "vonage", "FR", "--reason", "globex asked for it")
	n.Eventually("both tenants' dead letters, and the outage", func() bool {
		dead := n.Operate("webhooks", "dead-letters")
		return strings.Contains(dead, "acme/main") && strings.Contains(dead, "globex/main") &&
			strings.Contains(n.Operate("audit", "timeline"), "twilio DE")
	})
	return n
}

func TestRoles(t *testing.T) {
	t.Parallel()
	n := twoTenants(t)
	// The figures come first, since the table's requests add to them.
	t.Run("figures are of the token's tenants", func(t *testing.T) { confinedFigures(t, n) })
	t.Run("the table has every route", func(t *testing.T) { tableHasEveryRoute(t, n) })
	for _, route := range operatorRoutes {
		t.Run(route.request, func(t *testing.T) {
			for _, role := range strings.Fields(everyRole) {
				checkRole(t, n, route, role)
				checkConfinedRole(t, n, route, role)
			}
		})
	}
	t.Run("commands", func(t *testing.T) { commandsByRole(t, n) })
	t.Run("console", func(t *testing.T) { consoleByRole(t, n) })
	t.Run("actions", func(t *testing.T) { confinedActions(t, n) })
}

// TestEveryRouteIsInTheOpenAPIDocument holds the document to the routes that are served.
func tableHasEveryRoute(t *testing.T, n *testbed.Node) {
	var document struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal(n.Get("/v1/openapi.json").Body, &document); err != nil || len(document.Paths) == 0 {
		t.Fatal("the document has no paths: ", err)
	}
	for path, methods := range document.Paths {
		for method := range methods {
			route := strings.ToUpper(method) + " " + path
			listed := slices.ContainsFunc(operatorRoutes, func(r operatorRoute) bool { return strings.Split(r.request, "?")[0] == route })
			if strings.HasPrefix(path, "/admin/") && method != "servers" && !listed {
				t.Errorf("add %s to operatorRoutes", route)
			}
		}
	}
}

func (r operatorRoute) statusFor(role string) int {
	if strings.Contains(r.roles, role) {
		return r.status
	}
	return http.StatusForbidden
}

func checkRole(t *testing.T, n *testbed.Node, route operatorRoute, role string) {
	tenant := "globex"
	if route.reach == filters {
		tenant = ""
	}
	resp := route.send(n, roleToken(role), tenant)
	if want := route.statusFor(role); resp.Status != want {
		t.Errorf("%s: got %.300s, want %d", role, resp, want)
	}
	if route.reach == filters && resp.Status == http.StatusOK && !bytes.Contains(resp.Body, []byte("globex")) {
		t.Errorf("%s sees nothing of globex, so there was nothing to leave out: %s", role, resp)
	}
	personal := strings.Contains(resp.String(), ukPrefix[1:]) || strings.Contains(resp.String(), accountMarker)
	if personal && !strings.Contains(analysts, role) {
		t.Errorf("%s sees a number or an account: %s", role, resp)
	}
}

func checkConfinedRole(t *testing.T, n *testbed.Node, route operatorRoute, role string) {
	token, want := roleToken(role, "acme"), route.statusFor(role)
	if route.reach == refuses {
		want = http.StatusForbidden
	}
	own := []string{"acme"}
	if route.reach == filters {
		own = append(own, "")
	}
	for _, tenant := range own {
		resp := route.send(n, token, tenant)
		if resp.Status != want || strings.Contains(resp.String(), "globex") {
			t.Errorf("%s of acme, for %q: got %s, want %d and nothing of globex", role, tenant, resp, want)
		}
	}
	if !strings.Contains(route.request+route.body, "$T") {
		return
	}
	other, unknown := route.send(n, token, "globex"), route.send(n, token, "nobody")
	if other.Problem().Code != streams.CodeForbidden || other.String() != unknown.String() {
		t.Errorf("%s of acme: got %s for globex and %s for no tenant at all, want the same 403", role, other, unknown)
	}
}

func answerTo[T any](t *testing.T, n *testbed.Node, token, request, body string) (answer T) {
	t.Helper()
	resp := operatorRoute{request: request, body: body}.send(n, token, "")
	if err := json.Unmarshal(resp.Body, &answer); err != nil || resp.Status != http.StatusOK {
		t.Fatalf("%s: %s", request, resp)
	}
	return answer
}

func confinedFigures(t *testing.T, n *testbed.Node) {
	token := roleToken("operator", "acme")
	session := answerTo[console.Session](t, n, roleToken("analyst", "acme"), "GET /admin/v1/session", "")
	if got := fmt.Sprint(session.Role, session.Permissions, session.Tenants, session.CanAct); got != "analyst[sign_in view cases] [acme] false" {
		t.Errorf("the session: %s", got)
	}
	usage := answerTo[spend.Usage](t, n, token, "GET /admin/v1/usage", "")
	if usage.Total.Calls != 6 || len(usage.Budgets) != 1 || usage.Budgets[0].Tenant != "acme" {
		t.Errorf("usage: got %+v, want acme's 6 lookups and its own budget", usage)
	}
	if queue := answerTo[holds.Listing](t, n, token, "GET /admin/v1/holds", ""); queue.Counts != (holds.Counts{Hold: 1}) {
		t.Errorf("the queue counts %+v, want acme's one hold", queue.Counts)
	}
	if tested := answerTo[backtest.Result](t, n, token, "POST /admin/v1/backtest", "{}"); tested.Verdicts != 2 {
		t.Errorf("the back-test read %d verdicts, want acme's 2", tested.Verdicts)
	}
	if weights := answerTo[report.Weights](t, n, token, "GET /admin/v1/audit/weights", ""); weights.Samples != 1 {
		t.Errorf("the weights are from %d samples, want acme's 1", weights.Samples)
	}

	var stopped []string
	for _, b := range answerTo[breakers.Listing](t, n, token, "GET /admin/v1/breakers", "").Breakers {
		if b.Country != "*" || b.Traffic != nil {
			stopped = append(stopped, b.String()+": "+b.Why)
		}
	}
	want := []string{"twilio/DE: too many calls failed", "vonage/FR: forced open by an operator"}
	if !slices.Equal(stopped, want) {
		t.Errorf("breakers: got %q, want %q", stopped, want)
	}
	timeline := answerTo[report.Timeline](t, n, token, "GET /admin/v1/audit/timeline", "")
	var incidents []string
	for _, i := range timeline.Incidents {
		incidents = append(incidents, i.Provider+"/"+i.Country+": "+i.Why)
		if i.Verdicts.Degraded != 0 || i.Events[0].Summary != "closed -> open: "+i.Why {
			t.Errorf("an incident has globex's figures: %+v", i)
		}
	}
	if slices.Sort(incidents); !slices.Equal(incidents, want) || timeline.Verdicts.Degraded != 0 {
		t.Errorf("timeline: got %q with %s, want %q with none", incidents, timeline.Verdicts, want)
	}

	key := strings.TrimSpace(n.Operate("audit", "key"))
	export := n.Send(http.MethodGet, n.AdminURL+"/admin/v1/audit/export", roleToken("auditor", "acme"), nil)
	if proved, err := audit.Verify(bytes.NewReader(export.Body), key, nil); err != nil || proved.Tenant != "acme" || proved.Count == 0 {
		t.Errorf("an export that names no tenant: got %+v (%v), want acme's records with their proof", proved, err)
	}
	if !bytes.Contains(export.Body, []byte(`"history.backtest"`)) {
		t.Error("acme's export lacks the back-test that its own operator ran")
	}
}

func commandsByRole(t *testing.T, n *testbed.Node) {
	for _, c := range []struct {
		token, command string
		code           int
		says           string
	}{
		{roleToken("analyst"), "status", 0, "Breakers that are stopping calls"},
		{roleToken("viewer", "acme"), "status", 0, "left out: this token is confined to acme"},
		{roleToken("viewer", "acme"), "status -o json", 0, `"breakers"`},
		{roleToken("auditor"), "status", 1, "role is auditor, and this needs analyst, operator or viewer"},
		{roleToken("analyst", "acme"), "holds", 0, "acme-held"},
		{roleToken("analyst", "acme"), "history " + heldNumber, 0, "acme-held"},
		{roleToken("analyst", "acme"), "usage", 0, "tenant acme"},
		{roleToken("analyst"), "audit export", 1, "needs auditor, operator or viewer"},
		{roleToken("analyst"), "breaker reset hlr --reason x", 1, "needs operator"},
		{roleToken("auditor"), "audit backup --out " + t.TempDir() + "/backup", 1, "needs operator"},
		{roleToken("auditor", "acme"), "audit export --tenant acme --id shared", 0, `"shared"`},
		{roleToken("auditor", "acme", "initech"), "audit export", 1, "one of its tenants at a time"},
		{roleToken("auditor", "acme", "initech"), "audit export --tenant initech", 0, "initech"},
		{roleToken("auditor", "acme", "initech"), "audit timeline", 0, "twilio DE"},
		{roleToken("operator", "acme"), "breaker reset hlr --reason x", 1, "confined to acme, and this concerns every tenant"},
	} {
		stdout, stderr, code := n.CLI(append(strings.Fields(c.command), "--admin-url", n.AdminURL, "--admin-token", c.token)...)
		if said := stdout + stderr; code != c.code || !strings.Contains(said, c.says) || strings.Contains(c.token, "acme") && strings.Contains(said, "globex") {
			t.Errorf("%s with %s: exit %d, want %d and %q:\n%s", c.command, c.token, code, c.code, c.says, said)
		}
	}
}

func consoleByRole(t *testing.T, n *testbed.Node) {
	b := newBrowser(t)
	signInAs := func(who, pages, cards, role string, tenants ...string) {
		t.Helper()
		b.open("about:blank")
		b.open(n.AdminURL + "/#token=" + roleToken(role, tenants...))
		b.sees("#who", who)
		b.await(fmt.Sprintf("[...document.querySelectorAll('nav a')].filter(a => a.checkVisibility()).map(a => a.hash).join(' ') === %q", pages))
		b.await(fmt.Sprintf("[...document.querySelectorAll('main h2')].filter(h => h.checkVisibility()).map(h => h.textContent).join(', ') === %q", cards))
	}
	const nothingRefused = "performance.getEntriesByType('resource').every(r => r.responseStatus !== 403)"

	signInAs("all, auditor", "#overview", "Incidents", "auditor")
	b.sees("#timeline", "twilio in Germany")
	b.await(nothingRefused)
	b.look("auditor")

	signInAs("own, analyst for acme", "#overview #holds #history #deliveries", "Breakers, Spend today", "analyst", "acme")
	b.sees("#headline", "breakers are stopping calls")
	b.look("analyst")
	b.press(`nav [href="#holds"]`)
	b.sees("[data-page=holds]", "acme-held")
	b.await(nothingRefused + " && !document.body.textContent.includes('globex')")

	signInAs("all, viewer", "#overview #holds #deliveries", "Breakers, P99 against the SLO, Admission, Spend today, Incidents", "viewer")
	b.await(nothingRefused)

	signInAs("own, operator for acme", "#overview #holds #history #deliveries #playground", "Breakers, Spend today, Incidents", "operator", "acme")
	b.press(breakerCell("vonage", "France"))
	b.sees("dialog", "forced open by an operator")
	b.await(nothingRefused + " && !document.querySelector('dialog input') && !document.body.textContent.includes('globex')")
}

func confinedActions(t *testing.T, n *testbed.Node) {
	operator := roleToken("operator", "acme")
	if resp := n.Send(http.MethodGet, n.AdminURL+"/debug/pprof/", operator, nil); resp.Status != http.StatusUnauthorized {
		t.Errorf("a profile: %.100s", resp)
	}
	trial := console.Trial{Key: testbed.OtherKey, Phone: british}
	if resp := n.Send(http.MethodPost, n.AdminURL+"/admin/v1/playground", operator, trial); resp.Status != http.StatusForbidden {
		t.Errorf("the playground with globex's key: %s", resp)
	}
	answerTo[struct{}](t, n, roleToken("analyst", "acme"), "POST /admin/v1/holds/settle", `{"tenant":"acme","id":"acme-held","decision":"deny","reason":"x"}`)
	if v := n.Lookup("acme-held").Verdict(); v.Decision != "deny" {
		t.Errorf("the analyst's hold ended as %s", v.Decision)
	}
	erased := answerTo[streams.Erased](t, n, operator, "POST /admin/v1/history/erase", `{"phone":"`+heldNumber+`","reason":"x"}`)
	theirs := n.Send(http.MethodGet, n.URL+"/v1/verifications/globex-held", testbed.OtherKey, nil)
	if erased.Erased != 1 || theirs.Verdict().Decision != "hold" {
		t.Errorf("erasing a number that both tenants know took %d, and left globex %s", erased.Erased, theirs)
	}
}
