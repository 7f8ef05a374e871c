package e2e_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/internal/voice"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestVoiceCalls(t *testing.T) {
	t.Parallel()
	hook := delivertest.NewReceiver(t)
	node := testbed.New(t, voiceConfig, fmt.Sprintf(`
voice: {language: de-DE}
tenants:
  acme: {webhooks: [{name: main, url: %q, secret: %q}]}
  globex: {rate: 0.001, burst: 2, call_countries: [US]}`, hook.URL, delivertest.Secret("voice"))).Serve()
	c := caller{node}

	// Each kind of customer gives their result, and it is published.
	customers := map[string]string{
		"0101":                  "confirmed primary:answered",
		telnyx.EndPressesTwo:    "blocked primary:answered",
		telnyx.EndPressesAndOff: "blocked primary:answered",
		telnyx.EndSilent:        "no_input primary:answered",
		telnyx.EndHangsUp:       "no_input primary:answered",
		telnyx.EndVoicemail:     "no_input primary:answered",
		telnyx.EndWrongKey:      "no_input primary:answered",
		telnyx.EndBusy:          "unreached primary:busy",
		telnyx.EndNoAnswer:      "unreached primary:no_answer",
		telnyx.EndRejects:       "unreached primary:rejected",
		telnyx.EndUnassigned:    "unreached primary:not_found",
	}
	for ending := range customers {
		number := callee(0, ending)
		c.place(number, number, number)
	}
	for ending, want := range customers {
		number := callee(0, ending)
		call, texts := c.expect(number, want), 0
		if call.Result == "confirmed" || call.Result == "blocked" {
			texts = 1
		}
		if len(c.Telnyx.Legs(number)) != 1 || len(c.Telnyx.Texts(number)) != texts {
			t.Errorf("%s: legs %+v, texts %+v", ending, c.Telnyx.Legs(number), c.Telnyx.Texts(number))
		}
	}
	if leg := c.Telnyx.Legs(callee(0, "0101"))[0]; leg.Voice != "AWS.Polly.Vicki" {
		t.Errorf("German was read by %s", leg.Voice)
	}
	published := map[string]bool{}
	for _, delivery := range hook.Await(len(customers)) {
		var event struct {
			Type string
			Data streams.Call
		}
		if err := json.Unmarshal(delivery.Body, &event); err != nil || event.Type != "call.completed" || !reflect.DeepEqual(event.Data, c.read(event.Data.ID)) {
			t.Errorf("the webhook was %s", delivery.Body)
		}
		published[event.Data.ID] = true
	}
	if len(published) != len(customers) {
		t.Errorf("published %v", published)
	}

	// Over NATS, with choices of its own, and a message that is never markup.
	const markup = `<speak>Press <say-as interpret-as="digits">7</say-as> & <audio src="x"/></speak>`
	number := callee(1, telnyx.EndWaits)
	wanted := streams.CallRequest{Phone: number, Message: markup, Choices: map[string]string{"7": "call me"}, Receipt: new(false)}
	var accepted streams.Accepted
	if resp := testbed.Request(c.Connect("acme", testbed.Key), streams.SubjectCall, testbed.Key, wanted); json.Unmarshal(resp.Body, &accepted) != nil || accepted.ID == "" {
		t.Fatalf("over NATS: %s", resp)
	}
	c.listening(number, telnyx.Primary)
	if state := c.read(accepted.ID).State; state != "in_progress" || c.Telnyx.Press(number, "7") != nil {
		t.Fatalf("the call is %s", state)
	}
	call := c.completed(accepted.ID)
	if heard := c.Telnyx.Legs(number)[0].Heard[0]; call.Result != "call me" || heard != markup || len(c.Telnyx.Texts(number)) != 0 {
		t.Errorf("result %q, after hearing %q", call.Result, heard)
	}

	// A late repeat rings nobody, and nor does any refusal.
	first := callee(0, "0101")
	post := func(key, fields string) testbed.Response {
		return c.Send(http.MethodPost, c.URL+"/v1/calls", key, fmt.Sprintf(`{"message": %q, %s}`, fraudAlert, fields))
	}
	same := fmt.Sprintf(`"id": %q, "phone": %q`, callID(first), first)
	if resp := post(testbed.Key, same); resp.Status != http.StatusAccepted || !strings.Contains(string(resp.Body), `"completed"`) {
		t.Errorf("a repeat: %s", resp)
	}
	legs := len(c.Telnyx.Legs(""))
	for _, tc := range []struct {
		resp testbed.Response
		want string
	}{
		{post(testbed.Key, same+`, "receipt": false`), "409 id_conflict"},
		{post("wrong", same), "401 unauthorized"},
		{post(testbed.Key, `"id": "", "phone": "+12025550101"`), "400 invalid_request"},
		{post(testbed.Key, same+`, "choice": {}`), "400 invalid_request"},
		{post(testbed.OtherKey, same+`, "class": "p0"`), "403 class_forbidden"},
		{post(testbed.OtherKey, `"phone": "+447400123456"`), "403 country_forbidden"},
		{post(testbed.OtherKey, `"phone": "+1202"`), "400 invalid_phone"},
		{post(testbed.OtherKey, same), "429 rate_limited"},
		{c.Send(http.MethodGet, c.URL+"/v1/calls/"+accepted.ID, testbed.OtherKey, nil), "404 not_found"},
	} {
		if got := fmt.Sprint(tc.resp.Status, " ", tc.resp.Problem().Code); got != tc.want {
			t.Errorf("got %s, want %s", tc.resp, tc.want)
		}
	}
	c.place(callee(2, "0101"))
	c.reachedOnce(callee(2, "0101"))
	c.reachedOnce(first)
	if now := len(c.Telnyx.Legs("")); now != legs+1 {
		t.Errorf("%d legs became %d with one more call", legs, now)
	}
}

