package config

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
)

const redacted = "<secret>"

// Secret is a string that hides itself from fmt, slog and encoders.
type Secret string

// Reveal returns the secret itself.
func (s Secret) Reveal() string { return string(s) }

func (Secret) String() string { return redacted }

// Format implements fmt.Formatter, so that no verb shows the secret.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// LogValue implements slog.LogValuer.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// digest is what credentials are looked up by. The time that a look-up takes
// can then tell a caller only about hashes, which say nothing of the secrets.
type digest [sha256.Size]byte

func digestOf(secret string) digest {
	var buf [128]byte // spares the usual key an allocation
	return sha256.Sum256(append(buf[:0], secret...))
}

type tenantKey struct {
	tenant *Tenant
	key    *Key
}

// Authenticate finds the API key with this secret, or returns nils.
func (c *Config) Authenticate(secret string) (*Tenant, *Key) {
	found := c.keys[digestOf(secret)]
	return found.tenant, found.key
}

// AdminToken finds the operator's token with this secret.
func (c *Config) AdminToken(secret string) (Token, bool) {
	token, ok := c.tokens[digestOf(secret)]
	return token, ok
}
