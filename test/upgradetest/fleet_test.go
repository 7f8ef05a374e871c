//go:build !race

package upgradetest

import (
	"fmt"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAMixedFleetGivesVerdictsAndEndsHolds(t *testing.T) {
	t.Parallel()
	for _, release := range builtReleases(t) {
		for _, mix := range []struct{ ingest, fuser testbed.Source }{{release, testbed.WorkingTree}, {testbed.WorkingTree, release}} {
			t.Run(fmt.Sprintf("%s ingest with %s fuser", mix.ingest, mix.fuser), func(t *testing.T) {
				t.Parallel()
				testMixedFleet(t, mix.ingest, mix.fuser)
			})
		}
	}
}

func testMixedFleet(t *testing.T, ingestSource, fuserSource testbed.Source) {
	receiver := delivertest.NewReceiver(t)
	w := testbed.New(t, policy, webhook("acme", receiver, ""))
	natsURL := bustest.NewServer(t).URL()
	role := func(name string, source testbed.Source) *testbed.Node {
		return w.Command(name, "--nats-url", natsURL).BuiltFrom(source)
	}
	ingest, fuser, replacement := role("ingest", ingestSource), role("fuser", fuserSource), role("fuser", ingestSource)
	fuser.Start()
	ingest.Start()
	want := func(id string, revision int, gist string) string {
		t.Helper()
		verdict := awaitVerdict(ingest, id, revision, gist)
		awaitWebhook(w, receiver, verdict)
		return verdict
	}
	ask := func(request streams.Request, gist string) {
		t.Helper()
		ingest.Verify(request)
		wantIdempotent(ingest, request, want(request.ID, 1, gist))
	}

	ask(streams.Request{ID: "allowed", Phone: clean}, "request ok allow final")
	ask(streams.Request{ID: "denied", Phone: swapped}, "request vetoed deny final")

	startOutage(w)
	ask(streams.Request{ID: "held-clean", Phone: clean, Feature: "payout"}, "request insufficient_signal hold")
	ask(streams.Request{ID: "held-swapped", Phone: swapped, Feature: "payout"}, "request insufficient_signal hold")
	ask(streams.Request{ID: "open-swapped", Phone: swapped, Feature: "login"}, "request insufficient_signal allow")
	ask(streams.Request{ID: "to-settle", Phone: clean, Feature: "payout"}, "request insufficient_signal hold")
	if holds := listHolds(ingest); len(holds) != 4 {
		t.Fatalf("the ingest lists %+v, want 4 holds", holds)
	}
	settle(ingest, "to-settle", "deny")
	want("to-settle", 2, "operator insufficient_signal deny final")
	endOutage(w)
	want("held-clean", 2, "recheck ok allow final")
	want("held-swapped", 2, "recheck vetoed deny final")
	want("open-swapped", 2, "recheck vetoed deny final")

	// Fusers of both versions share the holds, so each must end what the other placed.
	startOutage(w)
	ask(streams.Request{ID: "handed-over", Phone: swapped, Feature: "payout"}, "request insufficient_signal hold")
	fuser.Stop()
	endOutage(w)
	replacement.Start()
	want("handed-over", 2, "recheck vetoed deny final")
	w.Eventually("every hold to end", func() bool { return len(listHolds(ingest)) == 0 })
}
