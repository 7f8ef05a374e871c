package e2e_test

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	british = "+447400123456"
	german  = "+4915123456789"
	// markup is what a tenant or an operator may type, and must be shown as it is.
	markup = "<b id=typed>x</b>"

	quickBreakers = `
breaker: {min_calls: 3, cooldown: 10m, max_cooldown: 10m, slow_p95: 30s}
features: {payout: {posture: closed}}
`
)

func breakerCell(provider, country string) string {
	return `.cell[aria-label^="` + provider + ", " + country + `:"]`
}

// keepBusy keeps verdicts in the window that the figures cover, however slow the browser is.
func keepBusy(n *testbed.Node) (stop func()) {
	ctx, cancel := context.WithCancel(n.T.Context())
	var asking sync.WaitGroup
	asking.Go(func() {
		for bus.Pause(ctx, 200*time.Millisecond) {
			n.Post("/v1/verifications", streams.Request{Phone: british})
		}
	})
	stop = func() {
		cancel()
		asking.Wait()
	}
	n.T.Cleanup(stop)
	return stop
}

// TestConsole follows an operator through an outage, by keyboard alone. Each step needs those before it.
func TestConsole(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	receiver := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
	n := testbed.New(t, quickBreakers, "{currency: EUR, providers: {hlr: {price: 0.0125, daily_budget: 1000}}}",
		"tenants: {acme: {webhooks: [{name: main, url: "+receiver.URL+", secret: "+delivertest.Secret("main")+", decisions: [deny], retry: [100ms]}]}}").Serve()

	signIn(b, n)
	seeOutage(b, n)
	forceBreaker(b)
	settleHold(b, n)
	replayDeadLetter(b, receiver)
	tryNumbers(b, n)
	if perform(b, chromedp.Evaluate[bool]("document.getElementById('typed') !== null")) {
		t.Error("typed text became an element")
	}
	b.await("performance.getEntriesByType('resource').every(r => r.name.startsWith(location.origin + '/'))")

	viewOnly(b, n)
	n.Stop()
	b.sees("#headline", "Not live.*What is shown is from")
}

func signIn(b *browser, n *testbed.Node) {
	b.open(n.AdminURL)
	b.await(focusIsOn("#token"))
	b.keys(testbed.Key, kb.Enter)
	b.sees("#sign-in-error", "not one of this service")
	b.look("sign-in")
	b.keys(kb.Tab)
	b.fill("#token", testbed.OperatorToken+kb.Enter)
	b.sees("#who", "oncall, operator")
	b.sees("#headline", "All is well")
	b.await("!document.getElementById('demo').checkVisibility()")
}

func seeOutage(b *browser, n *testbed.Node) {
	n.Verify(streams.Request{Phone: british})
	n.Sim.Set(sim.Twilio, "DE", sim.Behaviour{ErrorShare: 1})
	n.Sim.Set(sim.Vonage, "DE", sim.Behaviour{ErrorShare: 1})
	for _, digit := range "01234" { // one number's failures would count once
		n.Verify(streams.Request{Phone: german[:len(german)-1] + string(digit)})
	}
	stop := keepBusy(n)
	b.sees("#figures", `P99, end to end\s+[\d,]+ ms.*our own part\s+[\d,]+ ms.*Inside the SLO\s+[\d.]+%.*P0 shed\s+0%`)
	b.sees("#spend", `hlr\s+[1-9][\d,]*\s+[\d.]+ EUR.*All providers.*provider hlr\s+[\d.]+ EUR\s+1,000.00 EUR\s+\d+% used`)
	b.sees("#slo-note", "leaves out the wait on slow providers")
	b.sees("#classes [data-key=p1]", `primary\s+[1-9]`)
	b.sees("#ceiling", `ceiling [1-9]`)
	b.await("document.querySelector('#chart .whole').getAttribute('d')")
	stop()
	b.sees(breakerCell("vonage", "Germany"), `Open\s+probe in \d+ min\s+too many calls failed`)
	b.sees(breakerCell("vonage", "United Kingdom"), "Closed")
	b.sees("#headline", "2 breakers are stopping calls: twilio in Germany, vonage in Germany")
	b.sees("#timeline", "Ongoing.*vonage in Germany")
	b.press("#timeline summary")
	b.sees("#timeline details[open]", "closed -> open.*Verdicts without it: [1-9]")
}

func forceBreaker(b *browser) {
	cell := breakerCell("hlr", "United Kingdom")
	b.press(cell)
	b.act(0, "  ")
	b.sees("dialog .error", "reason must say why")
	b.look("dialog")
	b.keys(markup, kb.Enter)
	b.sees(cell, `Open\s+until released\s+held by an operator`)
	b.sees("#timeline", markup)
	// The grid and the timeline have been drawn again since.
	b.await(focusIsOn(cell) + " && document.querySelector('#timeline details[open]')")
	b.look("overview")

	b.keys(kb.Enter)
	b.act(1, "it is over")
	b.sees(cell, "Closed")
}

func settleHold(b *browser, n *testbed.Node) {
	n.Verify(streams.Request{ID: markup, Phone: german, Feature: "payout"})
	b.press(`nav [href="#holds"]`)
	b.sees("#hold-list", markup+`\s+hold.*acme\s+payout\s+DE\s+A recheck\s+when twilio or vonage answers`)
	b.press("#hold-list button.small")
	b.fill("dialog [name=reason]", "no decision is chosen"+kb.Enter)
	b.await(focusIsOn("dialog[open] [name=choice]"))
	b.act(0, "the customer says it was not them")
	b.sees("#hold-list", "Nothing is held")
	if v := n.Lookup(markup).Verdict(); v.Decision != "deny" || v.Cause != "operator" {
		b.t.Errorf("the hold ended as %s by %s, want deny by operator", v.Decision, v.Cause)
	}
}