func TestVoiceIgnoresEventsThatAreNotAuthenticOrNotOurs(t *testing.T) {
	t.Parallel()
	// Events go by way of public_url, where a copy of each is kept.
	var (
		mu     sync.Mutex
		copies []string
		c      caller
	)
	deliver := func(body string, header http.Header) int {
		return c.Send(http.MethodPost, c.URL+voice.EventsPath, "", body,
			"telnyx-timestamp", header.Get("telnyx-timestamp"), "telnyx-signature-ed25519", header.Get("telnyx-signature-ed25519")).Status
	}
	tap := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		copies = append(copies, string(body))
		deliver(string(body), r.Header)
	}))
	t.Cleanup(tap.Close)
	c = caller{testbed.New(t, voiceConfig, "public_url: "+tap.URL).Serve()}

	number := callee(0, telnyx.EndWaits)
	c.place(number)
	c.listening(number, telnyx.Primary)
	mu.Lock()
	answered := copies[slices.IndexFunc(copies, func(body string) bool { return strings.Contains(body, "call.answered") })]
	mu.Unlock()
	pressedTwo := strings.NewReplacer("call.answered", "call.gather.ended", `"payload": {`, `"payload": {"status": "valid", "digits": "2",`).Replace(answered)
	signed := func(body string) int { return deliver(body, telnyx.Sign([]byte(body), time.Now())) }

	for name, tc := range map[string]struct{ got, want int }{
		"unsigned":           {deliver(pressedTwo, nil), http.StatusUnauthorized},
		"altered":            {deliver(pressedTwo, telnyx.Sign([]byte(answered), time.Now())), http.StatusUnauthorized},
		"stale":              {deliver(pressedTwo, telnyx.Sign([]byte(pressedTwo), time.Now().Add(-6*time.Minute))), http.StatusUnauthorized},
		"replayed":           {signed(answered), http.StatusOK},
		"another connection": {signed(strings.Replace(pressedTwo, `"primary"`, `"backup"`, 1)), http.StatusOK},
		"another leg":        {signed(strings.Replace(pressedTwo, `"v3:`, `"v3:other`, 1)), http.StatusOK},
		"an inbound call":    {signed(strings.Replace(pressedTwo, "client_state", "unset", 1)), http.StatusOK},
		"the flat format":    {signed(`{"event_type": "call_answered"}`), http.StatusBadRequest},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %d, want %d", name, tc.got, tc.want)
		}
	}
	if err := c.Telnyx.Press(number, "1"); err != nil {
		t.Fatal(err)
	}
	done := c.expect(number, "confirmed primary:answered")

	mu.Lock()
	again := slices.Clone(copies)
	mu.Unlock()
	for _, body := range append(again, pressedTwo) {
		signed(body)
	}
	if call := c.reachedOnce(number); !reflect.DeepEqual(call, done) {
		t.Errorf("replays made %+v of %+v", call, done)
	}
}

func TestVoiceCallOutlivesAFuserKilledBeforeTheKeyPress(t *testing.T) {
	t.Parallel()
	w, natsURL := testbed.New(t, voiceConfig), bustest.NewServer(t).URL()
	c := caller{w.Role("ingest", natsURL)}
	fuser := w.Command("fuser", "--nats-url", natsURL).AsBinary().Start()

	number := callee(0, telnyx.EndWaits)
	c.place(number)
	c.listening(number, telnyx.Primary)
	fuser.Kill()
	if err := c.Telnyx.Press(number, "2"); err != nil {
		t.Fatal(err)
	}
	w.Role("fuser", natsURL)
	c.expect(number, "blocked primary:answered")
	c.reachedOnce(number)
}

func TestVoiceKeepsADialsResponseThroughANATSOutage(t *testing.T) {
	t.Parallel()
	server, w := bustest.NewServer(t), testbed.New(t)
	dialled, respond := make(chan struct{}, 8), make(chan struct{})
	carrier := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/calls" {
			dialled <- struct{}{}
			<-respond
		}
		w.Telnyx.ServeHTTP(rw, r)
	}))
	t.Cleanup(carrier.Close)
	w.Configure(voiceConfig, strings.ReplaceAll(telnyx.VoiceYAML(carrier.URL), "type: telnyx", "type: telnyx\n      timeout: 15s"))
	w.Telnyx.Set(telnyx.Primary, telnyx.Barred)
	c := caller{w.Serve("--nats-url", server.URL())}

	number := callee(0, "0101")
	c.place(number)
	<-dialled
	server.Stop()
	close(respond)
	c.Eventually("the service to miss NATS", func() bool { return !c.Ready() })
	server.Start()

	call := c.expect(number, "confirmed primary:dial_failed backup:answered")
	c.reachedOnce(number)
	if len(dialled) != 1 || call.Attempts[0].Cause != "HTTP 403, code D13" {
		t.Errorf("%d more dials, after %+v", len(dialled), call.Attempts[0])
	}
}

func TestVoiceCallsAreForgottenAfterTheirRetention(t *testing.T) {
	t.Parallel()
	c := caller{testbed.New(t, voiceConfig, "retention: {calls: 1s}").Serve()}
	number := callee(0, "0101")
	for round := 1; round <= 2; round++ {
		c.place(number)
		c.Eventually("the call to be made and forgotten", func() bool {
			return c.Get("/v1/calls/"+url.PathEscape(callID(number))).Status == http.StatusNotFound
		})
		if legs, texts := len(c.Telnyx.Legs(number)), len(c.Telnyx.Texts(number)); legs != round || texts != round {
			t.Fatalf("%d legs and %d texts after %d calls", legs, texts, round)
		}
	}
}
