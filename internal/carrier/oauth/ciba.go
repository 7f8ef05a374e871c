package oauth

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
)

// This file has Client-Initiated Backchannel Authentication, in poll mode: ask the
// operator to authorize a number, and then poll until it gives that number's token.

// CIBA fixes both of these.
const (
	unstatedInterval = 5 * time.Second
	slowDownBy       = 5 * time.Second
)

// unknownLogin is invalid_grant in answer to a poll. The operator has taken the
// number already, so it must not drop out of the verdict as it would for a bad request.
var unknownLogin = carrier.NarrowFailure(carrier.Account, "invalid_grant: the operator does not accept its auth_req_id")

// login is how far a lookup has got towards its token.
type login struct {
	// requestID is empty until the operator has taken the request.
	requestID string
	interval  time.Duration
	expires   time.Time
	token     *token
}

// step makes one round trip, so that timeout and slow_p95 mean for an operator
// with CIBA what they mean for any other provider.
func (t *Tokens) step(ctx context.Context, q carrier.Query, asked fusion.Facts, send Send) (result carrier.Result) {
	var l login
	if q.Resume == nil {
		l.token, _ = t.cache.GetIfPresent(t.subject(q.Phone))
	} else {
		l = q.Resume.State.(login)
	}
	switch {
	case l.token != nil:
		result, tokenRefused := send(l.token.header)
		if tokenRefused {
			t.drop(q.Phone, l.token)
		}
		if tokenRefused && q.Resume == nil { // only a kept token is worth replacing
			return carrier.NotYet(0, login{})
		}
		return result
	case l.requestID == "":
		result = t.authorize(ctx, q.Phone)
		result.Detail = "backchannel endpoint: " + result.Detail
	default:
		result = t.poll(ctx, q.Phone, l)
		oneLogin := result.Declined || result == unknownLogin
		result.Detail = "token endpoint: " + result.Detail
		// Such a refusal does not show that the account lacks a package. A denial by the
		// backchannel endpoint may, since it comes before the subscriber is asked.
		if oneLogin {
			return result
		}
	}
	return result.Refusing(asked)
}

func (t *Tokens) authorize(ctx context.Context, phone string) carrier.Result {
	form := url.Values{"login_hint": {t.subject(phone)}, "scope": {t.credentials.Scope}}
	return t.post(ctx, t.credentials.AuthorizeURL, form, t.readAuthorization)
}

func (t *Tokens) readAuthorization(status int, body []byte) carrier.Result {
	if status != http.StatusOK {
		return t.refusal(status, errorCode(body))
	}
	var r struct {
		RequestID string       `json:"auth_req_id"`
		ExpiresIn carrier.Text `json:"expires_in"`
		Interval  carrier.Text `json:"interval"`
	}
	if json.Unmarshal(body, &r) != nil || r.RequestID == "" {
		return carrier.Failure(carrier.Unavailable, "the response holds no auth_req_id")
	}
	life := min(seconds(r.ExpiresIn, carrier.MaxPolling), carrier.MaxPolling)
	// The interval is between polls, so the first need not wait. An operator that
	// asks nobody for consent can then answer within the deadline.
	return carrier.NotYet(0, login{requestID: r.RequestID, interval: seconds(r.Interval, unstatedInterval), expires: time.Now().Add(life)})
}

func (t *Tokens) poll(ctx context.Context, phone string, l login) carrier.Result {
	form := url.Values{"grant_type": {"urn:openid:params:grant-type:ciba"}, "auth_req_id": {l.requestID}}
	return t.post(ctx, t.credentials.TokenURL, form, func(status int, body []byte) carrier.Result {
		return t.readPoll(phone, l, status, body)
	})
}

func (t *Tokens) readPoll(phone string, l login, status int, body []byte) carrier.Result {
	expired := carrier.Failure(carrier.Unavailable, "the operator did not authorize the lookup in time")
	switch errorCode(body) {
	case "slow_down":
		l.interval += slowDownBy
		fallthrough
	case "authorization_pending":
		if time.Until(l.expires) <= l.interval {
			return expired
		}
		return carrier.NotYet(l.interval, l)
	case "expired_token":
		return expired
	case "invalid_grant":
		return unknownLogin
	}
	token, failure := t.read(status, body)
	if token == nil {
		return failure
	}
	t.cache.Set(t.subject(phone), token)
	return carrier.NotYet(0, login{token: token})
}
