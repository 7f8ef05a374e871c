package sim

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// This file is the operator's OAuth server, after CAMARA's Security and Interoperability Profile.

const (
	maxAssertionLife = 300 * time.Second
	accessTokenLife  = time.Hour

	loginLife    = 2 * time.Minute
	pollInterval = 2 * time.Second
	slowDownBy   = 5 * time.Second
)

// The APIs that a scope can name.
const (
	apiSwap       = "sim-swap"
	apiForwarding = "call-forwarding-signal"
	apiRecycling  = "number-recycling"
)

// access is what a token allows. Subscriber is empty for a two-legged one.
type access struct {
	subscriber string
	apis       []string
}

// login is a backchannel request that has not been granted yet.
type login struct {
	access
	client                     string
	granted, expires, nextPoll time.Time
	interval                   time.Duration
	slowDown                   bool // whenever the next poll comes
}

// assertion checks a JWT sent to an OAuth endpoint. The profile allows no skew on iat.
func (a *auth) assertion(r *http.Request, text string) (claims, bool) {
	c, ok := a.signed(text, func(c claims) string { return c.Issuer }, jose.RS256, jose.PS256, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA)
	forUs := c.Audience.Contains("http://"+r.Host+r.URL.Path) || c.Audience.Contains("https://"+r.Host+r.URL.Path)
	return c, ok && forUs && !c.IssuedAt.Time().After(time.Now()) && c.Expiry.Time().Sub(c.IssuedAt.Time()) <= maxAssertionLife
}

// client takes an assertion or HTTP Basic, and never both.
func (a *auth) client(r *http.Request) (id string, ok bool) {
	id, secret, basic := r.BasicAuth()
	if r.PostFormValue("client_assertion_type") == "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" {
		c, ok := a.assertion(r, r.PostFormValue("client_assertion"))
		return c.Issuer, ok && !basic && c.Subject == c.Issuer
	}
	id, _ = url.QueryUnescape(id) // empty, and so refused, when malformed
	secret, _ = url.QueryUnescape(secret)
	return id, a.password(id, secret)
}

// apisIn reads a scope. Operators name the operations in several ways, so only the API counts.
func apisIn(scope string) []string {
	return slices.DeleteFunc([]string{apiSwap, apiForwarding, apiRecycling}, func(api string) bool { return !strings.Contains(scope, api) })
}

// subscriberOf reads a tel URI. It is empty for anything else.
func (s *Sim) subscriberOf(uri string) string {
	if e164, ok := strings.CutPrefix(uri, "tel:"); ok && s.country(e164) != "" {
		return e164
	}
	return ""
}

// delayLogin gives a request of CIBA the latency of a lookup of its number.
func (s *Sim) delayLogin(r *http.Request, e164 string) Behaviour {
	b := s.behaviourFor(scope{CAMARA, s.country(e164)}).Behaviour
	await(r.Context(), s, time.After(b.latency()))
	return b
}

func (s *Sim) serveAuthorize(w http.ResponseWriter, r *http.Request) {
	client, authentic := s.auth.client(r)
	scope := r.PostFormValue("scope")
	wanted := access{s.subscriberOf(r.PostFormValue("login_hint")), apisIn(scope)}
	switch {
	case !authentic:
		writeOAuthError(w, "invalid_client")
		return
	case wanted.subscriber == "":
		writeOAuthError(w, "invalid_request")
		return
	case len(wanted.apis) == 0 || strings.Count(scope, "dpv:") > 1:
		writeOAuthError(w, "invalid_scope")
		return
	}
	s.countLogin(wanted.subscriber)
	b := s.delayLogin(r, wanted.subscriber)
	if s.numberFor(CAMARA, wanted.subscriber).OtherOperator {
		writeOAuthError(w, "unknown_user_id")
		return
	}
	id, now := rand.Text(), time.Now()
	s.logins.Set(id, login{
		access: wanted, client: client, granted: now.Add(b.AuthorizeAfter), expires: now.Add(loginLife), interval: pollInterval, slowDown: b.SlowDown,
	})
	writeJSON(w, http.StatusOK, struct {
		ID        string `json:"auth_req_id"`
		ExpiresIn int    `json:"expires_in"`
		Interval  int    `json:"interval"`
	}{id, int(loginLife / time.Second), int(pollInterval / time.Second)})
}

