package telnyx_test

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	sim "github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/internal/voice/telnyx"
)

const number = "+12025550101"

func dial(ctx context.Context, server *httptest.Server) call.Reply {
	client := telnyx.Client{HTTP: server.Client(), BaseURL: server.URL, APIKey: "key"}
	return client.Dial(ctx, telnyx.Step{}, telnyx.Dial{To: number})
}

func TestResponsesBecomeFates(t *testing.T) {
	for _, tc := range []struct {
		status int
		body   string
		want   call.Reply
	}{
		{200, `{"data":{"call_control_id":"v3:a","is_alive":false}}`, call.Reply{Status: call.Accepted, ControlID: "v3:a"}},
		{202, ``, call.Reply{Status: call.Accepted}},
		{502, `<html>` + number, call.Reply{Status: call.Unknown, Detail: "HTTP 502"}},
		{401, `{"errors":[{"code":"10009"}]}`, call.Reply{Status: call.Unauthorized, Detail: "HTTP 401, code 10009"}},
		{429, `{"errors":[{"code":"90103"}]}`, call.Reply{Status: call.Throttled, Detail: "HTTP 429, code 90103", RetryAfter: 3 * time.Second}},
		{403, `{"errors":[{"code":10010,"title":null}],"telnyx_error":{"error_code":"D7"},"data":{"call_control_id":"v3:a"}}`, call.Reply{Status: call.Forbidden, Detail: "HTTP 403, code D7"}},
		{403, `{"errors":[{"code":10010}],"telnyx_error":{"error_code":"D1"}}`, call.Reply{Status: call.Throttled, Detail: "HTTP 403, code D1"}},
		{422, `{"errors":[{"code":90018}]}`, call.Reply{Status: call.Gone, Detail: "HTTP 422, code 90018"}},
		{422, `{"errors":[{"code":"90034"}]}`, call.Reply{Status: call.Ringing, Detail: "HTTP 422, code 90034"}},
		{422, `{"errors":[{"code":"10016","detail":"` + number + `","source":{"pointer":"/to"}}]}`, call.Reply{Status: call.BadNumber, Detail: "HTTP 422, code 10016"}},
		{422, `{"errors":[{"code":"12025550101"}]}`, call.Reply{Status: call.Refused, Detail: "HTTP 422"}},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if tc.status == http.StatusTooManyRequests {
				w.Header().Set("Retry-After", "3")
			}
			w.WriteHeader(tc.status)
			_, _ = io.WriteString(w, tc.body)
		}))
		if got := dial(t.Context(), server); got != tc.want {
			t.Errorf("%d %s:\n got %+v\nwant %+v", tc.status, tc.body, got, tc.want)
		}
		server.Close()
	}
}

// A dial that may have been read must not be taken for one that never left.
func TestNetworkFaultsSayWhetherTheCommandMayHaveArrived(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	if got := dial(t.Context(), broken); got.Status != call.Unknown {
		t.Errorf("a broken connection: %+v", got)
	}
	broken.Close()
	if got := dial(t.Context(), broken); got.Status != call.Unsent || strings.Contains(got.Detail, "127.0.0.1") {
		t.Errorf("a refused connection: %+v", got)
	}

	ctx, timeOut := context.WithCancel(t.Context())
	hung := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		timeOut()
		<-r.Context().Done()
	}))
	defer hung.Close()
	if got := dial(ctx, hung); got.Status != call.Unknown {
		t.Errorf("no response: %+v", got)
	}
}

func TestAuthentic(t *testing.T) {
	key, err := base64.StdEncoding.DecodeString(sim.PublicKey())
	if err != nil {
		t.Fatal(err)
	}
	now, body := time.Unix(1_800_000_000, 0), []byte("{\n  \"data\": {}\n}")
	otherKey, _, _ := ed25519.GenerateKey(nil)
	with := func(name, value string) http.Header {
		header := sim.Sign(body, now)
		header.Set(name, value)
		return header
	}
	for name, tc := range map[string]struct {
		key    []byte
		header http.Header
		body   []byte
		want   bool
	}{
		"signed now":           {key, sim.Sign(body, now), body, true},
		"five minutes old":     {key, sim.Sign(body, now.Add(-5*time.Minute)), body, true},
		"older":                {key, sim.Sign(body, now.Add(-301*time.Second)), body, false},
		"from the future":      {key, sim.Sign(body, now.Add(301*time.Second)), body, false},
		"the same JSON, tight": {key, sim.Sign(body, now), []byte(`{"data":{}}`), false},
		"another account":      {otherKey, sim.Sign(body, now), body, false},
		"a short key":          {key[:31], sim.Sign(body, now), body, false},
		"a moved timestamp":    {key, with(telnyx.TimestampHeader, "1800000001"), body, false},
		"a short signature":    {key, with(telnyx.SignatureHeader, "AAAA"), body, false},
		"no base64":            {key, with(telnyx.SignatureHeader, "!"), body, false},
		"no headers":           {key, http.Header{}, body, false},
	} {
		if got := telnyx.Authentic(tc.key, tc.header, tc.body, now); got != tc.want {
			t.Errorf("%s: authentic = %v", name, got)
		}
	}
}

func TestParseEvent(t *testing.T) {
	for _, tc := range []struct {
		kind, fields string
		want         call.Event
		err          error
	}{
		{"call.answered", `"new_field":[1]`, call.Event{Answered: true}, nil},
		{"call.machine.detection.ended", `"result":"not_sure"`, call.Event{}, nil},
		{"call.gather.ended", `"status":"valid","digits":"2"`, call.Event{Gathered: &call.Gathered{Status: "valid", Digits: "2"}}, nil},
		{"call.gather.ended", `"status":"invalid","digits":"4321"`, call.Event{Gathered: &call.Gathered{Status: "invalid"}}, nil},
		{"call.hangup", `"hangup_cause":"normal_clearing","sip_hangup_cause":"503"`, call.Event{Cleared: &call.Cleared{Cause: "normal_clearing", SIP: 503}}, nil},
		{"call.hangup", `"hangup_cause":"user_busy","sip_hangup_cause":486`, call.Event{Cleared: &call.Cleared{Cause: "user_busy", SIP: 486}}, nil},
		{"call.hangup", `"hangup_cause":"no route to 2025550101","sip_hangup_cause":"unspecified"`, call.Event{Cleared: &call.Cleared{Cause: "unspecified"}}, nil},
		{"message.finalized", `"status":{"to":[]}`, call.Event{}, telnyx.ErrIrrelevant},
		{"call.hangup", `"hangup_cause":[]`, call.Event{}, telnyx.ErrMalformed},
		{"", `"x":1`, call.Event{}, telnyx.ErrMalformed},
	} {
		body := fmt.Appendf(nil, `{"data":{"event_type":%q,"payload":{"call_control_id":"v3:a","connection_id":"17","client_state":"b3Vycw==",%s}}}`, tc.kind, tc.fields)
		wantState := ""
		if tc.err == nil {
			wantState, tc.want.Connection, tc.want.ControlID = "ours", "17", "v3:a"
		}
		state, got, err := telnyx.ParseEvent(body)
		if !errors.Is(err, tc.err) || state != wantState || !reflect.DeepEqual(got, tc.want) {
			t.Errorf("%s: got %q, %+v, %v", body, state, got, err)
		}
	}
}
