package camara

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

// tokens gets and keeps access tokens. Under jwt_bearer a token names one
// subscriber, and the operator answers about that one whatever is asked, so
// there is a token for each number.
//
// x/oauth2 has neither CAMARA's assertions nor errors free of response text.
type tokens struct {
	client      *carrier.Client
	credentials config.Credentials
	signer      *carrier.Signer // nil with a client secret alone
	timeout     time.Duration
	cache       *otter.Cache[string, *token]
	fetching    singleflight.Group
}

func newTokens(client *carrier.Client, credentials config.Credentials, timeout time.Duration) (*tokens, error) {
	t := &tokens{client: client, credentials: credentials, timeout: timeout}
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

func (t *tokens) perNumber() bool { return t.credentials.Grant == grantJWTBearer }

func (t *tokens) subject(phone string) string {
	if t.perNumber() {
		return "tel:" + phone
	}
	return t.credentials.ClientID
}

type fetched struct {
	token   *token
	failure carrier.Result
}

// get returns a token that is good for asking about phone, or nil and why not.
func (t *tokens) get(ctx context.Context, phone string) (*token, carrier.Result) {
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
func (t *tokens) drop(phone string, refused *token) {
	t.cache.ComputeIfPresent(t.subject(phone), func(cached *token) (*token, otter.ComputeOp) {
		if cached == refused {
			return nil, otter.InvalidateOp
		}
		return cached, otter.CancelOp
	})
}

func (t *tokens) fetch(ctx context.Context, subject string) fetched {
	form, err := t.form(subject)
	if err != nil {
		return fetched{failure: carrier.CannotSign()}
	}
	authorization := ""
	if secret := t.credentials.Secret.Reveal(); secret != "" && !form.Has("client_assertion") {
		authorization = carrier.BasicAuth(url.QueryEscape(t.credentials.ClientID), url.QueryEscape(secret))
	}
	request := carrier.Request{URL: t.credentials.TokenURL, Header: carrier.GetHeader(authorization), Body: []byte(form.Encode())}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	var got *token
	failure := t.client.Do(ctx, request, func(status int, body []byte) (failure carrier.Result) {
		got, failure = t.read(status, body)
		return failure
	})
	failure.Detail = "token endpoint: " + failure.Detail
	return fetched{got, failure}
}

func (t *tokens) form(subject string) (url.Values, error) {
	c := t.credentials
	claims := carrier.Claims{Issuer: c.ClientID, Subject: subject, Audience: c.TokenURL}
	if t.perNumber() {
		claims.Scope = c.Scope
		assertion, err := t.signer.Sign(claims, time.Now(), assertionLife)
		return url.Values{"grant_type": {"urn:ietf:params:oauth:grant-type:jwt-bearer"}, "assertion": {assertion}}, err
	}
	form := url.Values{"grant_type": {"client_credentials"}, "scope": {c.Scope}}
	if c.Scope == "" { // some servers refuse an empty one
		form.Del("scope")
	}
	if t.signer == nil {
		return form, nil
	}
	assertion, err := t.signer.Sign(claims, time.Now(), assertionLife)
	form.Set("client_id", c.ClientID)
	form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
	form.Set("client_assertion", assertion)
	return form, err
}

func (t *tokens) read(status int, body []byte) (*token, carrier.Result) {
	var r struct {
		AccessToken string       `json:"access_token"`
		ExpiresIn   carrier.Text `json:"expires_in"`
		Error       carrier.Text `json:"error"`
	}
	err := json.Unmarshal(body, &r)
	if status != http.StatusOK {
		return nil, t.refusal(status, r.Error).Refusing(fusion.SIMSwap)
	}
	if err != nil || r.AccessToken == "" || !httpguts.ValidHeaderFieldValue(r.AccessToken) {
		return nil, carrier.Failure(carrier.Unavailable, "the response holds no token")
	}
	life := unstatedTokenLife
	if seconds, err := strconv.ParseUint(string(r.ExpiresIn), 10, 32); err == nil && seconds > 0 {
		life = min(time.Duration(seconds)*time.Second, maxTokenLife)
	}
	return &token{header: carrier.PostHeader("Bearer " + r.AccessToken), keep: life * 9 / 10}, carrier.Result{}
}

// refusal never gives a bad request, since without a token nothing can be asked.
func (t *tokens) refusal(status int, code carrier.Text) carrier.Result {
	result := carrier.ByStatus(status)
	if status != http.StatusBadRequest && result.Class != carrier.Account {
		return result
	}
	switch code {
	case "invalid_client", "unauthorized_client", "invalid_scope", "unsupported_grant_type", "invalid_dpop_proof":
		return carrier.Failure(carrier.Account, string(code))
	case "unknown_user_id":
		if t.perNumber() {
			return carrier.Failure(carrier.NoData, "not this operator's subscriber")
		}
		fallthrough
	case "invalid_request", "invalid_grant", "access_denied", "consent_required":
		result = carrier.Failure(carrier.Account, string(code))
	}
	// Where tokens name a subscriber, the refusal may be for that one only.
	result.Narrow = result.Class == carrier.Account && t.perNumber() && status != http.StatusUnauthorized
	return result
}
