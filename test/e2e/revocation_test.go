package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/revocation"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func revocationReceiver(r *delivertest.Receiver) string {
	return fmt.Sprintf(`tenants: {acme: {caep: [{name: idp, url: %q, audience: idp}]}}`, r.URL+"/url-secret")
}

type revocationClaims struct {
	jwt.Claims
	Transaction string                     `json:"txn"`
	SubjectID   streams.Subject            `json:"sub_id"`
	Events      map[string]json.RawMessage `json:"events"`
}

// revocationToken does what a receiver does: it finds the keys from n's
// discovery document, and verifies the token against them.
func revocationToken(t *testing.T, n *testbed.Node, r delivertest.Request) (claims revocationClaims) {
	t.Helper()
	var transmitter revocation.Metadata
	var keys jose.JSONWebKeySet
	err := json.Unmarshal(n.Send(http.MethodGet, n.URL+"/.well-known/ssf-configuration", "", nil).Body, &transmitter)
	if err != nil || transmitter.JWKSURI != n.URL+"/.well-known/jwks.json" {
		t.Fatalf("discovered %+v, %v", transmitter, err)
	}
	if err := json.Unmarshal(n.Send(http.MethodGet, transmitter.JWKSURI, "", nil).Body, &keys); err != nil {
		t.Fatal(err)
	}
	token, err := jwt.ParseSigned(string(r.Body), []jose.SignatureAlgorithm{jose.RS256})
	if err == nil {
		err = token.Claims(keys, &claims)
	}
	if err == nil {
		err = claims.Validate(jwt.Expected{AnyAudience: jwt.Audience{"idp"}})
	}
	if err != nil || claims.Events["https://schemas.openid.net/secevent/caep/event-type/session-revoked"] == nil {
		t.Fatalf("got %+v, %v", claims, err)
	}
	return claims
}

func TestARevocationEmptiesEveryCacheAndReachesItsReceiver(t *testing.T) {
	t.Parallel()
	idp, hook := delivertest.NewReceiver(t), delivertest.NewReceiver(t)
	w := testbed.New(t, revocationReceiver(idp), deliveryHook("acme", hook, "events: [revocation.accepted]"), "features: {default: {reuse_for: 1h}}")
	n := w.Serve()
	serviceURL := strings.Replace(n.NATSURL, "://", "://"+config.ServiceUser+":"+testbed.NATSPassword+"@", 1)
	fusers := []*testbed.Node{n, w.Role("fuser", serviceURL)}
	otherIngest := w.Role("ingest", serviceURL)

	// Each fuser asks the providers once, and then answers from its own cache.
	askedOnceByEach := func() {
		t.Helper()
		live := 0
		n.Eventually("each fuser to ask the providers", func() bool {
			if n.Verify(streams.Request{Phone: deliveryPhone}).Signals[0].Source == "live" {
				live++
			}
			return live == len(fusers)
		})
		if source := n.Verify(streams.Request{Phone: deliveryPhone}).Signals[0].Source; source != "cached" {
			t.Fatalf("the next answer was %s", source)
		}
	}
	askedOnceByEach()
	revocation := streams.Revocation{ID: "r1", Phone: deliveryPhone, Subject: &streams.Subject{Format: "email", Email: "ann@example.com"}, Reason: "stolen"}
	if answer := n.Post("/v1/revocations", revocation); answer.Status != http.StatusAccepted || !strings.Contains(answer.String(), `"id":"r1"`) {
		t.Fatal(answer)
	}
	claims := revocationToken(t, otherIngest, idp.Await(1)[0])
	if claims.Issuer != n.URL || claims.Transaction != "r1" || claims.SubjectID != *revocation.Subject || claims.Subject != "" || claims.Expiry != nil {
		t.Errorf("got %+v", claims)
	}
	if data := deliveryData(t, hook.Await(1)[0], deliver.TypeRevocation, deliverySecret); !strings.Contains(string(data), `"id":"r1"`) {
		t.Errorf("the webhook's data is %s", data)
	}
	askedOnceByEach()

	conn := n.Connect("acme", testbed.Key)
	for _, c := range []struct {
		answer testbed.Response
		want   string
	}{
		{otherIngest.Post("/v1/revocations", revocation), `202 {"id":"r1","state":"accepted"}`},
		{n.Post("/v1/revocations", streams.Revocation{ID: "r1", Phone: deliveryPhone}), streams.CodeIDConflict},
		{n.Post("/v1/revocations", `{"id":"r3"}`), streams.CodeInvalidRequest},
		{n.Post("/v1/revocations", `{"phone":"12"}`), streams.CodeInvalidPhone},
		{n.Send(http.MethodPost, n.URL+"/v1/revocations", testbed.OtherKey, revocation), streams.CodeClassForbidden},
		{n.Send(http.MethodPost, n.URL+"/v1/revocations", "", revocation), streams.CodeUnauthorized},
		{testbed.Request(conn, streams.SubjectRevoke, testbed.Key, streams.Revocation{ID: "r2", Phone: deliveryPhone}), `{"id":"r2","state":"accepted"}`},
	} {
		if !strings.Contains(c.answer.String(), c.want) {
			t.Errorf("got %s, want %s", c.answer, c.want)
		}
	}
	if next := revocationToken(t, n, idp.Await(2)[1]); next.Transaction != "r2" || next.SubjectID.PhoneNumber != deliveryPhone {
		t.Errorf("the next token was %+v", next)
	}
	deliveryKeepsSecrets(t, n, fusers[1].Logs(), otherIngest.Logs())
}

