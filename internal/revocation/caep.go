package revocation

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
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
	defaultReason       = "The user's sessions were revoked"
)

// SecurityEvent is a token for one receiver, not yet signed.
type SecurityEvent struct {
	ID           string // the jti
	Type         string // the last part of the event's URI
	RevocationID string
	At           time.Time
	Claims       json.RawMessage
}

// claims are those of a Security Event Token (RFC 8417), which has no sub or exp.
type claims struct {
	Issuer      string                  `json:"iss"`
	Audience    string                  `json:"aud"`
	IssuedAt    int64                   `json:"iat"`
	ID          string                  `json:"jti"`
	Transaction string                  `json:"txn,omitempty"`
	Subject     streams.Subject         `json:"sub_id,omitzero"`
	Events      map[string]eventPayload `json:"events"`
}

type eventPayload struct {
	Timestamp int64 `json:"event_timestamp,omitempty"`
	// ReasonAdmin is keyed by language.
	ReasonAdmin map[string]string `json:"reason_admin,omitempty"`
	// Subject is Okta's, which takes it here in place of the token's sub_id.
	Subject struct {
		User streams.Subject `json:"user"`
	} `json:"subject,omitzero"`
}

// setSessionRevoked gives the token its event and subject, in the receiver's dialect.
func (c *claims) setSessionRevoked(to config.Receiver, subject streams.Subject, reason string) {
	event := eventPayload{Timestamp: c.IssuedAt, ReasonAdmin: map[string]string{"en": reason}}
	if to.Dialect == config.DialectOkta {
		event.Subject.User = subject
	} else {
		c.Subject = subject
	}
	c.Events = map[string]eventPayload{eventSessionRevoked: event}
}

// ReceiverID is what operators call a tenant's CAEP receiver.
func ReceiverID(tenant, name string) string { return "caep:" + tenant + "/" + name }

// sessionRevoked makes a revocation's event for one receiver. It is the same each
// time, so a receiver can tell a repeat by its jti.
func sessionRevoked(r *revocation, issuer string, to config.Receiver) (SecurityEvent, error) {
	c := claims{
		Issuer: issuer, Audience: to.Audience, IssuedAt: r.AcceptedAt.Unix(), Transaction: r.ID,
		ID: "set_" + bus.Hash(ReceiverID(r.Tenant, to.Name), r.ID, r.AcceptedAt.Format(time.RFC3339Nano)),
	}
	subject := cmp.Or(r.Subject, &streams.Subject{Format: formatPhone, PhoneNumber: r.Phone})
	c.setSessionRevoked(to, *subject, cmp.Or(r.Reason, defaultReason))
	body, err := wire.Marshal(c)
	return SecurityEvent{ID: c.ID, Type: "session-revoked", RevocationID: r.ID, At: r.AcceptedAt, Claims: body}, err
}

// TestEvent makes an event that revokes nothing: a Shared Signals verification or,
// since every event to Okta needs a subject and a reason, the revocation of nobody.
func (t *Transmitter) TestEvent(to config.Receiver, now time.Time) (SecurityEvent, error) {
	issuer := t.issuer()
	if issuer == "" {
		return SecurityEvent{}, wire.Invalid("endpoint", "can be tried from this process only with caep.issuer or public_url set")
	}
	c, kind := claims{Issuer: issuer, Audience: to.Audience, IssuedAt: now.Unix(), ID: "set_" + rand.Text()}, "verification"
	if to.Dialect == config.DialectOkta {
		kind = "session-revoked"
		c.setSessionRevoked(to, streams.Subject{Format: formatEmail, Email: "test@fuseline.invalid"}, "A test of the connection")
	} else {
		c.Subject, c.Events = streams.Subject{Format: formatOpaque, ID: to.Name}, map[string]eventPayload{eventVerification: {}}
	}
	body, err := wire.Marshal(c)
	return SecurityEvent{ID: c.ID, Type: kind, At: now, Claims: body}, err
}

// Refusal says why a receiver's answer means that trying again is useless, or is
// empty if it does not.
func Refusal(status int, body []byte) string {
	if status != http.StatusBadRequest {
		return ""
	}
	// Only an error code that RFC 8935 registers is kept, because any other text
	// may name the user.
	registered := []string{"invalid_request", "invalid_key", "invalid_issuer", "invalid_audience", "authentication_failed", "access_denied"}
	var refusal struct {
		Err string `json:"err"`
	}
	if json.Unmarshal(body, &refusal) == nil && slices.Contains(registered, refusal.Err) {
		return refusal.Err
	}
	return "refused"
}
