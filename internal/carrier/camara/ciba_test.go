package camara

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/sim"
)

const ciba = `grant: ciba, authorize_url: "URL/oauth2/bc-authorize", `

var (
	cibaWithSecret = operator(ciba + "secret: SECRET")
	cibaWithKey    = operator(ciba + "private_key: PEM")
)

func oauthError(status int, code string) http.HandlerFunc {
	return carriertest.Reply(status, `{"error": "`+code+`", "error_description": "tel:+447400123456"}`)
}

func TestPolling(t *testing.T) {
	var (
		accepted = carriertest.Reply(200, `{"auth_req_id": "r", "expires_in": "120", "interval": "2"}`)
		pending  = oauthError(400, "authorization_pending")
		slowDown = oauthError(400, "slow_down")
		granted  = carriertest.Reply(200, `{"access_token": "t", "expires_in": "119"}`)
		answer   = carriertest.Reply(200, `{"swapped": false}`)
	)
	type replies = []http.HandlerFunc
	for name, c := range map[string]struct {
		replies replies
		pauses  []time.Duration // in seconds
		want    string
	}{
		"granted at once":            {replies{accepted, granted, answer}, nil, clean},
		"slow_down lasts":            {replies{accepted, pending, slowDown, pending, slowDown, granted, answer}, []time.Duration{2, 7, 7, 12}, clean},
		"no interval":                {replies{carriertest.Reply(200, `{"auth_req_id": "r"}`), pending, granted, answer}, []time.Duration{5}, clean},
		"expires before a poll":      {replies{carriertest.Reply(200, `{"auth_req_id": "r", "expires_in": 1, "interval": 2}`), pending}, nil, "unavailable"},
		"a wild interval":            {replies{carriertest.Reply(200, `{"auth_req_id": "r", "expires_in": 9999, "interval": 600}`), pending}, nil, "unavailable"},
		"expired":                    {replies{accepted, pending, oauthError(400, "expired_token")}, []time.Duration{2}, "unavailable"},
		"another's subscriber":       {replies{oauthError(400, "unknown_user_id")}, nil, "no_data"},
		"denied at once":             {replies{oauthError(403, "access_denied")}, nil, "account narrow declined refused=sim_swap"},
		"denied by the subscriber":   {replies{accepted, oauthError(400, "access_denied")}, nil, "account narrow declined"},
		"invalid_grant":              {replies{accepted, oauthError(400, "invalid_grant")}, nil, "account narrow"},
		"wrong scope":                {replies{oauthError(400, "invalid_scope")}, nil, "account"},
		"throttled in mid-poll":      {replies{accepted, oauthError(429, "")}, nil, "throttled"},
		"a new token is not renewed": {replies{accepted, granted, carriertest.Reply(401, "")}, nil, "account"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			adapter := cibaWithSecret.At(t, carriertest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				c.replies[min(int(requests.Add(1)), len(c.replies))-1](w, r)
			})))
			var pauses []time.Duration
			q, r := carriertest.Query, carrier.Result{}
			for step := range c.replies {
				r = adapter.Lookup(t.Context(), q)
				carriertest.Check(t, adapter, q, r)
				if q.Resume = r.Next; (r.Next == nil) != (step == len(c.replies)-1) || int(requests.Load()) != step+1 {
					t.Fatalf("step %d gave %+v after %d requests", step, r, requests.Load())
				}
				if r.Next != nil && r.Next.Pause > 0 {
					pauses = append(pauses, r.Next.Pause/time.Second)
				}
			}
			if got := carriertest.Describe(q, r); got != c.want || !slices.Equal(pauses, c.pauses) {
				t.Errorf("got %s after pauses of %d s, want %s after %d", got, pauses, c.want, c.pauses)
			}
		})
	}
}

func TestTheBackchannelRequest(t *testing.T) {
	url := carriertest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hint, scope := r.PostFormValue("login_hint"), r.PostFormValue("scope"); hint != "tel:"+carriertest.Phone ||
			scope != "openid dpv:FraudPreventionAndDetection sim-swap:check" {
			t.Errorf("asked for %q with the scope %q", hint, scope)
		}
		var claims jwt.Claims
		token, err := jwt.ParseSigned(r.PostFormValue("client_assertion"), []jose.SignatureAlgorithm{jose.RS256})
		if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
			t.Errorf("the assertion cannot be read: %v", err)
		}
		// An operator whose clock is ten seconds behind ours must take it.
		if issued := claims.IssuedAt.Time(); time.Since(issued) < 10*time.Second || claims.Expiry.Time().Sub(issued) > 300*time.Second {
			t.Errorf("the assertion lasts from %v to %v", issued, claims.Expiry.Time())
		}
		oauthError(400, "unknown_user_id")(w, r)
	}))
	carriertest.Expect(t, cibaWithKey.With("packages: [check]").At(t, url), carriertest.Query, "no_data")
}

func TestAKeptTokenThatIsRefusedIsReplaced(t *testing.T) {
	s, url, tokens := countTokens(t, func() {})
	adapter := cibaWithKey.At(t, url)
	carriertest.Expect(t, adapter, carriertest.Query, clean)
	s.Store(sim.New(sim.Options{})) // which knows no earlier token
	carriertest.Expect(t, adapter, carriertest.Query, clean)
	carriertest.Expect(t, adapter, carrier.Query{Phone: "+447400" + sim.EndSwapped, SwapWindow: 2 * time.Hour}, "answer bad=sim_swap")
	if got := tokens.Load(); got != 3 {
		t.Errorf("%d tokens were fetched", got)
	}
}
