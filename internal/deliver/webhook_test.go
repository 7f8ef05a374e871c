package deliver

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/jobs"
)

const mainID = "acme/main"

func verifies(t *testing.T, secret string, r delivertest.Request) bool {
	t.Helper()
	verifier, err := standardwebhooks.NewWebhook(secret)
	must(t, err)
	return verifier.Verify(r.Body, r.Header) == nil
}

func TestARetryHasTheSameIDAndBytesAndAFreshSignature(t *testing.T) {
	t.Parallel()
	previous := delivertest.Secret("previous")
	r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusNotFound))
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "retry: [1s, 1s, 1s], previous_secret: "+previous))))
	const data = "{\"note\":\"<&> 🙂 \u2028 \\u003c\",\"big\":9007199254740993,\"exact\":1.10}"
	event := Event{Tenant: "acme", ID: "a.b", Type: TypeVerdict, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Data: []byte(data)}
	must(t, f.Publish(t.Context(), event))
	first := r.Await(1)[0]
	must(t, f.Publish(t.Context(), event))
	r.Heal()
	last := r.AwaitAccepted(1)[0]
	f.awaitDrained(mainID)
	if n := len(r.AwaitAccepted(1)); n != 1 {
		t.Errorf("published twice, it arrived %d times", n)
	}

	if want := `{"type":"verification.decided","timestamp":"2026-01-02T03:04:05Z","data":` + data + "}"; string(last.Body) != want {
		t.Errorf("got  %s\nwant %s", last.Body, want)
	}
	if first.ID() != last.ID() || strings.Contains(last.ID(), ".") || !bytes.Equal(first.Body, last.Body) {
		t.Errorf("%s %s was retried as %s %s", first.ID(), first.Body, last.ID(), last.Body)
	}
	if first.Header.Get("webhook-signature") == last.Header.Get("webhook-signature") || last.At.Sub(first.At) < time.Second {
		t.Errorf("the retry came after %v, signed %s", last.At.Sub(first.At), last.Header.Get("webhook-signature"))
	}
	for _, got := range []delivertest.Request{first, last} {
		if !verifies(t, secret, got) || !verifies(t, previous, got) || verifies(t, delivertest.Secret("other"), got) {
			t.Errorf("the signatures %q are not those of the two secrets", got.Header.Get("webhook-signature"))
		}
	}
}

func TestEndpointsGetOnlyWhatTheyAskFor(t *testing.T) {
	t.Parallel()
	all, calls, denials := delivertest.NewReceiver(t), delivertest.NewReceiver(t), delivertest.NewReceiver(t)
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(
		hook("all", all, ""), hook("calls", calls, "events: [call.completed]"), hook("denials", denials, "decisions: [deny]"))))
	for _, e := range []Event{
		{Tenant: "acme", ID: "1", Type: TypeVerdict, Decision: "allow"}, {Tenant: "acme", ID: "2", Type: TypeVerdict, Decision: "deny"},
		{Tenant: "acme", ID: "3", Type: TypeCall}, {Tenant: "other", ID: "4", Type: TypeCall},
	} {
		e.Data = []byte(e.ID)
		must(t, f.Publish(t.Context(), e))
	}
	for name, c := range map[string]struct {
		*delivertest.Receiver
		want string
	}{"all": {all, "123"}, "calls": {calls, "3"}, "denials": {denials, "23"}} {
		f.awaitDrained("acme/" + name)
		got := c.Requests()
		for _, r := range got {
			if !bytes.ContainsAny(r.Body[len(r.Body)-2:], c.want) {
				t.Errorf("%s got %s", name, r.Body)
			}
		}
		if len(got) != len(c.want) {
			t.Errorf("%s got %d events, want %d", name, len(got), len(c.want))
		}
	}
}

func TestEachFaultIsRetriedThenKeptAsADeadLetter(t *testing.T) {
	t.Parallel()
	elsewhere := delivertest.NewReceiver(t)
	faults := map[string]struct {
		fault http.HandlerFunc
		want  string
	}{
		"error":    {delivertest.Status(http.StatusInternalServerError), "HTTP 500"},
		"rejects":  {delivertest.Status(http.StatusBadRequest), "HTTP 400"},
		"redirect": {delivertest.Status(http.StatusTemporaryRedirect, "Location", elsewhere.URL), "HTTP 307: redirects are not followed"},
		"hangs":    {delivertest.Hang, "timeout"},
		"drops":    {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "connection closed without an answer"},
		"headers":  {delivertest.Status(http.StatusOK, "X-Large", strings.Repeat("x", 2*maxResponseBytes)), "no valid HTTP answer"},
	}
	var each []string
	for name, c := range faults {
		settings := "retry: [10ms, 10ms]"
		if name == "hangs" {
			settings += ", timeout: 200ms"
		}
		each = append(each, hook(name, delivertest.NewReceiver(t).Break(c.fault), settings))
	}
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(each...)))
	f.publish("v", 1)
	for name, c := range faults {
		dead := f.awaitDeadLetters("acme/"+name, 1)[0]
		if dead.Tries != 3 || dead.Attempts[2].Error != c.want || dead.Cause != CauseExhausted || dead.Event != "v0" {
			t.Errorf("%s: got %+v, want 3 tries ending in %q", name, dead, c.want)
		}
	}
	if n := len(elsewhere.Requests()); n > 0 {
		t.Errorf("the redirect was followed %d times", n)
	}
}

