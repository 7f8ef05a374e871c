// Package oauth gets and keeps the access tokens that adapters send, by the
// grants of CAMARA's Security and Interoperability Profile.
//
// x/oauth2 has neither CAMARA's assertions nor errors free of response text.
package oauth

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/maypok86/otter/v2"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/sync/singleflight"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

// The values of credentials.grant.
const (
	GrantClientCredentials = "client_credentials"
	GrantJWTBearer         = "jwt_bearer"
	GrantCIBA              = "ciba"
)

const (
	maxTokens     = 10_000
	assertionLife = 2 * time.Minute // the profile allows five
	// A token is kept for nine tenths of its life, taken to be within these.
	unstatedTokenLife = time.Minute
	maxTokenLife      = time.Hour
)

type token struct {
	header http.Header
	keep   time.Duration
}

// Tokens holds one client's access tokens. It is safe for concurrent use.
type Tokens struct {
	client      *carrier.Client
	credentials config.Credentials
	signer      *carrier.Signer // nil with a client secret alone
	timeout     time.Duration
	cache       *otter.Cache[string, *token]
	fetching    singleflight.Group
}

// NewTokens fetches no token until one is needed.
func NewTokens(client *carrier.Client, credentials config.Credentials, timeout time.Duration) (*Tokens, error) {
	t := &Tokens{client: client, credentials: credentials, timeout: timeout}
	var err error
	if key := credentials.PrivateKey; key != "" {
		if t.signer, err = carrier.NewSigner(key, credentials.KeyID); err != nil {
			return nil, err
		}
	}
	t.cache, err = otter.New(&otter.Options[string, *token]{
		MaximumSize:      maxTokens,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[string, *token]) time.Duration { return e.Value.keep }),
	})
	return t, err
}

// Close drops the tokens. Calls in flight run on.
func (t *Tokens) Close() {
	t.cache.InvalidateAll()
	t.cache.StopAllGoroutines()
}

// PerNumber reports whether a token names one subscriber. The operator then
// answers about that one whatever is asked, so there is a token for each number.
func (t *Tokens) PerNumber() bool { return t.credentials.Grant != GrantClientCredentials }

// Polls reports whether Call can take more than one step.
func (t *Tokens) Polls() bool { return t.credentials.Grant == GrantCIBA }

// Send asks the vendor, with the headers of a POST that carries a token. It must not change them.
type Send func(header http.Header) (result carrier.Result, tokenRefused bool)

// Call makes a lookup of the facts asked, or one step of it. A refused token is
// replaced once, which costs nothing: the vendor did no lookup.
func (t *Tokens) Call(ctx context.Context, q carrier.Query, asked fusion.Facts, send Send) (result carrier.Result) {
	if t.Polls() {
		return t.step(ctx, q, asked, send)
	}
	for range 2 {
		token, failure := t.get(ctx, q.Phone)
		if token == nil {
			return failure.Refusing(asked)
		}
		var refused bool
		if result, refused = send(token.header); !refused {
			break
		}
		t.drop(q.Phone, token)
	}
	return result
}

func (t *Tokens) subject(phone string) string {
	if t.PerNumber() {
		return "tel:" + phone
	}
	return t.credentials.ClientID
}

type fetched struct {
	token   *token
	failure carrier.Result
}

// get returns a token that is good for asking about phone, or nil and why not.
func (t *Tokens) get(ctx context.Context, phone string) (*token, carrier.Result) {
	subject := t.subject(phone)
	if cached, ok := t.cache.GetIfPresent(subject); ok {
		return cached, carrier.Result{}
	}
	fetching := t.fetching.DoChan(subject, func() (any, error) {
		if cached, ok := t.cache.GetIfPresent(subject); ok {
			return fetched{token: cached}, nil
		}
		// Others wait for this token too, so it outlives its first caller.
		shared, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.timeout)
		defer cancel()
		got := t.fetch(shared, subject)
		if got.token != nil {
			t.cache.Set(subject, got.token)
		}
		return got, nil
	})
	select {
	case <-ctx.Done():
		return nil, carrier.NoAnswerInTime()
	case done := <-fetching:
		got := done.Val.(fetched)
		return got.token, got.failure
	}
}

// drop forgets a refused token, unless another call has already replaced it.
func (t *Tokens) drop(phone string, refused *token) {
	t.cache.ComputeIfPresent(t.subject(phone), func(cached *token) (*token, otter.ComputeOp) {
		if cached == refused {
			return nil, otter.InvalidateOp
		}
		return cached, otter.CancelOp
	})
}

