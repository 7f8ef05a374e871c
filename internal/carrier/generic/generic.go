// Package generic asks a vendor that the config alone describes: the provider
// type http.
package generic

import (
	"context"
	"errors"
	"net/http"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/oauth"
	"github.com/fuseline/fuseline/internal/config"
)

// Adapter implements carrier.Adapter.
type Adapter struct {
	client  *carrier.Client
	tokens  *oauth.Tokens // nil unless auth is oauth2
	request *request
	reader  *reader
	// The facts asked about with and without the query's LastVerified. They differ
	// by reassignment, if the config has with_last_verified.
	dated, undated fusion.Facts
}

// New returns an adapter for the site's account.
func New(p *config.Provider, site *config.Site) (*Adapter, error) {
	a := &Adapter{
		client: carrier.NewClient(p.MaxConcurrent, p.Timeout), request: newRequest(&p.Request, site),
		dated: p.Response.Sees(), undated: p.Response.Sees(),
	}
	if p.Request.WithLastVerified != (config.Target{}) {
		a.undated &^= fusion.Reassigned
	}
	var err error
	a.reader = newReader(&p.Response, func(_ *string, _ fusion.Facts, fault error) { err = errors.Join(err, fault) })
	if err == nil && p.Request.Auth == authOAuth2 {
		credentials := site.Credentials
		credentials.Grant = oauth.GrantClientCredentials
		a.tokens, err = oauth.NewTokens(a.client, credentials, p.Timeout)
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

// Close drops the idle connections and any token. Calls in flight run on.
func (a *Adapter) Close() error {
	if a.tokens != nil {
		a.tokens.Close()
	}
	return a.client.Close()
}

// Sees implements carrier.Adapter.
func (a *Adapter) Sees(q carrier.Query) fusion.Facts {
	if q.LastVerified.IsZero() {
		return a.undated
	}
	return a.dated
}

// Lookup implements carrier.Adapter.
func (a *Adapter) Lookup(ctx context.Context, q carrier.Query) carrier.Result {
	request := a.request.fill(q)
	send := func() (result carrier.Result, unauthorized bool) {
		result = a.client.Do(ctx, request, func(status int, body []byte) carrier.Result {
			unauthorized = status == http.StatusUnauthorized
			return a.read(q, status, body)
		})
		return result, unauthorized
	}
	if a.tokens == nil {
		result, _ := send()
		return result
	}
	return a.tokens.Call(ctx, q, a.Sees(q), func(withToken http.Header) (carrier.Result, bool) {
		request.Header = request.Header.Clone()
		request.Header.Set("Authorization", withToken.Get("Authorization"))
		return send()
	})
}

func (a *Adapter) read(q carrier.Query, status int, body []byte) carrier.Result {
	return a.reader.read(q, a.Sees(q), status, body)
}
