package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	historyAnalyst = "history-analyst-0123456789abcdef"
	historyConfig  = `
currency: EUR
providers: {hlr: {price: 0.0125}, twilio: {price: 0.05}}
features: {payout: {posture: closed, rules: [{name: big, when: "metadata.amount > 1000", decision: hold}]}}
admin:
  tokens:
    - {name: oncall, secret: ` + testbed.OperatorToken + `, role: operator}
    - {name: wallboard, secret: ` + testbed.ViewerToken + `, role: viewer}
    - {name: ana, secret: ` + historyAnalyst + `, role: analyst, tenants: [acme]}
`
	swappedNumber = ukPrefix + sim.EndSwapped
)

// TestConsoleHistory follows an analyst, by keyboard alone. Each step needs those before it.
func TestConsoleHistory(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	n := testbed.New(t, historyConfig).Serve()
	for i := range 26 {
		n.Verify(streams.Request{ID: fmt.Sprint("sign-in-", i), Phone: fmt.Sprintf("+4915123456%03d", i), Account: fmt.Sprint("user-", i)})
	}
	n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{ID: "theirs", Phone: british})
	n.Verify(streams.Request{ID: "swapped", Phone: swappedNumber})
	n.Verify(streams.Request{ID: "earlier", Phone: british, Account: strings.Repeat("w", streams.MaxAccountLength)})
	n.Verify(streams.Request{
		ID: "payout", Phone: british, Account: markup, Feature: "payout",
		Metadata: json.RawMessage(`{"amount": 1500, "order": 9007199254740993, "` + markup + `": {"payee": "` + markup + `"}}`),
	})
	n.Eventually("the hold to be settled", func() bool {
		return n.Admin(http.MethodPost, "/admin/v1/holds/settle", `{"tenant": "acme", "id": "payout", "decision": "deny", "reason": "test"}`).Status == http.StatusOK
	})
	n.Post("/v1/verifications/payout/feedback", streams.Feedback{Outcome: "fraud"})

	b.open(n.AdminURL + "/#token=" + historyAnalyst)
	b.press(`nav [href="#history"]`)
	pageThroughHistory(b)
	readACase(b)
	searchInOtherWays(b)

	b.await("!document.getElementById('typed') && location.href === location.origin + '/#history'")
	b.await("localStorage.length === 0 && sessionStorage.length === 1 && history.state === null && document.cookie === ''")
	b.await(`performance.getEntriesByType('resource').every(r => !/7400|user-|typed/.test(r.name.replace(location.origin, '')))`)
	if logs := n.Logs(); strings.Contains(logs, british[3:]) || strings.Contains(logs, "user-7") {
		t.Errorf("the logs name a person:\n%s", logs)
	}

	b.open("about:blank")
	b.open(n.AdminURL + "/#token=" + testbed.ViewerToken)
	b.sees("#who", "viewer")
	b.await(`!document.querySelector('#history-form, nav [href="#history"]')`)
}

func TestConsoleHistoryWithNoArchivist(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	w, natsURL := testbed.New(t), bustest.NewServer(t).URL()
	ingest := w.Role("ingest", natsURL)
	w.Role("fuser", natsURL)
	ingest.Verify(streams.Request{ID: "recent", Phone: british})
	w.Configure("tenants: {acme: {min_trust: 0.9}}")
	later := w.Role("fuser", natsURL)

	b.open(later.AdminURL + "/#token=" + testbed.OperatorToken)
	b.press(`nav [href="#history"]`)
	b.fill(searchField, british+kb.Enter)
	b.sees("#history-search", "this fleet runs none.*can be found by its id")
	b.look("history-no-archivist")
	b.fill(searchKind, kb.End+kb.Tab+"recent"+kb.Enter)
	b.press(`#history-results [aria-label="Open recent"]`)
	b.sees("#history-case", `runs no archivist.*The config has changed since.*meets min_trust of 0.6\b.*Could not be read`)
	b.await("!document.querySelector('#history-case form')")
	b.look("case-no-archivist")
}

const (
	searchField = "#history-form [name=what]"
	searchKind  = "#history-form [name=by]"
)

func pageThroughHistory(b *browser) {
	b.press("#history-form button")
	b.sees("#history-results", `payout.*revision 2, operator.*earlier.*swapped.*found sim_swap.*sign-in-4\b`)
	b.sees("#history-state", "Page 1, with 25 verdicts")
	b.await("!document.getElementById('history-results').innerText.includes('theirs')")
	b.look("history")
	b.press("#history-results [data-key=Older]")
	b.sees("#history-state", "Page 2, with 4 verdicts")
	b.sees("#history-results", "sign-in-3.*sign-in-0")
	b.await(focusIsOn("[data-key=Older][aria-disabled]"))
	b.press("#history-results [data-key=Newer]")
	b.sees("#history-state", "Page 1, with 25 verdicts")
}

func readACase(b *browser) {
	b.fill(searchField, "07400 123456"+kb.Enter)
	b.sees("#history-state", "Could not search: .*country")
	b.keys(kb.Tab, "gb", kb.Enter)
	b.sees("#history-state", "Found 2 verdicts")
	b.press(`#history-results [aria-label="Open payout"]`)
	b.sees("#history-case", `\+447400123456.*`+markup+`.*fraud.*amount\s+1500.*order\s+9007199254740993.*"payee":"`+markup)
	b.sees("#history-case", `Revision 2\s+deny\s+Settled by a person.*Revision 1\s+hold.*Cost in all, EUR\s+0.0625.*A person settled this as deny`)
	b.press("#history-case [aria-pressed=false]")
	b.sees("#history-case", `The decision that stands is deny.*Why hold.*Rule big\s+hold\s+flagged\s+It holds: metadata.amount > 1000`)
	b.await(focusIsOn("[aria-pressed=true]"))

	b.fill("#history-case textarea", " "+kb.Tab+kb.Enter)
	b.sees("#history-case form", "Not saved: text must have")
	b.fill("#history-case textarea", "She rang."+kb.Enter+markup+kb.Tab+kb.Enter)
	b.sees("#history-case .note", `ana .*UTC\s+She rang.\n`+markup)
	b.sees("#history-case .others", `earlier.*allow.*www`)
	b.look("case")

	b.press(`#history-case [aria-label="Open earlier"]`)
	b.sees("#history-case", `Why allow.*There are none yet.*payout`)
	b.await(focusIsOn("#history-back"))
	b.keys(kb.Enter)
	b.await(focusIsOn(`#history-results [aria-label="Open payout"]`))
}

func searchInOtherWays(b *browser) {
	b.fill(searchKind, kb.ArrowDown+kb.Tab+"user-7"+kb.Enter)
	b.sees("#history-results tbody", `^sign-in-7\s`)
	b.fill("#history-form [name=decision]", "deny")
	b.press("#history-form button")
	b.sees("#history-results", "No such verdict is kept")
	b.fill("#history-form [name=from]", "01022030"+kb.Tab)
	b.fill("#history-form [name=to]", "01012029")
	b.press("#history-form button")
	b.sees("#history-state", "Could not search: (from|to) ")

	b.fill(searchKind, kb.ArrowDown+kb.Tab+"theirs"+kb.Tab+"globex"+kb.Enter)
	b.sees("#history-state", "confined to acme")
	b.fill(searchField, "swapped"+kb.Tab+"acme"+kb.Enter)
	b.press(`#history-results [aria-label="Open swapped"]`)
	b.sees("#history-case", `SIM last changed .*UTC, \d+ min before this verdict.*Veto\s+deny.*No other is kept`)
	b.look("case-swapped")
}
