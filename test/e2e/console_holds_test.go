package e2e_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const queueConfig = `
features:
  login: {posture: open}
  payout: {posture: closed, veto: {sim_swap: hold}, rules: [{name: big, when: "metadata.amount > 1000", decision: hold}]}
`

// TestConsoleQueue follows an analyst through an outage, by keyboard alone. Each step needs those before it.
func TestConsoleQueue(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	n := testbed.New(t, historyConfig, queueConfig).Serve()
	n.Verify(streams.Request{ID: "earlier", Phone: british})
	n.Verify(streams.Request{
		ID: "big", Phone: british, Account: markup, Feature: "payout",
		Metadata: fmt.Appendf(nil, `{"amount": 1500, "%[1]s": "%[1]s", "reference": "%s"}`, markup, strings.Repeat("w", 90)),
	})
	for _, provider := range []string{sim.Twilio, sim.Vonage} {
		n.Operate("breaker", "open", provider, "DE", "--reason", "an outage")
	}
	for i := range 96 + 18 {
		r := streams.Request{ID: fmt.Sprint("sign-in-", i), Phone: fmt.Sprintf("+4915123456%03d", i), Feature: "login"}
		if i >= 96 {
			r.ID, r.Feature, r.Account, r.Metadata = fmt.Sprint("payout-", i-95), "payout", fmt.Sprint("user-", i), fmt.Appendf(nil, `{"amount": %d}`, 100*(i-95))
		}
		n.Verify(r)
	}

	b.open(n.AdminURL + "/#token=" + historyAnalyst)
	b.press(`nav [href="#holds"]`)
	pageThroughTheQueue(b)
	settleFromTheQueue(b, n)
	reviewACase(b, n)
	b.await("!document.getElementById('typed')")
	useTheHoldsCommands(t, n)

	b.open("about:blank")
	b.open(n.AdminURL + "/#token=" + testbed.ViewerToken)
	b.press(`nav [href="#holds"]`)
	b.press(`[aria-label="Show payout-2"]`)
	b.sees("dialog", "insufficient signal.*can change nothing")
	b.await(`!/\+49|user-|amount/.test(document.body.innerText) && !document.querySelector('#hold-list .link')`)
}

func pageThroughTheQueue(b *browser) {
	const rows = "document.querySelectorAll('#hold-list tbody tr').length"
	b.sees("#hold-state", "19 held, and 96 only rechecked")
	b.sees("#holds-count", "^19$")
	b.sees("#hold-list [data-key=Held]", `big\s+hold\s+rule big.*A person\s+it is not rechecked.*as deny.*`+
		`payout-1\s.*A recheck\s+when twilio or vonage answers.*payout-18\s.*A person\s+a recheck by twilio or vonage cannot release it`)
	b.sees(`#hold-list [data-key="Only rechecked"]`, `sign-in-0\s+allow.*as allow.*sign-in-30\s`)
	b.look("queue")

	b.press("#hold-list [data-key=Next]")
	b.sees("#hold-list", `Page 2.*Action\s+sign-in-31\s`)
	b.keys(kb.Enter)
	b.sees("#hold-list", `Page 3.*Action\s+sign-in-81\s`)
	b.await(rows + " === 15 && " + focusIsOn("[data-key=Next][aria-disabled]"))

	b.fill("#hold-filters [name=country]", "uk"+kb.Enter)
	b.sees("#hold-list", "country must be a two-letter")
	b.keys(kb.Backspace, kb.Backspace, "gb", kb.Enter)
	b.sees("#hold-state", "1 held, and 0 only rechecked, of those that match")
	b.keys(kb.Backspace, kb.Backspace, kb.Enter)
	b.await(rows + " === 50")
	b.fill("#hold-filters [name=decision]", kb.ArrowDown)
	b.await(rows + " === 19")
}

