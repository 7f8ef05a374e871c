package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// Not parallel: the ten seconds are a promise, and should be the service's to spend.
func TestEveryAcceptedIDGetsOneVerdictThroughKills(t *testing.T) {
	n := testbed.New(t, "tenants: {acme: {keys: [{secret: "+testbed.Key+", history: true}]}}").ServeBinary()
	fed := followFeed(n)
	n.Sim.Set(sim.All, sim.All, sim.Behaviour{Latency: 20 * time.Millisecond, Sigma: 0.5})
	var (
		mu       sync.Mutex
		accepted = map[string]string{} // by id: the verdict that its caller got, if any
		sent     atomic.Int64
	)
	for round := range 3 {
		load, stop := context.WithCancel(t.Context())
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				for load.Err() == nil {
					request := streams.Request{ID: fmt.Sprint("id-", sent.Add(1)), Phone: cleanNumber}
					resp, verdict := n.Post("/v1/verifications", request, "Prefer", []string{"respond-async", "wait"}[min(caller%4, 1)]), ""
					if resp.Status == http.StatusOK {
						verdict = string(resp.Body)
					} else if resp.Status != http.StatusAccepted {
						continue
					}
					mu.Lock()
					accepted[request.ID] = verdict
					mu.Unlock()
				}
			})
		}
		n.Eventually("load", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(accepted) > 300*(round+1)
		})
		n.Kill()
		stop()
		callers.Wait()

		restarted := time.Now()
		n.Start()
		for id := range accepted {
			n.Await(id, 1)
		}
		took := time.Since(restarted)
		if t.Logf("%d accepted ids had verdicts %v after the restart", len(accepted), took); took > 10*time.Second {
			t.Error("that is too long")
		}
	}
	for id, told := range accepted {
		if stored := n.Lookup(id); stored.Verdict().Revision != 1 || told != "" && told != string(stored.Body) {
			t.Fatalf("the caller got %s, and the store has %s", told, stored)
		}
	}
	n.Eventually("empty lanes", func() bool { return streamState(n, bus.StreamLanes).Msgs == 0 })

	// One follower has read through the kills, and one starts now. The last verdict ends both.
	n.Verify(streams.Request{ID: "last", Phone: cleanNumber})
	for _, fed := range []func(string) []streams.Verdict{followFeed(n), fed} {
		verdicts, seen := fed("last"), map[string]bool{}
		for _, v := range verdicts {
			if seen[v.ID] || v.Revision != 1 {
				t.Fatalf("the feed has %s again, as revision %d", v.ID, v.Revision)
			}
			seen[v.ID] = true
		}
		for id := range accepted {
			if !seen[id] {
				t.Fatalf("the feed lacks %s", id)
			}
		}
		if stored := everStored(n, bus.StreamVerdicts); stored != uint64(len(verdicts)) {
			t.Errorf("%d verdicts were stored for the feed's %d ids", stored, len(verdicts))
		}
	}
}

// followFeed reads the feed with the Go client, for the rest of the test. It gives a
// function that waits for an id to be the newest there, and gives all that was read.
func followFeed(n *testbed.Node) (upTo func(id string) []streams.Verdict) {
	c, err := client.New(client.Config{Key: testbed.Key, URLs: []string{n.URL}})
	if err != nil {
		n.T.Fatal(err)
	}
	var (
		following sync.WaitGroup
		mu        sync.Mutex
		fed       []streams.Verdict
	)
	n.T.Cleanup(following.Wait)
	following.Go(func() {
		defer c.Close()
		for page, err := range c.Feed(n.T.Context(), streams.Feed{Limit: streams.MaxPageLimit}) {
			if err != nil {
				if n.T.Context().Err() == nil {
					n.T.Errorf("the feed ended: %v", err)
				}
				return
			}
			mu.Lock()
			fed = append(fed, page.Verdicts...)
			mu.Unlock()
		}
	})
	return func(id string) (all []streams.Verdict) {
		n.Eventually(id+" in the feed", func() bool {
			mu.Lock()
			defer mu.Unlock()
			all = fed
			return len(all) > 0 && all[len(all)-1].ID == id
		})
		return all
	}
}

