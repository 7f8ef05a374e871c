package sim

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/maypok86/otter/v2"
)

const (
	clockSkew        = time.Minute
	maxAssertionLife = 300 * time.Second
	accessTokenLife  = time.Hour
)

// auth checks credentials, and is the CAMARA operator's OAuth server.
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

// assertion checks a JWT sent to the token endpoint.
func (a *auth) assertion(r *http.Request, text string) (claims, bool) {
	c, ok := a.signed(text, func(c claims) string { return c.Issuer }, jose.RS256, jose.PS256, jose.ES256)
	forUs := c.Audience.Contains("http://"+r.Host+TokenPath) || c.Audience.Contains("https://"+r.Host+TokenPath)
	return c, ok && forUs && c.Expiry.Time().Sub(c.IssuedAt.Time()) <= maxAssertionLife
}

func (a *auth) client(r *http.Request) bool {
	if r.PostFormValue("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" {
		c, ok := a.assertion(r, r.PostFormValue("client_assertion"))
		return ok && c.Subject == c.Issuer
	}
	id, secret, _ := r.BasicAuth()
	id, _ = url.QueryUnescape(id) // empty, and so refused, when malformed
	secret, _ = url.QueryUnescape(secret)
	return a.password(id, secret)
}

// grant returns the subscriber that a token is for, if any, or an OAuth error.
func (a *auth) grant(r *http.Request) (subscriber, refusal string) {
	scope := r.PostFormValue("scope")
	switch r.PostFormValue("grant_type") {
	case "client_credentials":
		if !a.client(r) {
			return "", "invalid_client"
		}
	case "urn:ietf:params:oauth:grant-type:jwt-bearer":
		c, ok := a.assertion(r, r.PostFormValue("assertion"))
		if !ok {
			return "", "invalid_client"
		}
		if subscriber, ok = strings.CutPrefix(c.Subject, "tel:"); !ok || scope != "" {
			return "", "invalid_request"
		}
		scope = c.Scope
	default:
		return "", "unsupported_grant_type"
	}
	if !strings.Contains(scope, "sim-swap") {
		return "", "invalid_scope"
	}
	return subscriber, ""
}

func (a *auth) serveToken(w http.ResponseWriter, r *http.Request) {
	var reply struct {
		Token     string `json:"access_token,omitempty"`
		Type      string `json:"token_type,omitempty"`
		ExpiresIn int    `json:"expires_in,omitempty"`
		Error     string `json:"error,omitempty"`
	}
	var subscriber string
	switch subscriber, reply.Error = a.grant(r); reply.Error {
	case "":
		// The token holds its expiry and subscriber, signed, so nothing need be stored.
		contents := strconv.FormatInt(time.Now().Add(accessTokenLife).Unix(), 10) + "~" + subscriber
		reply.Token, reply.Type, reply.ExpiresIn = digest(a.tokenKey, contents)+"~"+contents, "Bearer", int(accessTokenLife/time.Second)
		writeJSON(w, http.StatusOK, reply)
	case "invalid_client":
		writeJSON(w, http.StatusUnauthorized, reply)
	default:
		writeJSON(w, http.StatusBadRequest, reply)
	}
}

// accessToken checks a token from serveToken.
func (a *auth) accessToken(r *http.Request) (subscriber string, ok bool) {
	signature, contents, _ := strings.Cut(bearer(r), "~")
	until, subscriber, _ := strings.Cut(contents, "~")
	expiry, err := strconv.ParseInt(until, 10, 64)
	return subscriber, err == nil && time.Now().Unix() < expiry && signature == digest(a.tokenKey, contents)
}
