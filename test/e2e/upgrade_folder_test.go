//go:build !race

package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAReleasesDataFolderOpensWhole(t *testing.T) {
	t.Parallel()
	for _, release := range builtReleases(t) {
		for _, ending := range []string{"stopped", "killed"} {
			t.Run(fmt.Sprint(release, " ", ending), func(t *testing.T) {
				t.Parallel()
				testFolder(t, release, ending == "killed")
			})
		}
	}
}

// Each store function has the release store something, and returns the check
// to make after the upgrade.
func testFolder(t *testing.T, release testbed.Source, killed bool) {
	down := delivertest.Status(http.StatusInternalServerError)
	acme, globex, idp := delivertest.NewReceiver(t).Break(down), delivertest.NewReceiver(t).Break(down), delivertest.NewReceiver(t).Break(down)
	w := testbed.New(t, upgradeConfig, webhook("acme", acme, ""), webhook("globex", globex, "retry: [10ms]"),
		fmt.Sprintf("tenants: {acme: {caep: [{name: idp, url: %q, audience: idp}]}}", idp.URL),
		"providers: {hlr: {breaker: {min_calls: 4, cooldown: 1h}}}")
	n := w.Command("fuseline", "serve").BuiltFrom(release).Start()

	checkBreaker := storeOpenBreaker(n)
	checkDeadLetter := storeDeadLetter(n, globex)
	checkRevocation := storeRevocation(n, idp)
	stored := storeVerdicts(n)
	holds := listHolds(n)
	acme.Await(1)
	checkAudit := storeAudit(n, release)
	checkOrder := func() {} // a clean stop empties the lanes
	if killed {
		checkOrder = storeOrder(n)
		n.Kill()
	} else if code := n.Stop(); code != 0 {
		t.Fatalf("the release exited with %d", code)
	}

	refused := acme.Requests()
	for _, r := range []*delivertest.Receiver{acme, globex, idp} {
		r.Heal()
	}
	w.Sim.Clear(sim.All, "FR")
	n.BuiltFrom(testbed.WorkingTree).Start()

	for _, s := range stored {
		if got := strings.TrimSpace(string(n.Lookup(s.request.ID).Body)); got != s.newest() {
			t.Errorf("%s reads back as\n%s\nwant\n%s", s.request.ID, got, s.newest())
		}
		wantIdempotent(n, s.request, s.newest())
		wantFound(n, s.request.Phone, s.newest())
	}
	checkHolds(n, holds)
	checkOrder()
	checkBreaker()
	checkDeadLetter()
	checkRevocation()
	for _, s := range stored {
		for _, revision := range s.revisions {
			awaitWebhook(w, acme, revision)
		}
	}
	for _, before := range refused {
		w.Eventually("the webhook "+before.ID()+" under the same id", func() bool { return acceptedAgain(acme, before) })
	}
	checkAudit()
}

func acceptedAgain(r *delivertest.Receiver, before delivertest.Request) bool {
	return slices.ContainsFunc(r.Requests(), func(after delivertest.Request) bool {
		return after.Accepted && after.ID() == before.ID() && string(after.Body) == string(before.Body)
	})
}

// verification is a request, and the bytes of each revision of its verdict.
type verification struct {
	request   streams.Request
	revisions []string
}

func (v *verification) newest() string { return v.revisions[len(v.revisions)-1] }

// storeVerdicts leaves final verdicts and holds, and the outage that the holds wait for.
func storeVerdicts(n *testbed.Node) (all []*verification) {
	next := func(v *verification, want string) {
		v.revisions = append(v.revisions, awaitVerdict(n, v.request.ID, len(v.revisions)+1, want))
	}
	ask := func(id, phone, feature, want string) *verification {
		v := &verification{request: streams.Request{ID: id, Phone: phone, Feature: feature, Metadata: json.RawMessage(`{"html":"<&>","big":9007199254740993}`)}}
		n.Verify(v.request)
		next(v, want)
		all = append(all, v)
		return v
	}
	ask("allowed", clean, "", "request ok allow final")
	ask("denied", swapped, "", "request vetoed deny final")
	ask("vetoed", forwarded, "login", "request vetoed hold")

	startOutage(n.World)
	revised := ask("revised", forwarded, "login", "request insufficient_signal allow")
	endOutage(n.World)
	next(revised, "recheck vetoed hold")
	settle(n, "revised", "deny")
	next(revised, "operator vetoed deny final")

	startOutage(n.World)
	ask("held-clean", clean, "payout", "request insufficient_signal hold")
	ask("held-swapped", swapped, "payout", "request insufficient_signal hold")
	ask("to-settle", clean, "payout", "request insufficient_signal hold")
	ask("open-clean", clean, "login", "request insufficient_signal allow")
	ask("open-swapped", swapped, "login", "request insufficient_signal allow")
	return all
}

