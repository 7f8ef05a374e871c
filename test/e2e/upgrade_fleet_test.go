//go:build !race

package e2e_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/replay"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAFleetWithAReleaseGivesVerdictsAndEndsHolds(t *testing.T) {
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
	w := testbed.New(t, upgradeConfig, webhook("acme", receiver, ""))
	natsURL := bustest.NewServer(t).URL()
	role := func(name string, source testbed.Source) *testbed.Node {
		return w.Command(name, "--nats-url", natsURL).BuiltFrom(source)
	}
	ingest, fuser, replacement := role("ingest", ingestSource), role("fuser", fuserSource), role("fuser", ingestSource)
	fuser.Start()
	ingest.Start()
	archivist := w.Role("archivist", natsURL)
	checkUntrimmed := watchTrim(w, natsURL)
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

	checkUntrimmed()
	wantFound(archivist, clean, awaitVerdict(ingest, "allowed", 1, "request ok allow final"))
	wantFound(archivist, swapped, awaitVerdict(ingest, "handed-over", 2, "recheck vetoed deny final"))
}

// watchTrim is called once an archivist has joined. The check waits for its next turn
// at the roster, when it would start to trim if the fleet had no released process.
func watchTrim(w *testbed.World, natsURL string) (check func()) {
	t, joined := w.T, time.Now()
	// The streams are left as the fleet has set them up.
	b, err := bus.Connect(natsURL, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(b.Close)
	w.Eventually("a connection to NATS", func() bool { return b.Connected() == nil })
	b.State, err = b.JS.KeyValue(t.Context(), "STATE")
	must(t, err)
	return func() {
		var roster bus.Roster
		w.Eventually("the archivist's next turn", func() bool {
			var err error
			roster, _, err = b.Roster(t.Context())
			must(t, err)
			for _, a := range roster.Archivists {
				return a.Seen.Sub(joined) > 3*time.Second
			}
			return false
		})
		var info *jetstream.StreamInfo
		w.Eventually("the stream to be bounded, which follows that turn", func() bool {
			stream, err := b.JS.Stream(t.Context(), bus.StreamVerdicts)
			must(t, err)
			info = stream.CachedInfo()
			return info.Config.MaxMsgs > 0
		})
		if roster.Trimming || info.State.FirstSeq != 1 {
			t.Errorf("the roster is %+v, and the stream starts at number %d", roster, info.State.FirstSeq)
		}
	}
}

func TestAReleasedFuserLeavesAnOrderWithRulesOrStagesToAnUpgradedOne(t *testing.T) {
	t.Parallel()
	for _, release := range testbed.Releases(t) {
		w, natsURL := testbed.New(t, upgradeConfig), bustest.NewServer(t).URL()
		released := w.Command("fuser", "--nats-url", natsURL).BuiltFrom(release).Start()
		w.Configure(upgradeConfig, `
features:
  ruled: {rules: [{name: abroad, when: "country == 'GB'", decision: deny}]}
  staged: {stages: [[twilio]]}`)
		ingest := w.Role("ingest", natsURL)
		for _, feature := range []string{"ruled", "staged"} {
			wantStatus(t, feature, ingest.Submit(streams.Request{ID: feature, Phone: clean, Feature: feature}), http.StatusAccepted)
		}
		w.Eventually("the release to refuse both twice, which shows that it left them in their lane", func() bool {
			return strings.Count(released.Logs(), "format 3: written by a newer release") >= 4
		})
		if calls := w.Sim.CallsAbout(sim.All, clean); calls != 0 {
			t.Errorf("the release made %d calls for orders that it cannot read", calls)
		}
		ingest.Verify(streams.Request{ID: "plain", Phone: swapped})
		awaitVerdict(ingest, "plain", 1, "request vetoed deny final")

		w.Role("fuser", natsURL)
		awaitVerdict(ingest, "ruled", 1, "request flagged deny final")
		awaitVerdict(ingest, "staged", 1, "request ok allow final")
	}
}

func TestAReleaseAndTheWorkingTreePayForAnIDOnce(t *testing.T) {
	t.Parallel()
	for _, release := range builtReleases(t) {
		w, natsURL := testbed.New(t, upgradeConfig), bustest.NewServer(t).URL()
		var ingests []*testbed.Node
		for _, source := range []testbed.Source{release, testbed.WorkingTree} {
			w.Command("fuser", "--nats-url", natsURL).BuiltFrom(source).Start()
			ingests = append(ingests, w.Command("ingest", "--nats-url", natsURL).BuiltFrom(source).Start())
		}
		for i := range 40 {
			request := streams.Request{ID: fmt.Sprint(i), Phone: fmt.Sprintf("+4915123%06d", i)}
			answers := make([]testbed.Response, 6)
			var callers sync.WaitGroup
			for j := range answers {
				callers.Go(func() { answers[j] = ingests[j%2].Post("/v1/verifications", request) })
			}
			callers.Wait()
			for _, answer := range answers {
				if answer.Status != http.StatusOK || answer.String() != answers[0].String() {
					t.Fatalf("got %s\nand %s", answer, answers[0])
				}
			}
			if calls := w.Sim.CallsAbout(sim.All, request.Phone); calls != 3 {
				t.Errorf("id %s was paid for with %d calls", request.ID, calls)
			}
		}
	}
}

func TestAReleasedFuserReadsOutcomesThatShareAMessage(t *testing.T) {
	t.Parallel()
	for _, release := range builtReleases(t) {
		w, server := testbed.New(t, "breaker: {min_calls: 30, cooldown: 1h, max_cooldown: 2h, streak: {failures: 0}}"), bustest.NewServer(t)
		released := w.Command("fuser", "--nats-url", server.URL()).BuiltFrom(release).Start()
		cfg, err := config.Load(w.ConfigPath, vendors.Types())
		must(t, err)
		b := server.Connect()
		view := breakers.NewView(breakers.Deps{
			ID: "new", Bus: b, Config: config.NewLive(cfg), Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
		})
		must(t, view.Prepare(t.Context()))
		bustest.Run(t, view.Run)

		permit := view.Check(sim.Vonage, "DE")
		for i := range 30 { // the last one opens it
			view.Report(1, breakers.Attempt{Permit: permit, Phone: fmt.Sprint(clean, i), Result: breakers.Failed})
		}
		w.Eventually("the breaker to open", func() bool { return !view.Check(sim.Vonage, "DE").Allowed })
		if last, err := b.Last(t.Context(), bus.StreamOutcomes, bus.SubjectOutcomes); err != nil || last.Sequence >= 30 {
			t.Errorf("the outcomes shared no message: %+v, %v", last, err)
		}
		var replayed replay.Result
		must(t, json.Unmarshal([]byte(released.Operate("replay", "--config", w.ConfigPath, "--from", "1h", "-o", "json")), &replayed))
		if all := replayed.Breakers; len(all) != 1 || len(all[0].Recorded) != 1 || !reflect.DeepEqual(all[0].Replayed, all[0].Recorded) {
			t.Errorf("the release's replay gives %+v", replayed)
		}
	}
}
