// Package vonage asks Vonage Identity Insights, and Number Insight Advanced,
// which it replaces.
package vonage

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

const (
	tokenLife = 15 * time.Minute
	// tokenUse is how long a JWT is sent. It is well under tokenLife, in case our clock is behind Vonage's.
	tokenUse = 5 * time.Minute
)

type identityRequest struct {
	Phone    string         `json:"phone_number"`
	Purpose  string         `json:"purpose"`
	Insights wantedInsights `json:"insights"`
}

// wantedInsights asks for an insight with an empty object.
type wantedInsights struct {
	Format          struct{}    `json:"format"`
	SIMSwap         *swapPeriod `json:"sim_swap,omitempty"`
	CurrentCarrier  *struct{}   `json:"current_carrier,omitempty"`
	OriginalCarrier *struct{}   `json:"original_carrier,omitempty"`
	Roaming         *struct{}   `json:"roaming,omitempty"`
	Reachability    *struct{}   `json:"reachability,omitempty"`
}

type swapPeriod struct {
	Hours int `json:"period"`
}

// Identity implements carrier.Adapter for Identity Insights.
type Identity struct {
	*carrier.Client
	url         string
	wanted      wantedInsights
	sees        fusion.Facts
	application string
	signer      *carrier.Signer

	mu     sync.Mutex
	header http.Header
	signed time.Time
}

// NewIdentity returns an adapter that asks for the format and the site's packages.
func NewIdentity(p *config.Provider, site *config.Site) (*Identity, error) {
	signer, err := carrier.NewSigner(site.Credentials.PrivateKey, "")
	if err != nil {
		return nil, err
	}
	ifBought := func(name string) *struct{} {
		if slices.Contains(site.Packages, name) {
			return &struct{}{}
		}
		return nil
	}
	return &Identity{
		Client: carrier.NewClient(p.MaxConcurrent, p.Timeout),
		url:    site.BaseURL + "/identity-insights/v1/requests",
		wanted: wantedInsights{
			CurrentCarrier: ifBought("current_carrier"), OriginalCarrier: ifBought("original_carrier"),
			Roaming: ifBought("roaming"), Reachability: ifBought("reachability"),
		},
		sees:        identityFacts(site),
		application: site.Credentials.ApplicationID,
		signer:      signer,
	}, nil
}

// Sees implements carrier.Adapter.
func (a *Identity) Sees(carrier.Query) fusion.Facts { return a.sees }

// Lookup implements carrier.Adapter.
func (a *Identity) Lookup(ctx context.Context, q carrier.Query) carrier.Result {
	header, err := a.authorize(time.Now())
	if err != nil {
		return carrier.CannotSign()
	}
	request := identityRequest{
		Phone:    strings.TrimPrefix(q.Phone, "+"),
		Purpose:  "FraudPreventionAndDetection",
		Insights: a.wanted,
	}
	if a.sees.Has(fusion.SIMSwap) {
		request.Insights.SIMSwap = &swapPeriod{int(carrier.SwapPeriod(q.SwapWindow) / time.Hour)}
	}
	body, _ := json.Marshal(request) // strings and integers always encode
	return a.Do(ctx, carrier.Request{URL: a.url, Header: header, Body: body}, func(status int, body []byte) carrier.Result {
		return a.read(q, status, body)
	})
}

// authorize reuses one JWT, since signing costs more than the rest of a call.
func (a *Identity) authorize(now time.Time) (http.Header, error) {
	// Vonage goes by the wall clock, which runs on while a machine is suspended.
	now = now.Round(0)
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Sub(a.signed).Abs() >= tokenUse {
		token, err := a.signer.Sign(carrier.Claims{ApplicationID: a.application}, now, tokenLife)
		if err != nil {
			return nil, err
		}
		a.header, a.signed = carrier.PostHeader("Bearer "+token), now
	}
	return a.header, nil
}
