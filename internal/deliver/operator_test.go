package deliver

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
)

func TestReplay(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "retry: [1ms]"))))
	f.publish("v", 3)
	dead := f.awaitDeadLetters(mainID, 3)
	replay := func(which Replay, want int) {
		t.Helper()
		which.Endpoint, which.Reason = mainID, "asked for"
		if got := ask[Replayed](f, "/replay", which); got.Replayed != want {
			t.Fatalf("%+v replayed %d, want %d", which, got.Replayed, want)
		}
	}

	replay(Replay{ID: dead[0].ID}, 1)
	if again := f.awaitDeadLetters(mainID, 3)[0]; again.Tries != 4 || again.Replays != 1 || !again.DeliveredAt.IsZero() {
		t.Errorf("after a replay that failed: %+v", again)
	}

	r.Heal()
	replay(Replay{ID: dead[0].ID}, 1)
	replay(Replay{ID: dead[0].ID}, 1)
	twice := r.AwaitAccepted(2)
	if twice[0].ID() != dead[0].ID || twice[1].ID() != dead[0].ID || !bytes.Equal(twice[0].Body, twice[1].Body) || !verifies(t, secret, twice[1]) {
		t.Errorf("replayed twice, it came as %+v", twice)
	}
	f.awaitDrained(mainID)
	replay(Replay{From: dead[1].CreatedAt.Format(time.RFC3339Nano), To: dead[2].CreatedAt.Format(time.RFC3339Nano)}, 1)
	f.awaitDrained(mainID)
	replay(Replay{From: "1h", Undelivered: true}, 1)
	if got := r.AwaitAccepted(4); got[2].ID() != dead[1].ID || got[3].ID() != dead[2].ID {
		t.Errorf("the ranges sent %s and %s", got[2].ID(), got[3].ID())
	}

	if cut := ask[Deliveries](f, "/dead-letters?limit=2", nil); len(cut.Deliveries) != 2 || !cut.More {
		t.Errorf("limit=2 gave %+v", cut)
	}
	if actions := f.records(records.TypeOperator); len(actions) != 5 || !strings.Contains(actions[0], `"operator":"oncall","action":"webhooks.replay"`) {
		t.Errorf("recorded %v", actions)
	}
}

func TestAJobInANewerFormatHidesNoOther(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusInternalServerError))
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "retry: [1ms]"))))
	laterRelease := jobs.NewStore(f.bus)
	laterRelease.Declare(kindDeadLetter, 2)
	must(t, laterRelease.Create(t.Context(), jobs.Job{
		Kind: kindDeadLetter, Queue: mainID, Key: "newer", Due: time.Now().Add(time.Hour), Format: 2, State: []byte("{}"),
	}))
	f.publish("v", 1)
	if dead := f.awaitDeadLetters(mainID, 2); len(dead) != 1 || dead[0].Event != "v0" {
		t.Errorf("listed %+v", dead)
	}
	if got := ask[Replayed](f, "/replay", Replay{Endpoint: mainID, All: true, Reason: "back"}); got.Replayed != 1 {
		t.Errorf("replayed %+v", got)
	}
	if res := f.request(operatorToken, "/dead-letters?endpoint="+mainID+"&id=newer", nil); res.Code/100 != 5 {
		t.Errorf("asked for by id, it gave %d %s", res.Code, res.Body)
	}
}

func TestATestEventIsSignedAndReportsTheAnswer(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t)
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, "events: [call.completed]"))))
	if got := ask[Attempt](f, "/test", Action{mainID, "set-up"}); got.Status != http.StatusAccepted || got.Error != "" {
		t.Errorf("got %+v", got)
	}
	if sent := r.Await(1)[0]; !verifies(t, secret, sent) || !bytes.Contains(sent.Body, []byte(`"type":"webhook.test"`)) {
		t.Errorf("sent %s", sent.Body)
	}
	r.Break(delivertest.Status(http.StatusGone))
	if got := ask[Attempt](f, "/test", Action{mainID, "set-up"}); got.Error != "HTTP 410" {
		t.Errorf("got %+v", got)
	}
	if status := ask[Endpoints](f, "", nil).Endpoints[0]; status.State != StateOK || status.Backlog+status.DeadLetters != 0 {
		t.Errorf("a test left it %+v", status)
	}
}

func TestBadOperatorRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t)
	f := startFuser(t, bustest.NewServer(t), configOf(t, hooks(hook("main", r, ""))))
	for _, c := range []struct {
		token, path string
		body        any
		want        int
	}{
		{viewerToken, "", nil, 200},
		{viewerToken, "/test", Action{mainID, "why"}, 403},
		{viewerToken, "/enable", Action{mainID, "why"}, 403},
		{viewerToken, "/replay", Replay{Endpoint: mainID, All: true, Reason: "why"}, 403},
		{operatorToken, "/test", Action{Endpoint: mainID}, 400},
		{operatorToken, "/enable", Action{Reason: "why"}, 400},
		{operatorToken, "/enable", Action{"acme/typo", "why"}, 404},
		{operatorToken, "/replay", Replay{Endpoint: mainID, Reason: "why"}, 400},
		{operatorToken, "/replay", Replay{Endpoint: mainID, Reason: "why", ID: "msg_1", All: true}, 400},
		{operatorToken, "/replay", Replay{Endpoint: mainID, Reason: "why", From: "1h", All: true}, 400},
		{operatorToken, "/replay", Replay{Endpoint: mainID, Reason: "why", From: "1/2/26"}, 400},
		{operatorToken, "/replay", Replay{Endpoint: mainID, Reason: "why", ID: "msg_1"}, 404},
		{operatorToken, "/deliveries?limit=0", nil, 400},
		{operatorToken, "/dead-letters?endpoint=acme/typo", nil, 404},
	} {
		if res := f.request(c.token, c.path, c.body); res.Code != c.want {
			t.Errorf("%s %+v: got %d %s, want %d", c.path, c.body, res.Code, res.Body, c.want)
		}
	}
	if sent, recorded := r.Requests(), f.records(records.TypeOperator); len(sent)+len(recorded) > 0 {
		t.Errorf("sent %v, recorded %v", sent, recorded)
	}
}
