package sim

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/maypok86/otter/v2"
)

const clockSkew = time.Minute

// auth checks credentials.
type auth struct {
	accounts  []Account
	acceptAny bool
	tokenKey  string
	verified  *otter.Cache[string, time.Time] // application JWTs, with their expiry
}

func newAuth(o Options) *auth {
	public := &ownKey().PublicKey
	own := []Account{{ID: Key, Secret: Secret}, {ID: ApplicationID, PublicKey: public}, {ID: ClientID, Secret: Secret, PublicKey: public}}
	return &auth{
		accounts: append(own, o.Accounts...), acceptAny: o.AnyCredentials, tokenKey: rand.Text(),
		verified: otter.Must(&otter.Options[string, time.Time]{MaximumSize: maxCached}),
	}
}

// accepts reports whether an account with this id passes the check.
func (a *auth) accepts(id string, check func(Account) bool) bool {
	return id != "" && (a.acceptAny || slices.ContainsFunc(a.accounts, func(c Account) bool { return c.ID == id && check(c) }))
}

func (a *auth) password(id, secret string) bool {
	return secret != "" && a.accepts(id, func(c Account) bool { return c.Secret == secret })
}

func (a *auth) basic(r *http.Request) bool {
	id, secret, _ := r.BasicAuth()
	return a.password(id, secret)
}

func digest(secret, text string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

type claims struct {
	jwt.Claims
	ApplicationID string `json:"application_id"`
	Scope         string `json:"scope"`
}

// signed checks a JWT's dates, and its signature by the account that it names.
func (a *auth) signed(text string, account func(claims) string, algorithms ...jose.SignatureAlgorithm) (claims, bool) {
	var c claims
	token, err := jwt.ParseSigned(text, algorithms)
	if err != nil || token.UnsafeClaimsWithoutVerification(&c) != nil {
		return c, false
	}
	if c.ID == "" || c.IssuedAt == nil || c.Expiry == nil || c.ValidateWithLeeway(jwt.Expected{}, clockSkew) != nil {
		return c, false
	}
	return c, a.accepts(account(c), func(owner Account) bool { return owner.PublicKey != nil && token.Claims(owner.PublicKey) == nil })
}

func bearer(r *http.Request) string {
	if token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return token
	}
	return ""
}

// application checks a Vonage application's JWT.
func (a *auth) application(r *http.Request) bool {
	token := bearer(r)
	if expiry, ok := a.verified.GetIfPresent(token); ok && time.Now().Before(expiry) {
		return true
	}
	c, ok := a.signed(token, func(c claims) string { return c.ApplicationID }, jose.RS256)
	if ok {
		a.verified.Set(token, c.Expiry.Time())
	}
	return ok
}