func TestAnEndlessResponseIsCutShort(t *testing.T) {
	t.Parallel()
	floods := delivertest.NewReceiver(t).Break(func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	})
	stalls := delivertest.NewReceiver(t).Break(func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		delivertest.Hang(w, r)
	})
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("floods", floods, ""), hook("stalls", stalls, ""))))
	f.publish("v", 1)
	f.awaitDeadLetters("acme/floods", 0)
	f.awaitDeadLetters("acme/stalls", 0)
	if a, b := len(floods.Requests()), len(stalls.Requests()); a != 1 || b != 1 {
		t.Errorf("a 200 was sent %d and %d times", a, b)
	}
}

func TestRetryAfterPausesTheEndpoint(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusTooManyRequests, "Retry-After", "2"))
		f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "retry: ["+strings.Repeat("10ms, ", 15)+"10ms]"))))
		f.publish("first", 1)
		first := r.Await(1)[0]
		bustest.Eventually(t, "the attempt", func() bool { return ask[Deliveries](f, "/deliveries", nil).Deliveries[0].Tries > 0 })
		r.Heal()
		f.publish("second", 1)
		for _, got := range r.AwaitAccepted(2) {
			if waited := got.At.Sub(first.At); waited < 2*time.Second {
				t.Errorf("sent after %v", waited)
			}
		}
	})
}

func TestJitterSpreadsWithinAFifth(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 100 {
		pause := jitter(5 * time.Second)
		if seen[pause] = true; pause < 5*time.Second || pause > 6*time.Second {
			t.Fatalf("5s became %v", pause)
		}
	}
	if len(seen) < 50 {
		t.Errorf("only %d different pauses in 100", len(seen))
	}
}

func TestADeadEndpointIsLeftAloneAndDrainsWhenItIsBack(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		const events = 400
		dead, hung := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusBadGateway)), delivertest.NewReceiver(t).Break(delivertest.Hang)
		well := delivertest.NewReceiver(t)
		server := bustest.NewServer(t)
		cfg := configOf(t, hooks(hook("main", dead, "retry: [1s, 1h]"), hook("hung", hung, ""), hook("well", well, "")))
		cfg.Tenants["acme"].Webhooks[1].Timeout = time.Hour
		f := startFuser(t, server, cfg)
		f.publish("v", events)
		well.AwaitAccepted(events)
		status := f.awaitEndpoint(mainID, "failing", func(s EndpointStatus) bool { return s.State == StateFailing })
		if status.Backlog != events || status.Error != "HTTP 502" {
			t.Errorf("got %+v", status)
		}
		if n := len(hung.Requests()); n > webhookSeats {
			t.Errorf("the hung endpoint has %d requests", n)
		}

		f.stop()
		before := len(dead.Requests())
		if before > events/2 {
			t.Errorf("the dead endpoint got %d requests", before)
		}
		startFuser(t, server, cfg)
		if probes := dead.Await(before + 2)[before:]; probes[1].At.Sub(probes[0].At) < time.Second {
			t.Errorf("after a restart, requests came %v apart", probes[1].At.Sub(probes[0].At))
		}
		dead.Heal()
		if n := distinct(dead.AwaitAccepted(events)); n != events {
			t.Errorf("%d different deliveries arrived, want %d", n, events)
		}
		hung.Heal()
	})
}

func TestOneBadEventKeepsToItsScheduleAndSlowsNoOther(t *testing.T) {
	t.Parallel()
	bad, err := webhookOf(verdict("bad0"))
	must(t, err)
	r := delivertest.NewReceiver(t).Break(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("webhook-id") == bad.ID {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "retry: ["+strings.Repeat("5ms, ", 9)+"1h]"))))
	f.publish("bad", 1)
	bustest.Eventually(t, "ten tries", func() bool { return ask[Deliveries](f, "/deliveries", nil).Deliveries[0].Tries == 10 })
	f.awaitEndpoint(mainID, "ok", func(s EndpointStatus) bool {
		if s.State != StateOK {
			t.Fatalf("one event made it %s", s.State)
		}
		return true
	})
	f.publish("good", 20)
	f.awaitEndpoint(mainID, "only the bad one", func(s EndpointStatus) bool { return s.Backlog == 1 })
	if next := ask[Deliveries](f, "/deliveries", nil).Deliveries[0].NextAttemptAt; time.Until(next) < 50*time.Minute {
		t.Errorf("its next attempt is at %v", next)
	}
}

