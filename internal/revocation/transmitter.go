package revocation

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const pushDelivery = "urn:ietf:rfc:8935"

// Transmitter is Fuseline's side of the Shared Signals Framework: it signs security
// events, and publishes what a receiver needs to verify them.
type Transmitter struct {
	config    *config.Live
	log       *slog.Logger
	keys      *keys
	publicURL string
}

// Metadata is the Shared Signals discovery document.
type Metadata struct {
	SpecVersion     string   `json:"spec_version"`
	Issuer          string   `json:"issuer"`
	JWKSURI         string   `json:"jwks_uri"`
	DeliveryMethods []string `json:"delivery_methods_supported"`
}

func (t *Transmitter) issuer() string { return cmp.Or(t.config.Get().CAEP.Issuer, t.publicURL) }

// ServeMetadata tells receivers who the issuer is and where its keys are. For an
// issuer with a path, receivers put that path after the well-known one.
func (t *Transmitter) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	if path := strings.Trim(r.PathValue("path"), "/"); path != "" {
		if issuer, err := url.Parse(t.issuer()); err != nil || path != strings.Trim(issuer.Path, "/") {
			wire.WriteProblem(w, streams.NewProblem(streams.CodeNotFound, "the issuer has another path"))
			return
		}
	}
	wire.WriteJSON(w, http.StatusOK, Metadata{
		SpecVersion:     "1_0",
		Issuer:          t.issuer(),
		JWKSURI:         cmp.Or(t.config.Get().PublicURL, t.publicURL) + "/.well-known/jwks.json",
		DeliveryMethods: []string{pushDelivery},
	})
}

// ServeJWKS serves the key that verifies security events. It is the same in every process.
func (t *Transmitter) ServeJWKS(w http.ResponseWriter, r *http.Request) {
	key, err := t.keys.current(r.Context())
	if err != nil {
		wire.WriteProblem(w, wire.AsProblem(err))
		return
	}
	wire.WriteJSON(w, http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{key.public}})
}

// Sign makes the headers and body that push an event's claims to a receiver, as
// RFC 8935 says. Call it for each attempt, so that the token matches the key that
// is published at that time.
func (t *Transmitter) Sign(ctx context.Context, to config.Receiver, claims []byte) (http.Header, []byte, error) {
	key, err := t.keys.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	signed, err := key.signer.Sign(claims)
	if err != nil {
		return nil, nil, fmt.Errorf("sign a security event: %w", err)
	}
	token, err := signed.CompactSerialize()
	header := http.Header{"Content-Type": {"application/secevent+jwt"}, "Accept": {"application/json"}}
	if to.Authorization != "" {
		header.Set("Authorization", to.Authorization.Reveal())
	}
	return header, []byte(token), err
}

// KeepKeyLoaded runs in fusers until ctx ends, so that no revocation waits for the
// signing key to be made or fetched.
func (t *Transmitter) KeepKeyLoaded(ctx context.Context) error {
	for running := true; running; running = bus.Pause(ctx, time.Second) {
		if !hasReceivers(t.config.Get()) {
			continue
		}
		if _, err := t.keys.current(ctx); err != nil {
			t.log.Debug("the signing key is not loaded", "err", err)
		}
	}
	return nil
}

func hasReceivers(cfg *config.Config) bool {
	for _, tenant := range cfg.Tenants {
		if len(tenant.CAEP) > 0 {
			return true
		}
	}
	return false
}
