package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const heldGist = "insufficient_signal hold twilio=none/unavailable vonage=none/unavailable hlr=live unknown=sim_swap degraded"

func breakSwapChecks(n *testbed.Node) {
	n.Sim.Set(sim.Twilio, sim.All, failing)
	n.Sim.Set(sim.Vonage, sim.All, failing)
}

func wantEnd(t *testing.T, v streams.Verdict, want string) {
	t.Helper()
	if got := fmt.Sprint(v.Revision, " ", v.Cause, " ", v.Status, " ", v.Decision); got != want || !v.Final || !v.HeldUntil.IsZero() {
		t.Errorf("%s: got %s, want %s and final: %+v", v.ID, got, want, v)
	}
}

func TestAPayoutIsHeldThroughAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	const window = 3 * time.Second
	n := testbed.New(t, noBreakers, `
retention: {max_verdicts: 5}
features: {payout: {posture: closed, require: [sim_swap], swap_window: `+window.String()+`}}`).ServeBinary()
	breakSwapChecks(n)
	const swapped = "+447400123777"
	swappedAt := time.Now().Add(time.Second) // so that even a slow request finds it inside the window
	n.Sim.SetNumber(swapped, sim.Number{SwappedAt: swappedAt})
	requests := []streams.Request{{ID: "swapped", Phone: swapped, Feature: "payout"}, {ID: "clean", Phone: cleanNumber, Feature: "payout"}}
	for _, request := range requests {
		v := n.Verify(request)
		if wantGist(t, v, heldGist); v.Final || time.Until(v.HeldUntil) < 23*time.Hour {
			t.Fatalf("the hold: %+v", v)
		}
	}
	for range 6 { // retention drops the two verdicts, and must not touch their holds
		n.Verify(streams.Request{Phone: cleanNumber})
	}
	wantGist(t, n.Lookup("clean").Verdict(), heldGist)
	if repeat := n.Verify(requests[1]); repeat.Revision != 1 || n.Submit(streams.Request{ID: "clean", Phone: swapped}).Status != http.StatusConflict {
		t.Errorf("the held id was free again: %+v", repeat)
	}

	n.Kill()
	n.Eventually("the swap to leave the window", func() bool { return time.Since(swappedAt) > window+time.Second })
	n.Sim.Clear(sim.Twilio, sim.All)
	n.Sim.Clear(sim.Vonage, sim.All)
	n.Start()
	wantEnd(t, n.Await("clean", 2), "2 recheck ok allow")
	wantEnd(t, n.Await("swapped", 2), "2 recheck vetoed deny")
	if v := n.Verify(streams.Request{Phone: swapped, Feature: "payout"}); v.Decision != "allow" {
		t.Errorf("the swap is still inside a new request's window, so this showed nothing: %+v", v)
	}
	n.Eventually("the holds to end", func() bool { return n.Metric("fuseline_holds") == 0 })
}

func TestEveryWaitEndsInAFinalRevision(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, noBreakers, `
features:
  closed: {posture: closed, hold_for: 1s}
  open: {posture: open, hold_for: 1s}
  patient: {posture: open}
  review: {veto: {call_forwarding: hold}}`).Serve()
	if v := n.Verify(streams.Request{ID: "review", Phone: ukPrefix + sim.EndForwarding, Feature: "review"}); v.Decision != "hold" || v.Status != "vetoed" {
		t.Fatalf("a veto that holds: %+v", v)
	}
	breakSwapChecks(n)
	for feature, want := range map[string]string{"closed": "hold", "open": "allow", "patient": "allow"} {
		if v := n.Verify(streams.Request{ID: feature, Phone: ukPrefix + sim.EndSwapped, Feature: feature}); v.Decision != want || v.Final {
			t.Fatalf("%s: %+v", feature, v)
		}
	}
	wantEnd(t, n.Await("closed", 2), "2 expired insufficient_signal deny")
	wantEnd(t, n.Await("open", 2), "2 expired insufficient_signal allow")
	n.Sim.Reset()
	n.Sim.SetNumber(ukPrefix+sim.EndForwarding, sim.Number{}) // asking again would release the veto
	wantEnd(t, n.Await("patient", 2), "2 recheck vetoed deny")

	if listed := n.Operate("holds"); strings.Count(listed, "\n") != 2 || !strings.Contains(listed, "review") || strings.Contains(listed, sim.EndForwarding) {
		t.Errorf("fuseline holds:\n%s", listed)
	}
	settle := `{"tenant":"acme","id":"review","decision":"allow","reason":"the customer called"}`
	if resp := n.Send(http.MethodPost, n.AdminURL+"/admin/v1/holds/settle", testbed.ViewerToken, settle); resp.Status != http.StatusForbidden {
		t.Errorf("a viewer: %s", resp)
	}
	if resp := n.Admin(http.MethodPost, "/admin/v1/holds/settle", `{"tenant":"acme","id":"review","decision":"allow"}`); resp.Problem().Field != "reason" {
		t.Errorf("no reason: %s", resp)
	}
	conn := n.Connect("acme", testbed.Key)
	published, err := conn.SubscribeSync(streams.VerdictSubject("acme"))
	if err != nil || conn.Flush() != nil {
		t.Fatal(err)
	}
	n.Operate("holds", "settle", "acme", "review", "allow", "--reason", "the customer called")
	wantEnd(t, n.Lookup("review").Verdict(), "2 operator vetoed allow")
	n.Eventually("the announcement", func() bool {
		msg, err := published.NextMsg(0)
		return err == nil && strings.Contains(string(msg.Data), `"cause":"operator"`)
	})
	if resp := n.Admin(http.MethodPost, "/admin/v1/holds/settle", settle); resp.Status != http.StatusNotFound {
		t.Errorf("settling twice: %s", resp)
	}
}

func TestWaitingCannotPutASwapOutOfSight(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, noBreakers, "features: {default: {posture: closed, providers: [twilio, hlr]}}").Serve()
	// Twilio will say only "none in the last 24 hours", which by then is too short.
	n.Sim.SetNumber(cleanNumber, sim.Number{SwappedAgo: 24*time.Hour + time.Millisecond, Undated: true})
	breakSwapChecks(n)
	n.Verify(streams.Request{ID: "payout", Phone: cleanNumber})
	n.Sim.Clear(sim.Twilio, sim.All)
	wantEnd(t, n.Await("payout", 2), "2 recheck insufficient_signal step_up")
}