// checkHolds brings the holds of storeVerdicts to their ends.
func checkHolds(n *testbed.Node, before []hold) {
	if after := listHolds(n); len(before) != 6 || !slices.Equal(after, before) {
		n.T.Fatalf("the holds are\n%+v\nwant these 6\n%+v", after, before)
	}
	settle(n, "to-settle", "step_up")
	awaitVerdict(n, "to-settle", 2, "operator insufficient_signal step_up final")

	n.Sim.SetNumber(forwarded, sim.Number{}) // asking again must not release the veto
	endOutage(n.World)
	awaitVerdict(n, "held-clean", 2, "recheck ok allow final")
	awaitVerdict(n, "held-swapped", 2, "recheck vetoed deny final")
	awaitVerdict(n, "open-clean", 2, "recheck ok allow final")
	awaitVerdict(n, "open-swapped", 2, "recheck vetoed deny final")

	awaitVerdict(n, "vetoed", 1, "request vetoed hold")
	settle(n, "vetoed", "allow")
	awaitVerdict(n, "vetoed", 2, "operator vetoed allow final")
	n.Eventually("every hold to end", func() bool { return len(listHolds(n)) == 0 })
}

// storeOrder leaves an order in its lane, with every provider hanging.
func storeOrder(n *testbed.Node) (check func()) {
	const frenchNumber = "+33612345678"
	n.Sim.SetNumber(frenchNumber, sim.Number{SwappedAgo: time.Hour})
	n.Sim.Set(sim.All, "FR", sim.Behaviour{Hang: true})
	wantStatus(n.T, "the order", n.Submit(streams.Request{ID: "in-lane", Phone: frenchNumber}), http.StatusAccepted)
	n.Eventually("the order's calls", func() bool { return n.Sim.Calls(sim.All, "FR") > 0 })
	wantStatus(n.T, "the order's look-up", n.Lookup("in-lane"), http.StatusAccepted)
	return func() { awaitVerdict(n, "in-lane", 1, "request vetoed deny final") }
}

func storeOpenBreaker(n *testbed.Node) (check func()) {
	type breaker struct {
		Provider, Country, State, Since, Cause string
		RetryAt                                string `json:"retry_at"`
	}
	open := func() []breaker {
		return slices.DeleteFunc(adminList[breaker](n, "breakers", "breakers"), func(b breaker) bool { return b.State != "open" })
	}
	asked := 0
	ask := func() {
		asked++
		n.Verify(streams.Request{Phone: fmt.Sprintf("+49151234%05d", asked)})
	}
	n.Sim.Set(sim.HLR, "DE", failing)
	n.Eventually("a breaker to open", func() bool { ask(); return len(open()) > 0 })
	n.Sim.Clear(sim.HLR, "DE")
	before := open()
	return func() {
		calls := n.Sim.Calls(sim.HLR, "DE")
		ask()
		if after := open(); !slices.Equal(after, before) || n.Sim.Calls(sim.HLR, "DE") != calls {
			n.T.Errorf("open are %+v, want %+v; %d calls went through", after, before, n.Sim.Calls(sim.HLR, "DE")-calls)
		}
	}
}

func storeDeadLetter(n *testbed.Node, r *delivertest.Receiver) (check func()) {
	type deadLetter struct {
		ID, Type, Cause string
		Tries           int
		DiedAt          string `json:"died_at"`
		ExpiresAt       string `json:"expires_at"`
	}
	deadLetters := func() []deadLetter {
		return adminList[deadLetter](n, "webhooks/dead-letters?endpoint=globex/main", "deliveries")
	}
	answer := n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{Phone: clean})
	wantStatus(n.T, "globex's request", answer, http.StatusOK)
	n.Eventually("a dead letter", func() bool { return len(deadLetters()) == 1 })
	before := deadLetters()
	return func() {
		if after := deadLetters(); !slices.Equal(after, before) {
			n.T.Fatalf("the dead letters are %+v, want %+v", after, before)
		}
		n.Operate("webhooks", "replay", "globex/main", before[0].ID, "--reason", "it is back")
		if got := awaitWebhook(n.World, r, strings.TrimSpace(string(answer.Body))); got.ID() != before[0].ID {
			n.T.Errorf("the dead letter %s was replayed as %s", before[0].ID, got.ID())
		}
	}
}

