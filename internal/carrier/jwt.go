package carrier

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// ParsePrivateKey reads the first private key in PEM text: PKCS #8, PKCS #1 or SEC 1.
func ParsePrivateKey(text string) (crypto.Signer, error) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
			if signer, ok := key.(crypto.Signer); ok {
				return signer, nil
			}
		}
		if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			return key, nil
		}
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	return nil, errors.New("the private key is not an unencrypted key in PEM")
}

// Signer makes JWTs. It is safe for concurrent use.
type Signer struct {
	Algorithm jose.SignatureAlgorithm
	signer    jose.Signer
}

// NewSigner signs with RS256 or ES256, as the key allows. keyID may be empty.
func NewSigner(privateKey, keyID string) (*Signer, error) {
	key, err := ParsePrivateKey(privateKey)
	if err != nil {
		return nil, err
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
	return &Signer{Algorithm: algorithm, signer: signer}, nil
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