func settleFromTheQueue(b *browser, n *testbed.Node) {
	b.press(`[aria-label="Settle payout-1"]`)
	b.sees("dialog", `Number\s+\+4915123456096\s+Account\s+user-96\s+Metadata\s+amount: 100.*Revision\s+1`)
	b.act(1, "the customer called")
	b.sees("#hold-state", "18 held")
	b.await(focusIsOn(`[aria-label="Open payout-2"]`))
	if v := n.Lookup("payout-1").Verdict(); v.Decision != "step_up" {
		b.t.Errorf("the hold ended as %s, want step_up", v.Decision)
	}
}

func reviewACase(b *browser, n *testbed.Node) {
	b.press(`[aria-label="Open big"]`)
	b.sees("#hold-review", "Revision 1.*A person: it is not rechecked.*deny.*Clean answers will not release it")
	b.sees("#hold-case", `\+447400123456.*`+markup+`.*amount\s+1500.*other verdicts.*earlier`)
	b.fill("#hold-case textarea", markup+kb.Tab+kb.Enter)
	b.sees("#hold-case .note", markup)

	n.Sim.Set(sim.Vonage, "GB", sim.Behaviour{ErrorShare: 1})
	b.press("#hold-ask")
	b.sees("#hold-review", `Revision 1.*Not fully heard: vonage. It still waits for a person.*twilio\s+clean.*sim_swap.*vonage\s+not heard\s+unavailable`)
	b.await(focusIsOn("#hold-ask"))
	b.look("case")

	// A colleague finds a swap while the dialog is open.
	b.press("#hold-settle")
	b.sees("dialog", `Account\s+`+markup+`.*amount: 1500.*Revision\s+1.*Not fully heard: vonage`)
	b.look("settle")
	n.Sim.SetNumber(british, sim.Number{SwappedAt: time.Now().Add(-time.Hour), SeenBy: []string{sim.Twilio}})
	if said := n.Operate("holds", "recheck", "acme", "big"); !regexp.MustCompile(`(?s)hold \(vetoed\), revision 2.*twilio +bad_news +sim_swap`).MatchString(said) {
		b.t.Errorf("fuseline holds recheck:\n%s", said)
	}
	b.sees("#hold-review", "Revision 1.*It has been revised")
	b.act(2, "it looks fine")
	b.sees("dialog .error", "Not done: the verdict was revised meanwhile")
	b.keys(kb.Escape)
	b.sees("#hold-review", `Revision 2.*found sim_swap.*Bad news from twilio.*twilio\s+bad news\s+sim_swap\s+SIM last changed`)
	b.sees("#hold-case", `Revision 2\s+hold`)
	b.look("case-swapped")
	b.press("#hold-settle")
	b.act(0, "the SIM was swapped")
	b.sees("#hold-state", "17 held")
	b.await(focusIsOn(`[aria-label="Open payout-2"]`))
	if v := n.Lookup("big").Verdict(); v.Decision != "deny" || v.Revision != 3 {
		b.t.Errorf("the hold ended as %s in revision %d, want deny in 3", v.Decision, v.Revision)
	}
}

func useTheHoldsCommands(t *testing.T, n *testbed.Node) {
	first := answerTo[struct{ Next string }](t, n, historyAnalyst, http.MethodGet+" /admin/v1/holds?limit=15", "")
	for want, args := range map[string][]string{
		`^TENANT.*\nacme +payout-17 .* a person,twilio,vonage .* deny\nacme +payout-18 .*\n$`: {"--decision", "hold", "--country", "DE,FR", "--after", first.Next},
		`^No hold matches`: {"--feature", "login", "--status", "vetoed"},
		`(?s)Number +\+4915123456097\nAccount +user-97\nMetadata +\{"amount":200\}.*, as deny`: {"show", "acme", "payout-2"},
	} {
		if said := n.Operate(append([]string{"holds"}, args...)...); !regexp.MustCompile(want).MatchString(said) {
			t.Errorf("fuseline holds %v:\n%s", args, said)
		}
	}
}