func (t *Tokens) fetch(ctx context.Context, subject string) fetched {
	c := t.credentials
	form := url.Values{"grant_type": {"client_credentials"}, "scope": {c.Scope}}
	if c.Scope == "" { // some servers refuse an empty one
		form.Del("scope")
	}
	if c.Grant == GrantJWTBearer {
		assertion, err := t.signer.Sign(carrier.Claims{Issuer: c.ClientID, Subject: subject, Audience: c.TokenURL, Scope: c.Scope}, time.Now(), assertionLife)
		if err != nil {
			return fetched{failure: carrier.CannotSign()}
		}
		form = url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion}}
	}
	var got *token
	failure := t.post(ctx, c.TokenURL, form, func(status int, body []byte) (failure carrier.Result) {
		got, failure = t.read(status, body)
		return failure
	})
	failure.Detail = "token endpoint: " + failure.Detail
	return fetched{got, failure}
}

// post sends a form to one of the operator's OAuth endpoints, as the client.
func (t *Tokens) post(ctx context.Context, endpoint string, form url.Values, read func(status int, body []byte) carrier.Result) carrier.Result {
	c, authorization := t.credentials, ""
	if t.signer != nil && !form.Has("assertion") { // jwt_bearer's own assertion proves who the client is
		assertion, err := t.signer.Sign(carrier.Claims{Issuer: c.ClientID, Subject: c.ClientID, Audience: endpoint}, time.Now(), assertionLife)
		if err != nil {
			return carrier.CannotSign()
		}
		form.Set("client_id", c.ClientID)
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion)
	} else if c.Secret != "" {
		authorization = carrier.BasicAuth(url.QueryEscape(c.ClientID), url.QueryEscape(c.Secret.Reveal()))
	}
	request := carrier.Request{URL: endpoint, Header: carrier.GetHeader(authorization), Body: []byte(form.Encode())}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return t.client.Do(ctx, request, read)
}

func (t *Tokens) read(status int, body []byte) (*token, carrier.Result) {
	if status != http.StatusOK {
		return nil, t.refusal(status, errorCode(body))
	}
	var r struct {
		AccessToken string       `json:"access_token"`
		ExpiresIn   carrier.Text `json:"expires_in"`
	}
	if json.Unmarshal(body, &r) != nil || r.AccessToken == "" || !httpguts.ValidHeaderFieldValue(r.AccessToken) {
		return nil, carrier.Failure(carrier.Unavailable, "the response holds no token")
	}
	life := min(seconds(r.ExpiresIn, unstatedTokenLife), maxTokenLife)
	return &token{header: carrier.PostHeader("Bearer " + r.AccessToken), keep: life * 9 / 10}, carrier.Result{}
}

// seconds reads a count of seconds, which some operators put in quotes.
func seconds(text carrier.Text, unstated time.Duration) time.Duration {
	if count, err := strconv.ParseUint(string(text), 10, 32); err == nil && count > 0 {
		return time.Duration(count) * time.Second
	}
	return unstated
}

// errorCode is empty for a body that is no OAuth error.
func errorCode(body []byte) carrier.Text {
	var r struct {
		Error carrier.Text `json:"error"`
	}
	_ = json.Unmarshal(body, &r)
	return r.Error
}

// refusal classifies an error from an OAuth endpoint.
func (t *Tokens) refusal(status int, code carrier.Text) carrier.Result {
	result := carrier.ByStatus(status)
	if status != http.StatusBadRequest && result.Class != carrier.Account {
		return result
	}
	if t.PerNumber() {
		switch code {
		case "unknown_user_id":
			return carrier.Failure(carrier.NoData, "not this operator's subscriber")
		case "invalid_grant":
			// It is also the code for consent that is missing, and for an assertion that
			// is not believed. So it cannot pass for "no data": the provider stays unheard.
			return carrier.Failure(carrier.BadRequest, "invalid_grant: not this operator's subscriber, no consent, or a bad assertion")
		case "access_denied", "consent_required":
			return carrier.Result{Class: carrier.Account, Narrow: true, Declined: true, Detail: string(code)}
		}
	}
	switch code {
	case "invalid_client", "unauthorized_client", "invalid_scope", "unsupported_grant_type", "invalid_dpop_proof":
		return carrier.Failure(carrier.Account, string(code))
	case "unknown_user_id", "invalid_request", "invalid_grant", "access_denied", "consent_required":
		result = carrier.Failure(carrier.Account, string(code))
	}
	// Where tokens name a subscriber, the refusal may be for that one only.
	result.Narrow = result.Class == carrier.Account && t.PerNumber() && status != http.StatusUnauthorized
	return result
}
