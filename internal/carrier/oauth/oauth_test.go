package oauth

import (
	"fmt"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/config"
)

// Whole logins are tested through the adapters, in packages camara and generic.

func newTokens(t testing.TB, grant string) *Tokens {
	t.Helper()
	tokens, err := NewTokens(nil, config.Credentials{Grant: grant}, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(tokens.Close)
	return tokens
}

// swapAdapter is as much of an adapter as carriertest.Check asks about.
type swapAdapter struct {
	carrier.Adapter
	*Tokens
}

func (swapAdapter) Sees(carrier.Query) fusion.Facts { return fusion.SIMSwap }

func FuzzTokenResponse(f *testing.F) {
	f.Add(uint16(200), []byte(`{"access_token": "t", "expires_in": "60"}`))
	f.Add(uint16(200), []byte(`{"access_token": "t\r\nX: y", "expires_in": -1}`))
	f.Add(uint16(400), []byte(`{"error": "invalid_grant", "error_description": "tel:+447400123456"}`))
	tokens := newTokens(f, GrantJWTBearer)
	f.Fuzz(func(t *testing.T, status uint16, body []byte) {
		if token, failure := tokens.read(int(status), body); token == nil {
			carriertest.Check(t, swapAdapter{Tokens: tokens}, carriertest.Query, failure.Refusing(fusion.SIMSwap))
		} else if token.keep <= 0 || token.keep > maxTokenLife || status != 200 {
			t.Errorf("a token from HTTP %d is kept for %s", status, token.keep)
		}
	})
}

func TestTheTokensKeptAreBounded(t *testing.T) {
	tokens := newTokens(t, GrantJWTBearer)
	for i := range 2 * maxTokens {
		tokens.cache.Set(fmt.Sprint(i), &token{keep: time.Hour})
	}
	tokens.cache.CleanUp()
	if kept := tokens.cache.EstimatedSize(); kept > maxTokens {
		t.Errorf("%d tokens are kept", kept)
	}
}

func FuzzCIBAResponse(f *testing.F) {
	f.Add(uint16(200), []byte(`{"auth_req_id": "r", "expires_in": "4294967295", "interval": 4294967295}`))
	f.Add(uint16(200), []byte(`{"access_token": "t"}`))
	f.Add(uint16(400), []byte(`{"error": "slow_down"}`))
	f.Add(uint16(403), []byte(`{"error": "access_denied", "error_description": "tel:+447400123456"}`))
	tokens := newTokens(f, GrantCIBA)
	f.Fuzz(func(t *testing.T, status uint16, body []byte) {
		l := login{requestID: "r", interval: time.Second, expires: time.Now().Add(time.Minute)}
		first := tokens.readAuthorization(int(status), body)
		if first.Next != nil {
			l = first.Next.State.(login)
		}
		if l.interval < time.Second || time.Until(l.expires) > carrier.MaxPolling {
			t.Errorf("it would poll every %s until %s", l.interval, l.expires)
		}
		for _, r := range []carrier.Result{first, tokens.readPoll(carriertest.Phone, l, int(status), body)} {
			carriertest.Check(t, swapAdapter{Tokens: tokens}, carriertest.Query, r.Refusing(fusion.SIMSwap))
			if r.Class == carrier.Answered || r.Next != nil && (r.Next.Pause < 0 || r.Next.Pause > carrier.MaxPolling) {
				t.Errorf("got %+v", r)
			}
		}
	})
}
