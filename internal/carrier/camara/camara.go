// Package camara asks an operator's CAMARA SIM Swap API, versions 0.4 to 2.
package camara

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

// Adapter implements carrier.Adapter.
type Adapter struct {
	client            *carrier.Client
	tokens            *tokens
	checkURL, dateURL string
	mayCheck, mayDate bool
	sendsPhone        bool
}

// New returns an adapter that uses the operations in the site's packages.
func New(p *config.Provider, site *config.Site) (*Adapter, error) {
	version := p.APIVersion
	a := &Adapter{
		client:   carrier.NewClient(p.MaxConcurrent, p.Timeout),
		checkURL: site.BaseURL + "/sim-swap/" + version + "/check",
		dateURL:  site.BaseURL + "/sim-swap/" + version + "/retrieve-date",
		mayCheck: slices.Contains(site.Packages, packageCheck),
		mayDate:  slices.Contains(site.Packages, packageDate),
		// A token that names the subscriber rules out a number in the body,
		// except in v0, which always wants one.
		sendsPhone: site.Credentials.Grant != grantJWTBearer || version == "v0",
	}
	credentials := site.Credentials
	credentials.Scope = cmp.Or(credentials.Scope, "dpv:FraudPreventionAndDetection "+a.scope(version))
	var err error
	if a.tokens, err = newTokens(a.client, credentials, p.Timeout); err != nil {
		return nil, err
	}
	return a, nil
}

func (a *Adapter) scope(version string) string {
	checks, dates, both := "sim-swap:check", "sim-swap:retrieve-date", "sim-swap"
	if version == "v0" {
		checks, dates, both = "check-sim-swap", "retrieve-sim-swap-date", "check-sim-swap retrieve-sim-swap-date"
	}
	switch {
	case a.mayCheck && a.mayDate:
		return both
	case a.mayCheck:
		return checks
	default:
		return dates
	}
}

// Close drops the idle connections and the tokens. Calls in flight run on.
func (a *Adapter) Close() error {
	a.tokens.cache.InvalidateAll()
	a.tokens.cache.StopAllGoroutines()
	return a.client.Close()
}

// Sees implements carrier.Adapter.
func (*Adapter) Sees(carrier.Query) fusion.Facts { return fusion.SIMSwap }

// asksDate prefers the check, which reveals less, as far back as it can look.
func (a *Adapter) asksDate(q carrier.Query) bool {
	return !a.mayCheck || a.mayDate && q.SwapWindow > carrier.MaxSwapPeriod
}

// Lookup implements carrier.Adapter. A refused token is replaced once, which
// costs nothing: the operator did no lookup.
func (a *Adapter) Lookup(ctx context.Context, q carrier.Query) carrier.Result {
	var question struct {
		Phone  string `json:"phoneNumber,omitempty"`
		MaxAge int    `json:"maxAge,omitempty"`
	}
	request := carrier.Request{URL: a.dateURL}
	if !a.asksDate(q) {
		request.URL, question.MaxAge = a.checkURL, int(carrier.SwapPeriod(q.SwapWindow)/time.Hour)
	}
	if a.sendsPhone {
		question.Phone = q.Phone
	}
	request.Body, _ = json.Marshal(question) // strings and integers always encode
	result, tokenRefused := a.attempt(ctx, q, request)
	if tokenRefused {
		result, _ = a.attempt(ctx, q, request)
	}
	return result
}

func (a *Adapter) attempt(ctx context.Context, q carrier.Query, request carrier.Request) (result carrier.Result, tokenRefused bool) {
	token, failure := a.tokens.get(ctx, q.Phone)
	if token == nil {
		return failure, false
	}
	request.Header = token.header
	result = a.client.Do(ctx, request, func(status int, body []byte) carrier.Result {
		tokenRefused = status == http.StatusUnauthorized
		return a.read(q, status, body)
	})
	if tokenRefused {
		a.tokens.drop(q.Phone, token)
	}
	return result, tokenRefused
}
