//go:build !race

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// The upgrade tests check the working tree against each release in
// test/testbed/releases.txt: that it opens what the release stored, and that the
// two can run in one fleet. They use a release only through its binaries, so they
// are left out under the race detector, which cannot see into another process.

// builtReleases builds every binary first, because the pauses between a hold's
// rechecks would grow while a test waited for one.
func builtReleases(t *testing.T) []testbed.Source {
	t.Helper()
	releases := testbed.Releases(t)
	for _, name := range []string{"fuseline", "ingest", "fuser"} {
		testbed.Binary(t, name)
		for _, release := range releases {
			release.Binary(t, name)
		}
	}
	return releases
}

// Every config here keeps to the keys of the first release. Breakers stay
// closed, so that an outage ends as soon as the simulator's does.
const upgradeConfig = `
breaker: {min_calls: 10000, streak: {failures: 0}}
features:
  default: {audit: all}
  payout: {posture: closed}
  login: {posture: open, veto: {call_forwarding: hold}}`

const (
	clean     = "+447400123456"
	swapped   = "+447400" + sim.EndSwapped
	forwarded = "+447400" + sim.EndForwarding
)

var webhookSecret = delivertest.Secret("upgrade")

func webhook(tenant string, r *delivertest.Receiver, more string) string {
	return fmt.Sprintf("tenants: {%s: {webhooks: [{name: main, url: %q, secret: %s, events: [verification.decided], %s}]}}", tenant, r.URL, webhookSecret, more)
}

func startOutage(w *testbed.World) {
	w.Sim.Set(sim.Twilio, "GB", failing)
	w.Sim.Set(sim.Vonage, "GB", failing)
}

func endOutage(w *testbed.World) {
	w.Sim.Clear(sim.Twilio, "GB")
	w.Sim.Clear(sim.Vonage, "GB")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantStatus(t testing.TB, what string, got testbed.Response, want int) {
	t.Helper()
	if got.Status != want {
		t.Fatalf("%s: got %s, want %d", what, got, want)
	}
}

// awaitVerdict waits for a revision, checks the rest of want, and gives the verdict's bytes.
func awaitVerdict(n *testbed.Node, id string, revision int, want string) string {
	n.T.Helper()
	n.Await(id, revision)
	answer := n.Lookup(id)
	v := answer.Verdict()
	got := fmt.Sprint(v.Cause, " ", v.Status, " ", v.Decision)
	if v.Final {
		got += " final"
	}
	if v.Revision != revision || got != want {
		n.T.Fatalf("%s: got revision %d, %s; want revision %d, %s\n%s", id, v.Revision, got, revision, want, answer)
	}
	return string(bytes.TrimSpace(answer.Body))
}

// adminList reads the array that an operator's route gives under a name.
func adminList[T any](n *testbed.Node, path, name string) (items []T) {
	n.T.Helper()
	answer := n.Admin(http.MethodGet, "/admin/v1/"+path, nil)
	wantStatus(n.T, path, answer, http.StatusOK)
	var body map[string]json.RawMessage
	must(n.T, json.Unmarshal(answer.Body, &body))
	must(n.T, json.Unmarshal(body[name], &items))
	return items
}

type hold struct {
	Tenant, ID, Feature, Country, Status, Decision, Since, Until string
	Revision                                                     int
}

func listHolds(n *testbed.Node) []hold {
	n.T.Helper()
	holds := adminList[hold](n, "holds", "holds")
	slices.SortFunc(holds, func(a, b hold) int { return strings.Compare(a.ID, b.ID) })
	return holds
}

// settle tries again while a revision is being published, as the 503 asks.
func settle(n *testbed.Node, id, decision string) {
	n.T.Helper()
	var answer testbed.Response
	n.Eventually("an answer to the settlement of "+id, func() bool {
		answer = n.Admin(http.MethodPost, "/admin/v1/holds/settle", map[string]string{"tenant": "acme", "id": id, "decision": decision, "reason": "checked"})
		return answer.Status != http.StatusServiceUnavailable
	})
	wantStatus(n.T, "settle "+id, answer, http.StatusOK)
}

// awaitWebhook waits until r has accepted a well-signed webhook with exactly this verdict.
func awaitWebhook(w *testbed.World, r *delivertest.Receiver, verdict string) (found delivertest.Request) {
	w.T.Helper()
	w.Eventually("the webhook of "+verdict, func() bool {
		return slices.ContainsFunc(r.Requests(), func(request delivertest.Request) bool {
			var body struct{ Data json.RawMessage }
			found = request
			return request.Accepted && json.Unmarshal(request.Body, &body) == nil && string(body.Data) == verdict
		})
	})
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	must(w.T, err)
	must(w.T, verifier.Verify(found.Body, found.Header))
	return found
}

// wantIdempotent checks that a request's id gives its verdict again, and is refused to another request.
func wantIdempotent(n *testbed.Node, request streams.Request, verdict string) {
	n.T.Helper()
	if repeat := n.Post("/v1/verifications", request); string(bytes.TrimSpace(repeat.Body)) != verdict {
		n.T.Errorf("a repeat of %s got\n%s\nwant\n%s", request.ID, repeat, verdict)
	}
	request.Phone = "+447400123999"
	wantStatus(n.T, "another request under "+request.ID, n.Post("/v1/verifications", request), http.StatusConflict)
}

// wantFound checks that a search by number gives exactly this verdict, among others.
// It asks as an operator, since no key of a release's config may search.
func wantFound(n *testbed.Node, phone, verdict string) {
	n.T.Helper()
	answer := n.Admin(http.MethodPost, "/admin/v1/history/search", streams.Search{Phone: phone})
	wantStatus(n.T, "a search", answer, http.StatusOK)
	var page struct{ Verdicts []json.RawMessage }
	must(n.T, json.Unmarshal(answer.Body, &page))
	if !slices.ContainsFunc(page.Verdicts, func(v json.RawMessage) bool { return string(v) == verdict }) {
		n.T.Errorf("a search gave\n%s\nwithout\n%s", answer, verdict)
	}
}

// runFuseline runs `fuseline` as built from a source, and gives what it printed.
func runFuseline(t testing.TB, source testbed.Source, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), source.Binary(t, "fuseline"), args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("fuseline %v of %s: %v\n%s", args, source, err, &stderr)
	}
	return string(out)
}
