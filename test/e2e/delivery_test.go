package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const deliveryPhone = "+447400123456"

var deliverySecret = delivertest.Secret("current")

func deliveryHook(tenant string, r *delivertest.Receiver, more string) string {
	return fmt.Sprintf("tenants: {%s: {webhooks: [{name: main, url: %q, secret: %s, %s}]}}", tenant, r.URL+"/url-secret", deliverySecret, more)
}

// deliveryData checks a webhook with the official library, and gives its data.
func deliveryData(t *testing.T, r delivertest.Request, eventType string, secrets ...string) json.RawMessage {
	t.Helper()
	for _, secret := range secrets {
		verifier, err := standardwebhooks.NewWebhook(secret)
		if err == nil {
			err = verifier.Verify(r.Body, r.Header)
		}
		if err != nil {
			t.Fatalf("verify %s: %v", r.Body, err)
		}
	}
	var body struct {
		Type      string
		Timestamp time.Time
		Data      json.RawMessage
	}
	if err := json.Unmarshal(r.Body, &body); err != nil || body.Type != eventType || body.Timestamp.IsZero() {
		t.Fatalf("got %s, want a %s (%v)", r.Body, eventType, err)
	}
	return body.Data
}

func deliveryVerdict(t *testing.T, r delivertest.Request) streams.Verdict {
	t.Helper()
	return testbed.Response{Body: deliveryData(t, r, deliver.TypeVerdict, deliverySecret)}.Verdict()
}

func deliveryOutput[T any](t *testing.T, n *testbed.Node, args ...string) (output T) {
	t.Helper()
	text := n.Operate(append(append([]string{"webhooks"}, args...), "-o", "json")...)
	if err := json.Unmarshal([]byte(text), &output); err != nil {
		t.Fatalf("%v printed %s: %v", args, text, err)
	}
	return output
}

// deliveryStatus is that of the first endpoint.
func deliveryStatus(t *testing.T, n *testbed.Node) deliver.EndpointStatus {
	t.Helper()
	return deliveryOutput[deliver.Endpoints](t, n).Endpoints[0]
}

func deliveryKeepsSecrets(t *testing.T, n *testbed.Node, more ...string) {
	t.Helper()
	shown := n.Logs() + string(n.Admin(http.MethodGet, "/metrics", nil).Body) + strings.Join(more, "")
	for _, private := range []string{"url-secret", deliverySecret, deliveryPhone[1:], "ann@example.com"} {
		if strings.Contains(shown, private) {
			t.Errorf("%s is shown", private)
		}
	}
}

func TestWebhooksCarryTheVerdictUnchangedUnderBothSecrets(t *testing.T) {
	t.Parallel()
	r, previous := delivertest.NewReceiver(t), delivertest.Secret("previous")
	n := testbed.New(t, deliveryHook("acme", r, "previous_secret: "+previous)).Serve()
	const metadata = `{"html":"<&>","emoji":"🙂👩‍💻","big":9007199254740993,"huge":123456789012345678901234567890}`
	request := `{"id":"order.17","phone":"` + deliveryPhone + `","metadata":` + metadata + `}`
	answer := n.Post("/v1/verifications", request)
	data := deliveryData(t, r.Await(1)[0], deliver.TypeVerdict, deliverySecret, previous)
	if !bytes.Equal(data, bytes.TrimSpace(answer.Body)) || !bytes.Contains(data, []byte(metadata)) {
		t.Errorf("the caller got %s\nthe webhook got %s", answer, data)
	}

	n.Post("/v1/verifications", request)
	n.Verify(streams.Request{ID: "next", Phone: deliveryPhone})
	if v := deliveryVerdict(t, r.Await(2)[1]); v.ID != "next" {
		t.Errorf("a repeated request was delivered again: %+v", v)
	}
}

func TestEachRevisionIsAWebhookOfItsOwn(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t)
	w := testbed.New(t, deliveryHook("acme", r, "decisions: [hold, deny]"), "features: {payout: {posture: closed}}")
	n := w.Serve()
	n.Verify(streams.Request{ID: "allowed", Phone: deliveryPhone})
	w.Sim.Set(sim.All, sim.All, sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable})
	n.Verify(streams.Request{ID: "held", Phone: deliveryPhone, Feature: "payout"})
	r.Await(1)
	n.Operate("holds", "settle", "acme", "held", "deny", "--reason", "fraud")
	got := r.Await(2)
	first, second := deliveryVerdict(t, got[0]), deliveryVerdict(t, got[1])
	if first.Decision != "hold" || second.Decision != "deny" || second.Revision != 2 || got[0].ID() == got[1].ID() {
		t.Errorf("got %s as %s, then %s as %s", got[0].Body, got[0].ID(), got[1].Body, got[1].ID())
	}
}

