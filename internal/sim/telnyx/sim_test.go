package telnyx_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	sim "github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/internal/voice/telnyx"
)

// behaviours is how each customer's call ends, if we hang up on those who do not.
var behaviours = map[string]string{
	"0101":               "valid 1, normal_clearing 200",
	sim.EndPressesTwo:    "valid 2, normal_clearing 200",
	sim.EndSilent:        "timeout , normal_clearing 200",
	sim.EndHangsUp:       "call_hangup , normal_clearing 200",
	sim.EndVoicemail:     "timeout , normal_clearing 200",
	sim.EndBusy:          "user_busy 486",
	sim.EndNoAnswer:      "no_answer 487",
	sim.EndRejects:       "call_rejected 603",
	sim.EndUnassigned:    "not_found 404",
	sim.EndWrongKey:      "invalid 9, normal_clearing 200",
	sim.EndPressesAndOff: "valid 2, normal_clearing 200",
	sim.EndWaits:         "timeout , normal_clearing 200",
}

var speech = telnyx.Speech{Text: "Is 1 <b>really</b> you?", Voice: "AWS.Polly.Joanna", Language: "en-US"}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for " + what)
		}
	}
}

// rig is the simulator, our client, and a receiver that checks each signature.
type rig struct {
	t       *testing.T
	sim     *sim.Sim
	client  telnyx.Client
	hookURL string

	mu     sync.Mutex
	events map[string][]call.Event // by leg, as they arrived
}

func newRig(t *testing.T, wrap func(http.Handler) http.Handler, observe func(kind string, body []byte)) *rig {
	r := &rig{t: t, sim: sim.New(sim.Options{Pace: 5 * time.Millisecond}), events: map[string][]call.Event{}}
	key, _ := base64.StdEncoding.DecodeString(sim.PublicKey())
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the simulator is closing
		}
		var envelope struct {
			Data struct {
				Type string `json:"event_type"`
			}
		}
		if !telnyx.Authentic(key, request.Header, body, time.Now()) || json.Unmarshal(body, &envelope) != nil || !strings.Contains(string(body), "\n  ") {
			t.Errorf("not signed and indented JSON: %s", body)
		}
		if observe != nil {
			observe(envelope.Data.Type, body)
		}
		if _, event, err := telnyx.ParseEvent(body); err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events[event.ControlID] = append(r.events[event.ControlID], event)
		}
	}))
	var handler http.Handler = r.sim
	if wrap != nil {
		handler = wrap(handler)
	}
	api := httptest.NewServer(handler)
	t.Cleanup(func() { r.sim.Close(); api.Close(); hook.Close() })
	r.hookURL = hook.URL
	r.client = telnyx.Client{HTTP: api.Client(), BaseURL: api.URL, APIKey: sim.APIKey, ConnectionID: sim.Primary, From: sim.From, MessagingProfileID: "profile"}
	return r
}

func (r *rig) dial(ending, commandID string) call.Reply {
	return r.client.Dial(r.t.Context(), telnyx.Step{CommandID: commandID, State: "ours"}, telnyx.Dial{To: "+1202555" + ending, WebhookURL: r.hookURL})
}

func (r *rig) await(leg string, match func(call.Event) bool) (event call.Event) {
	r.t.Helper()
	eventually(r.t, "an event", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		i := slices.IndexFunc(r.events[leg], match)
		if i >= 0 {
			event = r.events[leg][i]
		}
		return i >= 0
	})
	return event
}

func cleared(e call.Event) bool  { return e.Cleared != nil }
func gathered(e call.Event) bool { return e.Gathered != nil }

// converse makes one whole call, and describes how it ended.
func (r *rig) converse(ending string) (story string) {
	ctx, leg := r.t.Context(), r.dial(ending, ending).ControlID
	if r.await(leg, func(e call.Event) bool { return e.Answered || cleared(e) }).Answered {
		r.client.Check(ctx, leg)
		r.client.Gather(ctx, leg, telnyx.Step{CommandID: "gather"}, speech, telnyx.Gather{Keys: "12", Readings: 2, Timeout: time.Millisecond})
		g := r.await(leg, gathered).Gathered
		story = g.Status + " " + g.Digits + ", "
		if r.client.Speak(ctx, leg, telnyx.Step{CommandID: "speak"}, speech).Status == call.Accepted {
			r.await(leg, func(e call.Event) bool { return e.Spoken })
			r.client.Hangup(ctx, leg, telnyx.Step{CommandID: "hangup"})
		}
	}
	c := r.await(leg, cleared).Cleared
	return fmt.Sprint(story, c.Cause, " ", c.SIP)
}

func (r *rig) control(method, path, body string) (int, string) {
	recorded := httptest.NewRecorder()
	r.sim.ServeHTTP(recorded, httptest.NewRequest(method, path, strings.NewReader(body)))
	return recorded.Code, recorded.Body.String()
}

func TestADialRingsOnUnlessToldNotTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		carrier := sim.New(sim.Options{})
		defer carrier.Close()
		for _, option := range []string{``, `, "retry_on_timeout": false`} {
			dial := httptest.NewRequest(http.MethodPost, "/v2/calls", strings.NewReader(
				`{"connection_id": "c", "from": "`+sim.From+`", "to": "+1202555`+sim.EndNoAnswer+`", "timeout_secs": 5`+option+`}`))
			dial.Header.Set("Authorization", "Bearer "+sim.APIKey)
			carrier.ServeHTTP(httptest.NewRecorder(), dial)
		}
		time.Sleep(6 * time.Second)
		if legs := carrier.Legs(""); legs[0].Ended || !legs[1].Ended {
			t.Errorf("after timeout_secs, the legs are %+v", legs)
		}
		time.Sleep(time.Minute)
		if legs := carrier.Legs(""); !legs[0].Ended {
			t.Errorf("it rings for ever: %+v", legs)
		}
	})
}

func TestCustomersBehaveAsTheirNumbersSay(t *testing.T) {
	r := newRig(t, nil, nil)
	for ending, want := range behaviours {
		if got := r.converse(ending); got != want {
			t.Errorf("%s: got %q, want %q", ending, got, want)
		}
	}
	if heard := r.sim.Legs("+12025550101")[0].Heard; !slices.Equal(heard, []string{speech.Text, speech.Text}) {
		t.Errorf("heard %q", heard)
	}
}

func TestEventsAreDuplicatedAndReordered(t *testing.T) {
	r := newRig(t, nil, nil)
	r.sim.Set(sim.Primary, sim.SIP503)
	var legs []string
	for i := range 60 {
		legs = append(legs, r.dial("0101", fmt.Sprint(i)).ControlID)
	}
	some := func(holds func([]call.Event) bool) func() bool {
		return func() bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return slices.ContainsFunc(legs, func(leg string) bool { return holds(r.events[leg]) })
		}
	}
	eventually(t, "a duplicate", some(func(e []call.Event) bool { return len(e) > 2 }))
	eventually(t, "a hangup before its start", some(func(e []call.Event) bool { return len(e) > 1 && cleared(e[0]) }))
}

func TestFaults(t *testing.T) {
	for fault, want := range map[sim.Fault]struct {
		first, repeat call.Status
		rings         int
	}{
		sim.Healthy:      {call.Accepted, call.Accepted, 1},
		sim.SIP503:       {call.Accepted, call.Accepted, 0},
		sim.Down:         {call.Accepted, call.Accepted, 0},
		sim.Silent:       {call.Accepted, call.Accepted, 0},
		sim.HTTP503:      {call.Unknown, call.Unknown, 0},
		sim.LostResponse: {call.Unknown, call.Accepted, 1},
		sim.Throttled:    {call.Throttled, call.Throttled, 0},
		sim.Barred:       {call.Forbidden, call.Forbidden, 0},
	} {
		r := newRig(t, nil, nil)
		if status, body := r.control("PUT", "/sim/telnyx/connections/primary", `{"fault": "`+string(fault)+`"}`); status != http.StatusNoContent {
			t.Fatal(status, body)
		}
		first, repeat := r.dial("0101", "one").Status, r.dial("0101", "one").Status
		rings := len(slices.DeleteFunc(r.sim.Legs(""), func(l sim.Leg) bool { return !l.Rang }))
		if first != want.first || repeat != want.repeat || rings != want.rings {
			t.Errorf("%s: %s, then %s, with %d rings", fault, first, repeat, rings)
		}
		r.client.ConnectionID = sim.Backup
		if status := r.dial("0101", "two").Status; status != call.Accepted {
			t.Errorf("%s reached the other connection: %s", fault, status)
		}
	}
}

func TestAHungConnectionNeverAnswers(t *testing.T) {
	r := newRig(t, nil, nil)
	r.sim.Set(sim.Primary, sim.Hang)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if reply := r.client.Dial(ctx, telnyx.Step{}, telnyx.Dial{To: "+12025550101"}); ctx.Err() == nil || len(r.sim.Legs("")) != 0 {
		t.Errorf("answered with %+v", reply)
	}
}

func TestControlsOverHTTP(t *testing.T) {
	r := newRig(t, nil, nil)
	const press = `{"to": "+12025550112", "key": "2"}`
	if status, _ := r.control("POST", "/sim/telnyx/press", press); status != http.StatusConflict {
		t.Errorf("a key with no call: %d", status)
	}
	if status, body := r.control("PUT", "/sim/telnyx/connections/primary", `{"fault": "broken"}`); status != http.StatusBadRequest || !strings.Contains(body, "sip_503") {
		t.Errorf("an unknown fault: %d %s", status, body)
	}
	leg := r.dial(sim.EndWaits, "one").ControlID
	r.await(leg, func(e call.Event) bool { return e.Answered })
	r.client.Gather(t.Context(), leg, telnyx.Step{}, speech, telnyx.Gather{Keys: "12", Readings: 1, Timeout: time.Minute})
	r.control("POST", "/sim/telnyx/press", press)
	if g := r.await(leg, gathered).Gathered; g.Digits != "2" {
		t.Errorf("gathered %+v", g)
	}
	r.control("PUT", "/sim/telnyx/connections/primary", `{"fault": "down"}`)
	if c := r.await(leg, cleared).Cleared; c.SIP != 503 {
		t.Errorf("a live call on a dead connection: %+v", c)
	}
	if _, log := r.control("GET", "/sim/telnyx/log", ""); !strings.Contains(log, `"pressed": "2"`) {
		t.Errorf("the log: %s", log)
	}
	r.client.APIKey = "wrong"
	if status := r.dial("0101", "two").Status; status != call.Unauthorized {
		t.Errorf("a wrong key: %s", status)
	}
}