// poll answers for a backchannel request, which gives one token at most.
func (s *Sim) poll(r *http.Request, client string) (granted access, refusal string) {
	id, now := r.PostFormValue("auth_req_id"), time.Now()
	l, known := s.logins.GetIfPresent(id)
	if !known || l.client != client {
		return access{}, "invalid_grant"
	}
	defer s.delayLogin(r, l.subscriber)
	switch {
	case now.After(l.expires):
		return access{}, "expired_token"
	case l.slowDown || now.Before(l.nextPoll):
		l.interval, l.slowDown, refusal = l.interval+slowDownBy, false, "slow_down"
	case now.Before(l.granted):
		refusal = "authorization_pending"
	case s.numberFor(CAMARA, l.subscriber).NoConsent:
		return access{}, "access_denied"
	default:
		s.logins.Invalidate(id)
		return l.access, ""
	}
	l.nextPoll = now.Add(l.interval)
	s.logins.Set(id, l)
	return access{}, refusal
}

// grant returns what a token is to allow, or an OAuth error.
func (s *Sim) grant(r *http.Request) (granted access, refusal string) {
	scope := r.PostFormValue("scope")
	client, authentic := s.auth.client(r)
	switch r.PostFormValue("grant_type") {
	case "client_credentials":
		if !authentic {
			return access{}, "invalid_client"
		}
	case "urn:openid:params:grant-type:ciba":
		if !authentic {
			return access{}, "invalid_client"
		}
		return s.poll(r, client)
	case "urn:ietf:params:oauth:grant-type:jwt-bearer":
		c, ok := s.auth.assertion(r, r.PostFormValue("assertion"))
		if !ok {
			return access{}, "invalid_client"
		}
		if granted.subscriber = s.subscriberOf(c.Subject); granted.subscriber == "" || scope != "" {
			return access{}, "invalid_request"
		}
		if n := s.numberFor(CAMARA, granted.subscriber); n.OtherOperator || n.NoConsent {
			return access{}, "invalid_grant" // the only code that this flow has for either
		}
		scope = c.Scope
	default:
		return access{}, "unsupported_grant_type"
	}
	if granted.apis = apisIn(scope); len(granted.apis) == 0 {
		return access{}, "invalid_scope"
	}
	return granted, ""
}

func (s *Sim) serveToken(w http.ResponseWriter, r *http.Request) {
	granted, refusal := s.grant(r)
	if refusal != "" {
		writeOAuthError(w, refusal)
		return
	}
	// The token holds its expiry and what it allows, signed, so nothing need be stored.
	contents := strings.Join(append([]string{strconv.FormatInt(time.Now().Add(accessTokenLife).Unix(), 10), granted.subscriber}, granted.apis...), "~")
	writeJSON(w, http.StatusOK, struct {
		Token     string `json:"access_token"`
		Type      string `json:"token_type"`
		ExpiresIn int    `json:"expires_in"`
	}{digest(s.auth.tokenKey, contents) + "~" + contents, "Bearer", int(accessTokenLife / time.Second)})
}

func writeOAuthError(w http.ResponseWriter, code string) {
	writeJSON(w, pick(code == "invalid_client", http.StatusUnauthorized, http.StatusBadRequest), struct {
		Error string `json:"error"`
	}{code})
}

// accessToken checks a token from serveToken.
func (a *auth) accessToken(r *http.Request) (granted access, ok bool) {
	signature, contents, _ := strings.Cut(bearer(r), "~")
	until, rest, _ := strings.Cut(contents, "~")
	fields := strings.Split(rest, "~")
	expiry, err := strconv.ParseInt(until, 10, 64)
	return access{fields[0], fields[1:]}, err == nil && time.Now().Unix() < expiry && signature == digest(a.tokenKey, contents)
}
