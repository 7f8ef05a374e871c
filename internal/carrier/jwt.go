package carrier

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/fuseline/fuseline/internal/config"
)

// Signer makes JWTs. It is safe for concurrent use.
type Signer struct {
	signer jose.Signer
}

// backdate is taken off iat, since a vendor whose clock is behind ours refuses a JWT from its future.
const backdate = 30 * time.Second

// algorithmFor is empty for a key that JWS has no algorithm for.
func algorithmFor(key crypto.Signer) jose.SignatureAlgorithm {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return jose.RS256
	case ed25519.PrivateKey:
		return jose.EdDSA
	case *ecdsa.PrivateKey:
		return map[string]jose.SignatureAlgorithm{"P-256": jose.ES256, "P-384": jose.ES384, "P-521": jose.ES512}[key.Params().Name]
	default:
		return ""
	}
}

const signingKeys = "RSA, P-256, P-384, P-521 or Ed25519"

// CheckSigningKey is the config rule for a key, if one is given, that NewSigner will get.
func CheckSigningKey(check config.Checker, privateKey *config.Secret) {
	check.PrivateKey(privateKey)
	// It is no fault, since a config with such a key has always loaded.
	if key, err := privateKey.Signer(); err == nil && algorithmFor(key) == "" {
		check.Warn(privateKey, "cannot sign a JWT, so every lookup will fail; the key must be "+signingKeys)
	}
}

// NewSigner signs with the algorithm that suits the key. keyID may be empty.
func NewSigner(privateKey config.Secret, keyID string) (*Signer, error) {
	key, err := privateKey.Signer()
	if err != nil {
		return nil, fmt.Errorf("the private key %w", err)
	}
	algorithm := algorithmFor(key)
	if algorithm == "" {
		return nil, errors.New("the private key must be " + signingKeys)
	}
	signer, err := jose.NewSigner(
		jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: keyID}},
		new(jose.SignerOptions).WithType("JWT"))
	if err != nil {
		return nil, fmt.Errorf("use the private key: %w", err)
	}
	return &Signer{signer: signer}, nil
}

// Claims are the claims that vendors ask for, apart from those that Sign adds.
type Claims struct {
	ApplicationID string `json:"application_id,omitempty"`
	Issuer        string `json:"iss,omitempty"`
	Subject       string `json:"sub,omitempty"`
	Audience      string `json:"aud,omitempty"`
	Scope         string `json:"scope,omitempty"`
}

// Sign returns a compact JWT with a new id, which expires after life.
func (s *Signer) Sign(claims Claims, now time.Time, life time.Duration) (string, error) {
	payload, err := json.Marshal(struct {
		Claims
		ID       string `json:"jti"`
		IssuedAt int64  `json:"iat"`
		Expires  int64  `json:"exp"`
	}{claims, rand.Text(), now.Add(-backdate).Unix(), now.Add(life).Unix()})
	if err != nil {
		return "", err
	}
	signed, err := s.signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// CannotSign is the result of a call for which no JWT could be made.
func CannotSign() Result { return Failure(Account, "the private key cannot sign") }