func TestANewEventDoesNotWaitBehindRejectedOnes(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		good, err := webhookOf(verdict("good0"))
		must(t, err)
		r := delivertest.NewReceiver(t).Break(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("webhook-id") != good.ID {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "retry: [1s, 1h]"))))
		f.publish("first", failingAfter)
		f.awaitEndpoint(mainID, "failing", func(s EndpointStatus) bool { return s.State == StateFailing })
		f.publish("more", 50)
		f.publish("good", 1)
		bustest.Eventually(t, "the index", func() bool { return f.runner.Backlog(kindWebhook, mainID) >= failingAfter+50 })
		if next := r.Await(len(r.Requests()) + 3); !slices.ContainsFunc(next, func(r delivertest.Request) bool { return r.ID() == good.ID }) {
			t.Error("three more probes went to events that are rejected")
		}
	})
}

func TestOneBadEventDoesNotHideThatItsEndpointIsBack(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		bad, err := webhookOf(verdict("bad0"))
		must(t, err)
		good, err := webhookOf(verdict("good0"))
		must(t, err)
		r := delivertest.NewReceiver(t).Break(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("webhook-id") == bad.ID {
				w.WriteHeader(http.StatusBadRequest)
			}
		})
		f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "retry: [1s, 1h]"))))
		must(t, f.updateState(t.Context(), f.endpoints().byID[mainID], func(s *endpointState) { s.fail("HTTP 502") }))

		// Both failed during the outage, and the bad one is next on the schedule.
		for i, d := range []delivery{bad, good} {
			j := jobs.Job{Kind: kindWebhook, Queue: mainID, Key: d.ID, Due: time.Now().Add(time.Duration(i+1) * time.Hour)}
			must(t, setDelivery(&j, d))
			must(t, f.store.Create(t.Context(), j))
		}
		if got := r.Await(3); !slices.ContainsFunc(got, func(r delivertest.Request) bool { return r.ID() == good.ID }) {
			t.Error("every probe was the bad event")
		}
	})
}

func TestGoneDisablesUntilAnOperatorEnables(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		r, channel := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusGone)), delivertest.NewReceiver(t)
		server := bustest.NewServer(t)
		cfg := configOf(t, hooks(hook("main", r, "")), fmt.Sprintf("alerts: [{type: slack, url: %q}]", channel.URL))
		f := startFuser(t, server, cfg)
		f.publish("first", 1)
		f.awaitDeadLetters(mainID, 1)
		other := startFuser(t, server, cfg)
		other.publish("second", 2)
		if dead := f.awaitDeadLetters(mainID, 3); dead[2].Cause != CauseDisabled || len(r.Requests()) != 1 {
			t.Errorf("after a 410: %d requests, and %+v", len(r.Requests()), dead)
		}
		if told := string(channel.Await(1)[0].Body); !strings.Contains(told, "[FIRING] Endpoint acme/main is disabled (HTTP 410)") {
			t.Errorf("the operator was told %s", told)
		}
		if res := f.request(operatorToken, "/replay", Replay{Endpoint: mainID, All: true, Reason: "back"}); res.Code != http.StatusBadRequest {
			t.Errorf("a replay while disabled: %d %s", res.Code, res.Body)
		}

		r.Heal()
		if status := ask[EndpointStatus](f, "/enable", Action{mainID, "back"}); status.State != StateOK {
			t.Errorf("enabled, it is %+v", status)
		}
		other.publish("third", 1)
		r.AwaitAccepted(1)
		ask[Replayed](f, "/replay", Replay{Endpoint: mainID, All: true, Reason: "back"})
		if n := distinct(r.AwaitAccepted(4)); n != 4 {
			t.Errorf("%d different deliveries arrived, want 4", n)
		}
		if told := string(channel.Await(2)[1].Body); !strings.Contains(told, "[RESOLVED] Endpoint acme/main") {
			t.Errorf("the operator was then told %s", told)
		}
	})
}

func TestLastingFailureDisables(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
		f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, ""))))
		main := f.endpoints().byID[mainID]
		must(t, f.updateState(t.Context(), main, func(s *endpointState) { s.FailingSince = time.Now().Add(-main.retrySpan() - time.Minute) }))
		f.publish("v", 3)
		f.awaitDeadLetters(mainID, 3)
		f.awaitCondition("endpoint_disabled/acme/main", true)
	})
}