func TestARevocationAndItsKeyOutliveAKill(t *testing.T) {
	t.Parallel()
	idp := delivertest.NewReceiver(t).Break(delivertest.Hang)
	n := testbed.New(t, revocationReceiver(idp)).ServeBinary()
	n.Post("/v1/revocations", streams.Revocation{ID: "r1", Phone: deliveryPhone})
	before := idp.Await(1)[0]
	n.Kill()
	idp.Heal()
	n.Start()
	if first, again := revocationToken(t, n, before), revocationToken(t, n, idp.AwaitAccepted(1)[0]); first.ID != again.ID || first.ID == "" {
		t.Errorf("sent as %q, then as %q", first.ID, again.ID)
	}
}

func TestOktaFindsAnIssuerWithAPathAndGetsItsOwnDialect(t *testing.T) {
	t.Parallel()
	const issuer = "https://acme.example/id/fuseline"
	idp := delivertest.NewReceiver(t)
	n := testbed.New(t, fmt.Sprintf(`
caep: {issuer: %q}
tenants: {acme: {caep: [{name: okta, url: %q, audience: idp, dialect: okta}]}}`, issuer, idp.URL)).Serve()
	for path, want := range map[string]string{"/id/fuseline": issuer, "/id/fuseline/": issuer, "": issuer, "/id": streams.CodeNotFound} {
		if got := n.Send(http.MethodGet, n.URL+"/.well-known/ssf-configuration"+path, "", nil); !strings.Contains(got.String(), want) {
			t.Errorf("discovery at %q gave %s", path, got)
		}
	}

	n.Post("/v1/revocations", streams.Revocation{Subject: &streams.Subject{Format: "email", Email: "ann@example.com"}})
	idp.Await(1)
	n.Admin(http.MethodPost, "/admin/v1/webhooks/test", `{"endpoint": "caep:acme/okta", "reason": "test"}`)
	for i, email := range []string{"ann@example.com", "test@fuseline.invalid"} {
		var event struct {
			Timestamp int64                          `json:"event_timestamp"`
			Subject   struct{ User streams.Subject } `json:"subject"`
			Reason    struct{ En string }            `json:"reason_admin"`
		}
		raw := revocationToken(t, n, idp.Await(2)[i]).Events["https://schemas.openid.net/secevent/caep/event-type/session-revoked"]
		if json.Unmarshal(raw, &event) != nil || event.Timestamp == 0 || event.Reason.En == "" || event.Subject.User != (streams.Subject{Format: "email", Email: email}) {
			t.Errorf("the event is %s", raw)
		}
	}
}