func storeRevocation(n *testbed.Node, idp *delivertest.Receiver) (check func()) {
	revocation := streams.Revocation{ID: "stolen", Phone: "+447400123777"}
	wantStatus(n.T, "the revocation", n.Post("/v1/revocations", revocation), http.StatusAccepted)
	refused := idp.Await(1)[0]
	return func() {
		var keys jose.JSONWebKeySet
		must(n.T, json.Unmarshal(n.Get("/.well-known/jwks.json").Body, &keys))
		tokenID := func(r delivertest.Request) string {
			token, err := jwt.ParseSigned(string(r.Body), []jose.SignatureAlgorithm{jose.RS256})
			must(n.T, err)
			var claims jwt.Claims
			must(n.T, token.Claims(keys, &claims))
			return claims.ID
		}
		if before, after := tokenID(refused), tokenID(idp.AwaitAccepted(1)[0]); before == "" || after != before {
			n.T.Errorf("the token %q arrived as %q", before, after)
		}
		wantStatus(n.T, "another revocation under the id", n.Post("/v1/revocations", streams.Revocation{ID: "stolen", Phone: clean}), http.StatusConflict)
		wantStatus(n.T, "a repeat of the revocation", n.Post("/v1/revocations", revocation), http.StatusAccepted)
	}
}

func storeAudit(n *testbed.Node, release testbed.Source) (check func()) {
	t, dir := n.T, n.T.TempDir()
	ask := func(source testbed.Source, args ...string) string {
		return runFuseline(t, source, slices.Concat([]string{"audit"}, args, []string{"--admin-url", n.AdminURL, "--admin-token", testbed.OperatorToken})...)
	}
	save := func(name, text string) string {
		path := filepath.Join(dir, name)
		must(t, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	key, checkpoint := ask(release, "key"), save("checkpoint", ask(release, "checkpoint"))
	export, backup := ask(release, "export"), filepath.Join(dir, "backup")
	ask(release, "backup", "--out", backup)
	records := export[:strings.LastIndex(strings.TrimSpace(export), "\n")+1] // the last line is the proof
	for _, recordType := range []string{"breaker.transition", "verification.decided", "hold.placed", "operator.action", "revocation.accepted"} {
		if !strings.Contains(records, `"type":"`+recordType+`"`) {
			t.Fatalf("the release's export has no %s record:\n%s", recordType, export)
		}
	}

	// Whoever checks an export may have either version of the verifier.
	wantContinued := func(name, later string) {
		if !strings.HasPrefix(later, records) || strings.Contains(later, `"type":"audit.gap"`) {
			t.Errorf("the %s log does not go on from the release's without a gap:\n%s", name, later)
		}
		for _, verifier := range []testbed.Source{testbed.WorkingTree, release} {
			runFuseline(t, verifier, "audit", "verify", save(name, later), "--key", save("key", key), "--checkpoint", checkpoint)
		}
	}
	return func() {
		runFuseline(t, testbed.WorkingTree, "audit", "verify", save("export", export), "--key", save("key", key))

		n.Verify(streams.Request{ID: "after-the-upgrade", Phone: clean})
		var later string
		n.Eventually("a new record", func() bool {
			later = ask(testbed.WorkingTree, "export", "--checkpoint", checkpoint)
			return strings.Contains(later, `"id":"after-the-upgrade"`)
		})
		wantContinued("upgraded", later)

		n.Eventually("the log to link tenants", func() bool {
			return strings.Contains(ask(testbed.WorkingTree, "export"), `"type":"audit.linked"`)
		})
		since := time.Now().UTC().Format(time.RFC3339Nano)
		n.Verify(streams.Request{ID: "linked", Phone: clean})
		for from, want := range map[string]string{"": "NOT PROVED COMPLETE", since: "are all that the log holds for tenant"} {
			own := save("tenant", ask(testbed.WorkingTree, "export", "--tenant", "acme", "--from", from, "--checkpoint", checkpoint))
			if got := runFuseline(t, testbed.WorkingTree, "audit", "verify", own, "--key", save("key", key), "--checkpoint", checkpoint); !strings.Contains(got, want) {
				t.Errorf("a tenant's export from %q: %s", from, got)
			}
		}

		restored := t.TempDir()
		runFuseline(t, testbed.WorkingTree, "audit", "restore", backup, "--data-dir", restored)
		wantContinued("restored", runFuseline(t, testbed.WorkingTree, "audit", "export", "--data-dir", restored, "--checkpoint", checkpoint))
	}
}