func TestReachingTheBoundsIsReported(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
		f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "max_backlog: 6, retry: [1s, 1h]"))))
		for i := range 15 {
			f.publish(fmt.Sprint(i, "-"), 1)
			bustest.Eventually(t, "the index", func() bool {
				return f.runner.Backlog(kindWebhook, mainID)+f.runner.Backlog(kindDeadLetter, mainID) == min(i+1, 12)
			})
		}
		f.awaitEndpoint(mainID, "both bounds", func(s EndpointStatus) bool {
			return s.Backlog == 6 && s.DeadLetters == 6 && !s.FullSince.IsZero() && !s.DroppingSince.IsZero()
		})
		if dropped := testutil.ToFloat64(f.metrics.results.WithLabelValues(mainID, resultDropped)); dropped != 3 {
			t.Errorf("%v counted as dropped, want 3", dropped)
		}
		f.awaitCondition("backlog_full/acme/main", true)
		f.awaitCondition("dead_letters_full/acme/main", true)
		if got := ask[Replayed](f, "/replay", Replay{Endpoint: mainID, All: true, Reason: "too soon"}); got != (Replayed{Left: 6}) {
			t.Errorf("a replay into a full backlog: %+v", got)
		}
		r.Heal()
		r.AwaitAccepted(6)
		f.awaitDrained(mainID)

		// Delivered copies must not keep out the events that are still owed.
		ask[Replayed](f, "/replay", Replay{Endpoint: mainID, All: true, Reason: "back"})
		r.AwaitAccepted(12)
		f.awaitCondition("backlog_full/acme/main", false)
		f.awaitCondition("dead_letters_full/acme/main", false)
	})
}

func TestADeadEndpointLeavesTheOthersTheirShareOfTheStore(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
	cfg := configOf(t, hooks(hook("main", r, "retry: [1h], decisions: [allow]"), hook("late", r, "retry: [1h], decisions: [deny]")))
	cfg.Tenants = map[string]*config.Tenant{"acme": cfg.Tenants["acme"], "globex": {Name: "globex", Webhooks: cfg.Tenants["acme"].Webhooks[:1]}}
	f := startFuser(t, bustest.NewServer(t), cfg, func(o *fuserOptions) { o.capacity = 64 })
	stored := 0
	fill := func(tenant, decision string, events int) {
		for range events {
			stored++
			event := verdict(fmt.Sprint(stored))
			event.Tenant, event.Decision = tenant, decision
			must(t, f.Publish(t.Context(), event))
			bustest.Eventually(t, "the index", func() bool {
				return f.runner.Backlog(kindWebhook, "")+f.runner.Backlog(kindDeadLetter, "") == stored
			})
		}
	}
	fill("acme", "allow", 40)
	fill("acme", "deny", 14)
	fill("globex", "allow", 18)
	// A quarter is reserved for globex. Of the 48 that are left, a quarter is for acme's second endpoint.
	for id, want := range map[string][2]int{mainID: {36, 4}, "acme/late": {12, 2}, "globex/main": {16, 2}} {
		if got := [2]int{f.runner.Backlog(kindWebhook, id), f.runner.Backlog(kindDeadLetter, id)}; got != want {
			t.Errorf("%s has a backlog and dead letters of %v, want %v", id, got, want)
		}
	}
}

func TestABacklogFollowsAReload(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		old, moved := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusNotFound)), delivertest.NewReceiver(t)
		f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", old, "retry: [1h]"))))
		f.publish("v", 2)
		old.Await(2)
		f.config.Swap(configOf(t, hooks(hook("main", moved, "retry: [1h]"))))
		moved.AwaitAccepted(2)

		orphan, err := webhookOf(verdict("orphan"))
		must(t, err)
		orphan.CreatedAt = time.Now().Add(-2 * reloadSlack)
		must(t, f.enqueue(t.Context(), &endpoint{id: "acme/removed", kind: kindWebhook, maxBacklog: 1}, orphan))
		bustest.Eventually(t, "a dead letter", func() bool {
			dead := ask[Deliveries](f, "/dead-letters", nil).Deliveries
			return len(dead) == 1 && dead[0].Cause == CauseRemoved
		})
	})
}

func TestDeadLettersExpire(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusGone))
		f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "")), "retention: {dead_letters: 1s}"))
		f.publish("v", 1)
		bustest.Eventually(t, "a dead letter", func() bool {
			return testutil.ToFloat64(f.metrics.results.WithLabelValues(mainID, resultDeadLetter)) == 1
		})
		f.awaitDeadLetters(mainID, 0)
	})
}
