package deliver

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/streams"
)

const idpID = "caep:acme/idp"

func idp(r *delivertest.Receiver) string {
	return fmt.Sprintf(`caep: [{name: idp, url: %q, audience: "https://idp.example", authorization: "Bearer idp-token", retry: [20ms, 1h]}]`, r.URL)
}

func (f *fuser) revoke(r streams.Revocation) {
	f.t.Helper()
	if _, problem := f.revocations.Revoke(f.t.Context(), "acme", r); problem != nil {
		f.t.Fatal(problem)
	}
}

// claimsOf verifies a token against the keys that f publishes.
func (f *fuser) claimsOf(r delivertest.Request) (claims map[string]any) {
	f.t.Helper()
	token, err := jwt.ParseSigned(string(r.Body), []jose.SignatureAlgorithm{jose.RS256})
	must(f.t, err)
	published := httptest.NewRecorder()
	f.revocations.ServeJWKS(published, httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, "/", nil))
	var keys jose.JSONWebKeySet
	must(f.t, json.Unmarshal(published.Body.Bytes(), &keys))
	must(f.t, token.Claims(keys, &claims))
	if typ := token.Headers[0].ExtraHeaders[jose.HeaderType]; typ != "secevent+jwt" || !keys.Keys[0].IsPublic() {
		f.t.Errorf("typ is %v; the key is public: %t", typ, keys.Keys[0].IsPublic())
	}
	return claims
}

func TestARevocationIsPushedToldAndRecorded(t *testing.T) {
	t.Parallel()
	receiver, webhook, server := delivertest.NewReceiver(t), delivertest.NewReceiver(t), bustest.NewServer(t)
	cfg := configOf(t, idp(receiver)+", "+hooks(hook("main", webhook, "")))
	other := startFuser(t, server, cfg, withoutP0)
	forgotten, err := other.bus.Conn.SubscribeSync(bus.SubjectForget)
	must(t, err)

	revocation := streams.Revocation{
		ID: "r1", Phone: "07400 123456", Country: "GB", Subject: &streams.Subject{Format: "email", Email: "ann@example.com"}, Reason: "Ann's SIM <swapped>",
	}
	other.revoke(revocation)
	if msg, err := forgotten.NextMsg(bustest.Patience); err != nil || string(msg.Data) != number {
		t.Fatalf("fusers were told to forget %v, %v", msg, err)
	}
	if other.runner.Loaded("revocation") || other.runner.Loaded(kindCAEP) {
		t.Error("a fuser without P0 works on revocations")
	}
	f := startFuser(t, server, cfg)
	got := receiver.Await(1)[0]
	if h := got.Header; h.Get("Content-Type") != "application/secevent+jwt" || h.Get("Accept") != "application/json" || h.Get("Authorization") != "Bearer idp-token" {
		t.Errorf("headers: %v", h)
	}
	claims := other.claimsOf(got)
	want := map[string]any{
		"iss": publicURL, "aud": "https://idp.example", "txn": "r1", "iat": claims["iat"].(float64), "jti": claims["jti"].(string),
		"sub_id": map[string]any{"format": "email", "email": "ann@example.com"},
		"events": map[string]any{"https://schemas.openid.net/secevent/caep/event-type/session-revoked": map[string]any{
			"event_timestamp": claims["iat"], "reason_admin": map[string]any{"en": "Ann's SIM <swapped>"},
		}},
	}
	if !reflect.DeepEqual(claims, want) {
		t.Errorf("got  %v\nwant %v", claims, want)
	}
	if told := string(webhook.Await(1)[0].Body); !strings.Contains(told, `"type":"revocation.accepted"`) || !strings.Contains(told, number) {
		t.Errorf("the webhook was %s", told)
	}

	bustest.Eventually(t, "the stored revocation to lose its subject", func() bool {
		j, err := f.store.Get(t.Context(), "revocation", "acme", "r1")
		return err == nil && !strings.Contains(string(j.State), "ann@")
	})
	revocation.Phone = number
	f.revoke(revocation)
	revocation.Reason = "another"
	if _, problem := f.revocations.Revoke(t.Context(), "acme", revocation); problem == nil || problem.Code != streams.CodeIDConflict {
		t.Errorf("another body under the same id: %v", problem)
	}
	f.revoke(streams.Revocation{ID: "r2", Phone: number})
	second := f.claimsOf(receiver.Await(2)[1])
	if second["txn"] != "r2" || fmt.Sprint(second["sub_id"]) != "map[format:phone_number phone_number:"+number+"]" {
		t.Errorf("the next token was %v", second)
	}
	if recorded := f.records(TypeRevocation)[0]; recorded != `{"id":"r1","tenant":"acme","receivers":1}` {
		t.Errorf("recorded %s", recorded)
	}
}

func TestATokenIsRetriedUnlessItIsRefused(t *testing.T) {
	t.Parallel()
	r := delivertest.NewReceiver(t).Break(delivertest.Status(http.StatusServiceUnavailable))
	f := startFuser(t, bustest.NewServer(t), configOf(t, idp(r)))
	f.revoke(streams.Revocation{Phone: number})
	if tries := r.Await(2); f.claimsOf(tries[0])["jti"] != f.claimsOf(tries[1])["jti"] {
		t.Error("the retry has another jti")
	}
	r.Break(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		_, _ = io.WriteString(w, `{"err":"invalid_audience","description":"for `+number+`"}`)
	})
	ask[EndpointStatus](f, "/enable", Action{idpID, "try now"})
	dead := f.awaitDeadLetters(idpID, 1)[0]
	if dead.Cause != CauseRefused || dead.Attempts[len(dead.Attempts)-1].Error != "HTTP 400: invalid_audience" {
		t.Errorf("got %+v", dead)
	}

	r.Heal()
	ask[Attempt](f, "/test", Action{idpID, "set-up"})
	if events := fmt.Sprint(f.claimsOf(r.AwaitAccepted(1)[0])["events"]); events != "map[https://schemas.openid.net/secevent/ssf/event-type/verification:map[]]" {
		t.Errorf("a test sent %s", events)
	}
}

func TestNoWebhookBacklogDelaysARevocation(t *testing.T) {
	t.Parallel()
	// One host serves both, and hangs on to every webhook.
	r := delivertest.NewReceiver(t).Break(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" {
			delivertest.Hang(w, r)
		}
	})
	cfg := configOf(t, idp(r)+", "+hooks(hook("main", r, "")))
	cfg.Tenants["acme"].Webhooks[0].Timeout = time.Hour
	f := startFuser(t, bustest.NewServer(t), cfg)
	f.publish("v", 3*webhookSeats)
	r.Await(webhookSeats)
	f.revoke(streams.Revocation{Phone: number})
	f.claimsOf(r.Await(webhookSeats + 1)[webhookSeats])
}
