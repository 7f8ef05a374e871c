package revocation

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newService(t *testing.T, server *bustest.Server) *Service {
	t.Helper()
	b := server.Connect()
	live := config.NewLive(&config.Config{})
	fleet := peers.NewView(peers.Deps{Bus: b, Config: live})
	return NewService(Deps{Bus: b, Peers: fleet, Erasures: history.NewClient(b).Ledger, Config: live, Jobs: jobs.NewStore(b), Log: slog.New(slog.DiscardHandler)})
}

// get returns the body of a handler's answer, or nothing if that is an error.
func get(t *testing.T, handler http.HandlerFunc) []byte {
	res := httptest.NewRecorder()
	handler(res, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	if res.Code != http.StatusOK {
		return nil
	}
	return res.Body.Bytes()
}

func TestEveryProcessPublishesTheSameKey(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	fleet := []*Service{newService(t, server), newService(t, server)}
	published := make([]string, len(fleet))
	var racing sync.WaitGroup
	for i, s := range fleet {
		racing.Go(func() { published[i] = string(get(t, s.ServeJWKS)) })
	}
	racing.Wait()
	if published[0] == "" || published[0] != published[1] || strings.Contains(published[0], `"d":`) {
		t.Errorf("published %q", published)
	}

	own, err := newPrivateKey()
	must(t, err)
	cfg := &config.Config{}
	cfg.CAEP.Issuer, cfg.CAEP.PrivateKey = "https://issuer.example", own
	fleet[0].config.Swap(cfg)
	var keys jose.JSONWebKeySet
	var metadata Metadata
	must(t, json.Unmarshal(get(t, fleet[0].ServeJWKS), &keys))
	must(t, json.Unmarshal(get(t, fleet[0].ServeMetadata), &metadata))
	signer, err := own.Signer()
	must(t, err)
	got, _ := x509.MarshalPKIXPublicKey(keys.Keys[0].Key)
	want, _ := x509.MarshalPKIXPublicKey(signer.Public())
	if string(got) != string(want) || metadata.Issuer != "https://issuer.example" {
		t.Errorf("the configured key and issuer are not used: %+v", metadata)
	}
}

func TestTheFirstFormatStaysReadable(t *testing.T) {
	stored, err := os.ReadFile("testdata/revocation-v1.json")
	must(t, err)
	state, err := jobs.StateOf[jobState](&jobs.Job{State: stored})
	must(t, err)
	if again, err := wire.Marshal(state); err != nil || !bytes.Equal(again, bytes.TrimSpace(stored)) {
		t.Errorf("it was read as %s, %v", again, err)
	}
	if digest := state.Pending.digest(); digest != state.Digest {
		t.Errorf("a repeat of a stored revocation would be a conflict: its digest is now %s", digest)
	}
}

func TestBadRevocationsAreRefusedByField(t *testing.T) {
	for body, field := range map[string]string{
		`{}`: "phone", `{"phone":"12"}`: "phone", `{"phone":"+447400123456","id":"a\nb"}`: "id",
		`{"phone":"+447400123456","reason":"` + strings.Repeat("x", maxReasonLength+1) + `"}`: "reason",
		`{"subject":{}}`: "subject.format", `{"subject":{"format":"email","email":"ann"}}`: "subject.email",
		`{"subject":{"format":"email","email":"Ann <ann@example.com>"}}`:   "subject.email",
		`{"subject":{"format":"email","email":"a@example.com","sub":"1"}}`: "subject",
		`{"subject":{"format":"iss_sub","sub":"1"}}`:                       "subject",
		`{"subject":{"format":"opaque"}}`:                                  "subject.id",
		`{"subject":{"format":"phone_number","phone_number":"+4"}}`:        "subject.phone_number",
	} {
		var r streams.Revocation
		must(t, json.Unmarshal([]byte(body), &r))
		if _, problem := checkRevocation("acme", r); problem == nil || problem.Status != http.StatusBadRequest || problem.Field != field {
			t.Errorf("%.60s: got %+v, want a 400 about %s", body, problem, field)
		}
	}
}

// outbox takes everything.
type outbox struct{}

func (outbox) PushSecurityEvent(context.Context, string, SecurityEvent) error { return nil }

func (outbox) PublishRevocation(context.Context, string, string, time.Time, json.RawMessage) error {
	return nil
}

func TestAnIDMayBeEvictedOnlyOnceAnnouncedAndIsKeptForItsTenantsRetention(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		const retention = 90 * 24 * time.Hour
		s := newService(t, bustest.NewServer(t))
		s.config.Swap(&config.Config{Tenants: map[string]*config.Tenant{"acme": {Retention: retention}}})
		if _, problem := s.Revoke(t.Context(), "acme", streams.Revocation{ID: "r", Phone: "+447400123456"}); problem != nil {
			t.Fatal(problem)
		}
		j, err := s.store.Get(t.Context(), jobKind, "acme", "r")
		must(t, err)
		if announced(&j) {
			t.Error("it may be evicted before its deliveries are stored")
		}
		_, err = s.announce(t.Context(), &j, outbox{})
		must(t, err)
		if kept := time.Until(j.Due).Round(time.Minute); !announced(&j) || kept != retention {
			t.Errorf("it is kept for %v, as %s", kept, j.State)
		}
	})
}