func TestSIGTERMGoesUnreadyAndFinishesWhatWasAccepted(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).ServeBinary()
	conn := n.Connect("acme", testbed.Key)
	n.Sim.Set(sim.All, sim.All, sim.Behaviour{Hang: true})
	answers := make(chan testbed.Response, 2)
	go func() { answers <- n.Post("/v1/verifications", streams.Request{Phone: cleanNumber}) }()
	go func() {
		answers <- testbed.Request(conn, streams.SubjectVerify, testbed.Key, streams.Request{Phone: cleanNumber})
	}()
	n.Submit(streams.Request{ID: "async", Phone: cleanNumber})
	n.Eventually("the calls", func() bool { return n.Sim.Calls(sim.All, sim.All) == 9 })

	n.Signal(syscall.SIGTERM)
	n.Eventually("/readyz to fail", func() bool { return n.Admin(http.MethodGet, "/readyz", nil).Status == http.StatusServiceUnavailable })
	n.Sim.Clear(sim.All, sim.All)
	for range 2 {
		wantGist(t, (<-answers).Verdict(), "ok allow twilio=live vonage=live hlr=live")
	}
	if code := n.Wait(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if resp := n.Start().Lookup("async"); resp.Status != http.StatusOK || n.Sim.Calls(sim.All, sim.All) != 9 {
		t.Errorf("after the restart: %s, with %d calls", resp, n.Sim.Calls(sim.All, sim.All))
	}
}

func TestSIGHUPSwapsTheConfigOrKeepsIt(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).ServeBinary()
	const newKey = "initech-key-0123456789abcdef"
	n.Configure("features: {default: {veto: {roaming: deny}}}\ntenants: {initech: {keys: [{secret: " + newKey + ", classes: [p2]}]}}")
	n.Signal(syscall.SIGHUP)
	roaming := streams.Request{Phone: ukPrefix + sim.EndRoaming}
	n.Eventually("the new policy", func() bool { return n.Verify(roaming).Decision == "deny" })
	if resp := testbed.Request(n.Connect("initech", newKey), streams.SubjectVerify, newKey, roaming); resp.Verdict().Class != "p2" {
		t.Errorf("the new tenant: %s", resp)
	}

	n.Configure("features: {default: {postrue: open}}")
	n.Signal(syscall.SIGHUP)
	n.Eventually("the reason", func() bool { return strings.Contains(n.Logs(), "postrue") })
	if n.Verify(roaming).Decision != "deny" || n.Metric("fuseline_config_last_reload_successful") != 0 {
		t.Error("a bad file changed the policy, or went unreported")
	}
}

func TestRolesStartInAnyOrderAndRideOutNATS(t *testing.T) {
	t.Parallel()
	w, server := testbed.New(t), bustest.NewServer(t)
	ingest, url := w.Command("ingest", "--nats-url", server.URL()), server.URL()
	request := streams.Request{ID: "early", Phone: cleanNumber, DeadlineMS: 300}
	wantUnavailable := func() {
		t.Helper()
		w.Eventually("/readyz to blame NATS", func() bool { return strings.Contains(ingest.Get("/readyz").String(), "nats: not connected") })
		if resp := ingest.Submit(streams.Request{ID: "refused", Phone: cleanNumber}); resp.Problem().Code != "unavailable" || resp.Header.Get("Retry-After") != "1" {
			t.Errorf("without NATS: %s", resp)
		}
	}
	server.Stop()
	ingest.Launch()
	wantUnavailable()
	server.Start()
	w.Eventually("the ingest", ingest.Ready)

	if p := ingest.Post("/v1/verifications", request).Problem(); p.Code != "timeout" || p.ID != "early" {
		t.Fatalf("without a fuser: %+v", p)
	}
	w.Role("fuser", url)
	if v := ingest.Await("early", 1); v.Cause != "request" || w.Sim.Calls(sim.Twilio, sim.All) > 1 {
		t.Errorf("the request that timed out: %+v", v)
	}

	server.Stop()
	wantUnavailable()
	server.Start()
	w.Eventually("verdicts", func() bool {
		return ingest.Post("/v1/verifications", streams.Request{Phone: cleanNumber}).Status == http.StatusOK
	})
	if resp := ingest.Lookup("refused"); resp.Status != http.StatusNotFound {
		t.Errorf("a request that got a 503: %s", resp)
	}
}

