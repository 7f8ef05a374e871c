package deliver

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	eventSessionRevoked = "https://schemas.openid.net/secevent/caep/event-type/session-revoked"
	eventVerification   = "https://schemas.openid.net/secevent/ssf/event-type/verification"
	pushDelivery        = "urn:ietf:rfc:8935"
	defaultReason       = "The user's sessions were revoked"
)

// claims are those of a Security Event Token (RFC 8417), which has no sub or exp.
type claims struct {
	Issuer      string                   `json:"iss"`
	Audience    string                   `json:"aud"`
	IssuedAt    int64                    `json:"iat"`
	ID          string                   `json:"jti"`
	Transaction string                   `json:"txn,omitempty"`
	Subject     streams.Subject          `json:"sub_id"`
	Events      map[string]securityEvent `json:"events"`
}

type securityEvent struct {
	Timestamp int64 `json:"event_timestamp,omitempty"`
	// ReasonAdmin is keyed by language.
	ReasonAdmin map[string]string `json:"reason_admin,omitempty"`
}

// sessionRevoked is a revocation's delivery to one receiver.
func sessionRevoked(r *revocation, issuer string, to *endpoint, audience string) (delivery, error) {
	c := claims{
		Issuer: issuer, Audience: audience, IssuedAt: r.AcceptedAt.Unix(), Transaction: r.ID,
		ID:      "set_" + bus.Hash(to.id, r.ID, r.AcceptedAt.Format(time.RFC3339Nano)),
		Subject: streams.Subject{Format: formatPhone, PhoneNumber: r.Phone},
		Events: map[string]securityEvent{eventSessionRevoked: {
			Timestamp: r.AcceptedAt.Unix(), ReasonAdmin: map[string]string{"en": cmp.Or(r.Reason, defaultReason)},
		}},
	}
	if r.Subject != nil {
		c.Subject = *r.Subject
	}
	body, err := wire.Marshal(c)
	return delivery{ID: c.ID, Type: "session-revoked", Event: r.ID, CreatedAt: r.AcceptedAt, Body: body}, err
}

// caepSender pushes tokens as RFC 8935 says.
type caepSender struct {
	config.Receiver
	keys   *keys
	issuer string
}

// request signs on each attempt, so a token always matches the published key.
func (s caepSender) request(ctx context.Context, d *delivery) (request, error) {
	key, err := s.keys.current(ctx)
	if err != nil {
		return request{}, err
	}
	signed, err := key.signer.Sign(d.Body)
	if err != nil {
		return request{}, fmt.Errorf("sign a security event: %w", err)
	}
	token, err := signed.CompactSerialize()
	header := http.Header{"Content-Type": {"application/secevent+jwt"}, "Accept": {"application/json"}}
	if s.Authorization != "" {
		header.Set("Authorization", s.Authorization.Reveal())
	}
	return request{url: s.URL, header: header, body: []byte(token)}, err
}

func (caepSender) refusal(status int, body []byte) string {
	if status != http.StatusBadRequest {
		return ""
	}
	// Only a registered code is kept: the description may name the subject.
	registered := []string{"invalid_request", "invalid_key", "invalid_issuer", "invalid_audience", "authentication_failed", "access_denied"}
	var refusal struct {
		Err string `json:"err"`
	}
	if json.Unmarshal(body, &refusal) == nil && slices.Contains(registered, refusal.Err) {
		return refusal.Err
	}
	return "refused"
}

// samples gives a verification event, which revokes nothing.
func (s caepSender) samples(now time.Time) ([]delivery, error) {
	if s.issuer == "" {
		return nil, wire.Invalid("endpoint", "can be tried from this process only with caep.issuer or public_url set")
	}
	c := claims{
		Issuer: s.issuer, Audience: s.Audience, IssuedAt: now.Unix(), ID: "set_" + rand.Text(),
		Subject: streams.Subject{Format: formatOpaque, ID: s.Name}, Events: map[string]securityEvent{eventVerification: {}},
	}
	body, err := wire.Marshal(c)
	return []delivery{{ID: c.ID, Body: body}}, err
}

func (d *Desk) issuer(cfg *config.Config) string { return cmp.Or(cfg.CAEP.Issuer, d.publicURL) }

// Transmitter is the Shared Signals discovery document.
type Transmitter struct {
	SpecVersion     string   `json:"spec_version"`
	Issuer          string   `json:"issuer"`
	JWKSURI         string   `json:"jwks_uri"`
	DeliveryMethods []string `json:"delivery_methods_supported"`
}

// Transmitter tells receivers where the keys are.
func (d *Desk) Transmitter() Transmitter {
	cfg := d.env.Config.Get()
	return Transmitter{"1_0", d.issuer(cfg), cmp.Or(cfg.PublicURL, d.publicURL) + "/.well-known/jwks.json", []string{pushDelivery}}
}
