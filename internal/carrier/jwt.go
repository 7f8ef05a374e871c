package carrier

import (
	"crypto/ecdsa"
	"crypto/elliptic"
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

// NewSigner signs with RS256 or ES256, as the key allows. keyID may be empty.
func NewSigner(privateKey config.Secret, keyID string) (*Signer, error) {
	key, err := privateKey.Signer()
	if err != nil {
		return nil, fmt.Errorf("the private key %w", err)
	}
	algorithm := jose.RS256
	if ec, ok := key.(*ecdsa.PrivateKey); ok && ec.Curve == elliptic.P256() {
		algorithm = jose.ES256
	} else if _, ok := key.(*rsa.PrivateKey); !ok {
		return nil, errors.New("the private key must be RSA or P-256")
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

// Sign returns a compact JWT with a new id, valid from now for life.
func (s *Signer) Sign(claims Claims, now time.Time, life time.Duration) (string, error) {
	payload, err := json.Marshal(struct {
		Claims
		ID       string `json:"jti"`
		IssuedAt int64  `json:"iat"`
		Expires  int64  `json:"exp"`
	}{claims, rand.Text(), now.Unix(), now.Add(life).Unix()})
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