func TestFiveThousandVerdictsWaitForADeadEndpointAcrossAKill(t *testing.T) {
	t.Parallel()
	const verdicts = 5000
	dead, well := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusServiceUnavailable)), delivertest.NewReceiver(t)
	// One provider is enough here. The retry schedule is the default one.
	n := testbed.New(t, deliveryHook("acme", dead, ""), deliveryHook("globex", well, ""), "providers: {vonage: null, hlr: null}").ServeBinary()
	var callers errgroup.Group
	callers.SetLimit(16)
	for i := range verdicts {
		callers.Go(func() error {
			answer := testbed.Response{Status: http.StatusTooManyRequests}
			for answer.Status == http.StatusTooManyRequests {
				time.Sleep(time.Duration(answer.Problem().RetryAfterMS) * time.Millisecond)
				answer = n.Post("/v1/verifications", streams.Request{ID: fmt.Sprint("v", i), Phone: deliveryPhone})
			}
			if answer.Status != http.StatusOK {
				return fmt.Errorf("verdict %d: %s", i, answer)
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		t.Fatal(err)
	}
	n.Eventually("the whole backlog", func() bool { return deliveryStatus(t, n).Backlog == verdicts })

	n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{ID: "other", Phone: deliveryPhone})
	if v := deliveryVerdict(t, well.Await(1)[0]); v.ID != "other" {
		t.Errorf("the other tenant got %+v", v)
	}
	if status, tries := deliveryStatus(t, n), len(dead.Requests()); status.State != deliver.StateFailing || status.Backlog != verdicts || tries > verdicts/20 {
		t.Errorf("the dead endpoint got %d requests, and is %+v", tries, status)
	}

	n.Kill()
	n.Start()
	dead.Heal()
	dead.AwaitAccepted(verdicts / 5)
	n.Kill() // and again, in the middle of the drain
	n.Start()
	n.Eventually("the backlog to drain", func() bool { return deliveryStatus(t, n).Backlog == 0 })
	arrived := map[string]string{}
	for _, r := range dead.AwaitAccepted(verdicts) {
		id := deliveryVerdict(t, r).ID
		if before, again := arrived[id]; again && before != r.ID() {
			t.Errorf("%s came as both %s and %s", id, before, r.ID())
		}
		arrived[id] = r.ID()
	}
	if status := deliveryStatus(t, n); len(arrived) != verdicts || status.DeadLetters != 0 || status.State != deliver.StateOK {
		t.Errorf("%d of %d arrived; the endpoint is %+v", len(arrived), verdicts, status)
	}
	deliveryKeepsSecrets(t, n)
}

func TestAnOperatorMendsAnEndpointAndReplaysTwice(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
	n := testbed.New(t, deliveryHook("acme", r, "retry: [10ms]")).Serve()
	var printed []string
	shows := func(want string, args ...string) {
		t.Helper()
		printed = append(printed, n.Operate(append([]string{"webhooks"}, args...)...))
		if got := printed[len(printed)-1]; !strings.Contains(got, want) {
			t.Errorf("webhooks %v printed\n%s\nwant %q in it", args, got, want)
		}
	}
	n.Verify(streams.Request{ID: "first", Phone: deliveryPhone})
	n.Eventually("a dead letter", func() bool { s := deliveryStatus(t, n); return s.DeadLetters == 1 && s.Backlog == 0 })
	id := r.Requests()[0].ID()
	shows(deliver.CauseExhausted, "dead-letters", "acme/main")
	shows("HTTP 500", "attempts", "acme/main", id)
	shows("There are none", "backlog")
	if _, _, code := n.CLI("webhooks", "test", "acme/main", "--admin-url", "$ADMIN_URL", "--admin-token", testbed.OperatorToken); code != 1 {
		t.Errorf("a test that failed exited with %d", code)
	}

	r.Break(delivertest.Status(http.StatusGone))
	n.Verify(streams.Request{ID: "second", Phone: deliveryPhone})
	n.Eventually("another dead letter", func() bool { return deliveryStatus(t, n).DeadLetters == 2 })
	shows("disabled")

	r.Heal()
	shows("delivered (HTTP 202)", "test", "acme/main")
	shows("Dead letters: 2.", "enable", "acme/main", "--reason", "mended")
	for range 2 {
		shows("Queued for acme/main: 1.", "replay", "acme/main", id, "--reason", "asked for")
	}
	for _, again := range r.AwaitAccepted(3)[1:] {
		if again.ID() != id || !bytes.Equal(again.Body, r.Requests()[0].Body) || deliveryVerdict(t, again).ID != "first" {
			t.Errorf("replayed as %s %s", again.ID(), again.Body)
		}
	}
	n.Eventually("the replays to end", func() bool { return deliveryStatus(t, n).Backlog == 0 })
	shows("Queued for acme/main: 1.", "replay", "acme/main", "--from", "1h", "--undelivered", "--reason", "the rest")
	if v := deliveryVerdict(t, r.AwaitAccepted(4)[3]); v.ID != "second" {
		t.Errorf("the range sent %+v", v)
	}
	deliveryKeepsSecrets(t, n, printed...)
}