func replayDeadLetter(b *browser, receiver *delivertest.Receiver) {
	b.press(`nav [href="#deliveries"]`)
	b.sees("#dead-letters", markup+".*acme/main.*attempts exhausted.*not delivered")
	b.sees("#deliveries-count", "1")
	b.look("deliveries")
	receiver.Heal()
	b.press("#dead-letters button")
	b.act(0, "the receiver is back")
	b.sees("#dead-letters", "delivered by a replay")
	receiver.AwaitAccepted(1)

	b.press("#endpoints button")
	b.act(0, "to be sure")
	b.sees("#notice", "The test was delivered")
}

func tryNumbers(b *browser, n *testbed.Node) {
	b.press(`nav [href="#playground"]`)
	b.fill("#trial [name=key]", "wrong"+kb.Tab+"12"+kb.Enter)
	b.sees("#trial-state", "key is no tenant's")
	b.fill("#trial [name=key]", testbed.Key+kb.Enter)
	b.sees("#trial-state", "invalid_phone")
	b.fill("#trial [name=phone]", "+44 7400 "+sim.EndSwappedTwilio+kb.Enter)
	b.sees("#trial-result", `Decision\s+deny.*twilio\s+live\s+0.400.*vonage\s+live\s+0.350.*Veto\s+deny\s+vetoed\s+twilio reported sim_swap`)
	b.look("playground")

	before := n.Sim.Calls(sim.Twilio, "GB")
	b.press("#trial [value=burst]")
	b.sees("#trial-result", `P50\s+[\d,]+ ms.*P95\s+[\d,]+ ms.*P99\s+[\d,]+ ms`)
	b.sees("#trial-state", "10 of 10 got a verdict")
	b.look("burst")
	if calls := n.Sim.Calls(sim.Twilio, "GB") - before; calls != 10 {
		b.t.Errorf("the burst made %d calls to a provider, want 10", calls)
	}
}

func viewOnly(b *browser, n *testbed.Node) {
	b.press("#sign-out")
	b.await(focusIsOn("#token") + " && sessionStorage.length === 0")
	b.open("about:blank")
	b.open(n.AdminURL + "/#token=" + url.QueryEscape(testbed.ViewerToken))
	b.sees("#who", "wallboard, viewer")
	b.await("location.hash === ''")
	b.press(breakerCell("twilio", "Germany"))
	b.sees("dialog", "Why.*can change nothing")
	b.await("!document.querySelector('dialog input')")
	b.keys(kb.Escape)
}

func TestStatusPageAndAnotherRole(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	n := testbed.New(t, "admission: {slo: 60s}").Serve()
	keepBusy(n)
	n.Eventually("a verdict to be timed", func() bool {
		return strings.Contains(string(n.Get("/status?format=json").Body), `"state":"ok"`)
	})
	b.open(n.URL + "/status")
	b.sees("main", `inside its objectives.*end to end\s+\d+ ms.*our own part\s+\d+ ms.*objective\s+100%.*shed\s+0%`)
	b.await("getComputedStyle(document.querySelector('.tiles')).display === 'grid'")
	b.look("status")

	fuser := n.Role("fuser", n.NATSURL)
	b.open(fuser.AdminURL + "/#token=" + testbed.OperatorToken)
	b.sees("#timeline", "runs no auditor.*fuseline audit timeline")
	b.press(`nav [href="#playground"]`)
	b.fill("#trial [name=key]", testbed.OtherKey+kb.Tab+british+kb.Enter)
	b.sees("#trial-result", `Decision\s+allow.*globex`)
}

func TestDemoInTheConsole(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	o := demoOptions("")
	if os.Getenv("FUSELINE_SCREENSHOTS") != "" {
		o.Beat = time.Second
	}
	out, _ := startDemo(t, o)
	b.open(out.await(t, `(?m)^Console +(\S+)\n`))
	b.sees("#story", "A SIM swap.*deny")
	b.sees("#story", "A German payout: hold")
	if o.Beat == time.Second {
		b.sees("#timeline", "twilio in Germany")
	}
	b.look("demo")
	b.sees("#story", "A flood")
	b.press(`nav [href="#history"]`)
	b.fill(searchKind, kb.ArrowDown+kb.Tab+"user-42"+kb.Enter)
	b.press("#history-results button.link")
	b.sees("#history-case", `Revision 2\s+deny\s+A late answer.*Revision 1\s+allow.*vonage unheard.*vonage reported sim_swap.*No new SIM was ordered.*No other is kept`)
	b.look("demo-history")
	b.press(`nav [href="#overview"]`)

	b.press("#faults [data-key=hlr-credit]")
	b.sees("#faults [data-key=hlr-credit][aria-pressed=true]", "on$")
	b.sees(breakerCell("hlr", "all countries"), "account refused|a probe failed")
	b.keys(kb.Enter)
	b.sees(breakerCell("hlr", "all countries"), "Closed")

	b.press(`nav [href="#playground"]`)
	b.press("#trial [value=one]")
	b.sees("#trial-result", `Decision.*demo, p1, GB`)
}