func TestASecondServerLeavesTheDataFolderAlone(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).ServeBinary()
	second := n.Command("fuseline", "serve")
	if second.Launch(); second.Wait() != 1 || !strings.Contains(second.Logs(), "another process") {
		t.Errorf("the second server: %s", second.Logs())
	}
}

func TestARoleThatCannotStartEndsTheProcessWithItsError(t *testing.T) {
	t.Parallel()
	w := testbed.New(t)
	folder := filepath.Join(w.DataDir, "audit")
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "FORMAT"), []byte("99\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	// With an external server, the ingest is made before the auditor finds the folder.
	n := w.Command("fuseline", "serve", "--nats-url", bustest.NewServer(t).URL())
	if n.Launch(); n.Wait() != 1 || !strings.Contains(n.Logs(), "newer release") {
		t.Errorf("serve logged %s", n.Logs())
	}
}

func TestNumbersAndSecretsStayOutOfLogsMetricsAndErrors(t *testing.T) {
	t.Parallel()
	const marker, secret = "7400555142", "marker-secret-0123456789"
	closed := httptest.NewServer(nil)
	closed.Close()
	n := testbed.New(t, operatorProvider, `
breaker: {min_calls: 1000, streak: {failures: 0}, cooldown: 1s}
features: {default: {audit: all}}
providers:
  twilio: {timeout: 300ms}
  vonage: {timeout: 300ms}
  hlr: {timeout: 300ms}
  operator: {timeout: 300ms}
  stranger: {type: vonage_number_insight, base_url: $SIM, weight: 0.1, timeout: 300ms, credentials: {key: `+secret+`, secret: `+secret+`}}
  gone: {type: twilio_lookup, base_url: `+closed.URL+`, weight: 0.1, credentials: {key: `+secret+`, secret: `+secret+`}}
`).Serve("--log.level", "debug")

	var seen strings.Builder
	for _, behaviour := range []sim.Behaviour{
		{}, {Hang: true}, {ErrorStatus: 200}, {ErrorStatus: 400}, {ErrorStatus: 500}, {RefusePackages: []string{sim.All}}, {SpentCredit: true}, {Throttle: true},
	} {
		behaviour.Echo = true
		n.Sim.Set(sim.All, sim.All, behaviour)
		v := n.Verify(streams.Request{Phone: "+44" + marker})
		fmt.Fprintln(&seen, v.Signals)
	}
	for _, body := range []string{`{"phone":"0` + marker + `"}`, `{"phone":44` + marker + `}`, `{"+44` + marker + `":1}`, `{"phone":"+44` + marker + `x"}`, `{"feature":"` + marker + `"}`} {
		fmt.Fprintln(&seen, n.Post("/v1/verifications", body), n.Send(http.MethodPost, n.URL+"/v1/verifications", secret, body))
	}
	fmt.Fprintln(&seen, n.Admin(http.MethodGet, "/metrics", nil), n.Admin(http.MethodGet, "/admin/v1/breakers", nil))
	js, err := n.Connect("fuseline", testbed.NATSPassword).JetStream()
	if err != nil {
		t.Fatal(err)
	}
	for _, stream := range []string{bus.StreamOutcomes, bus.StreamRecords} {
		for seq := range everStored(n, stream) {
			if msg, err := js.GetMsg(stream, seq+1); err == nil {
				fmt.Fprintln(&seen, msg.Subject, string(msg.Data))
			}
		}
	}
	n.Stop()
	seen.WriteString(n.Logs())

	if !strings.Contains(seen.String(), "fuseline_provider_outcomes_total") || !strings.Contains(seen.String(), bus.SubjectOutcomes) {
		t.Fatal("the metrics or the outcomes were not read")
	}
	for line := range strings.Lines(seen.String()) {
		for _, private := range []string{marker, secret, sim.Secret, testbed.Key, testbed.OperatorToken, testbed.NATSPassword, "PRIVATE KEY"} {
			if strings.Contains(line, private) {
				t.Errorf("%s is in: %s", private, line)
			}
		}
	}
}
