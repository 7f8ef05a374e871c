// Package camara asks an operator's CAMARA APIs: SIM Swap, versions 0.4 to 2,
// Call Forwarding Signal and Number Recycling.
package camara

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/oauth"
	"github.com/fuseline/fuseline/internal/config"
)

// Adapter implements carrier.Adapter.
type Adapter struct {
	client            *carrier.Client
	tokens            *oauth.Tokens
	baseURL, swapURL  string
	version           string // of SIM Swap
	bought            fusion.Facts
	mayCheck, mayDate bool
}

// New returns an adapter that uses the operations in the site's packages.
func New(p *config.Provider, site *config.Site) (*Adapter, error) {
	a := &Adapter{
		baseURL:  site.BaseURL,
		swapURL:  site.BaseURL + strings.TrimRight(cmp.Or(site.Path, "/sim-swap/"+p.APIVersion), "/"),
		version:  p.APIVersion,
		bought:   factsOf(site),
		mayCheck: slices.Contains(site.Packages, packageCheck),
		mayDate:  slices.Contains(site.Packages, packageDate),
	}
	// A lookup makes a request for each fact, all at once.
	a.client = carrier.NewClient(p.MaxConcurrent*len(a.bought.Names()), p.Timeout)
	credentials := site.Credentials
	credentials.Scope = cmp.Or(credentials.Scope, a.scope(credentials.Grant))
	var err error
	if a.tokens, err = oauth.NewTokens(a.client, credentials, p.Timeout); err != nil {
		return nil, err
	}
	return a, nil
}

// scope covers every package, so that one token serves a whole lookup.
func (a *Adapter) scope(grant string) string {
	scope := "dpv:FraudPreventionAndDetection"
	if grant == oauth.GrantCIBA {
		scope = "openid " + scope
	}
	checks, dates, both := "sim-swap:check", "sim-swap:retrieve-date", "sim-swap"
	if a.version == "v0" {
		checks, dates, both = "check-sim-swap", "retrieve-sim-swap-date", "check-sim-swap retrieve-sim-swap-date"
	}
	switch {
	case a.mayCheck && a.mayDate:
		scope += " " + both
	case a.mayCheck:
		scope += " " + checks
	case a.mayDate:
		scope += " " + dates
	}
	if a.bought.Has(fusion.CallForwarding) {
		scope += " call-forwarding-signal:unconditional-call-forwardings:read"
	}
	if a.bought.Has(fusion.Reassigned) {
		scope += " number-recycling:check"
	}
	return scope
}

// Close drops the idle connections and the tokens. Calls in flight run on.
func (a *Adapter) Close() error {
	a.tokens.Close()
	return a.client.Close()
}

// Sees implements carrier.Adapter.
func (a *Adapter) Sees(q carrier.Query) fusion.Facts {
	if q.LastVerified.IsZero() {
		return a.bought &^ fusion.Reassigned
	}
	return a.bought
}

// Polls is for carrier.Polls.
func (a *Adapter) Polls() bool { return a.tokens.Polls() }

// asksDate prefers the check, which reveals less, as far back as it can look.
func (a *Adapter) asksDate(q carrier.Query) bool {
	return !a.mayCheck || a.mayDate && q.SwapWindow > carrier.MaxSwapPeriod
}

// Lookup implements carrier.Adapter.
func (a *Adapter) Lookup(ctx context.Context, q carrier.Query) carrier.Result {
	if a.Sees(q) == 0 {
		return carrier.Failure(carrier.NoData, "number_recycling needs last_verified_at")
	}
	return a.tokens.Call(ctx, q, a.Sees(q), func(header http.Header) (carrier.Result, bool) { return a.ask(ctx, q, header) })
}

// part is what came of asking one API about its fact.
type part struct {
	carrier.Result
	fact         fusion.Facts
	tokenRefused bool
}

// ask calls each API. The token counts as refused only if none took it, since
// asking again would pay the others twice.
func (a *Adapter) ask(ctx context.Context, q carrier.Query, header http.Header) (result carrier.Result, tokenRefused bool) {
	var parts []part
	for fact := range a.Sees(q).Each() {
		parts = append(parts, part{fact: fact})
	}
	call := func(p *part) {
		request := a.request(q, p.fact)
		request.Header = header
		p.Result = a.client.Do(ctx, request, func(status int, body []byte) carrier.Result {
			p.tokenRefused = status == http.StatusUnauthorized
			return a.read(q, p.fact, status, body)
		})
	}
	var others sync.WaitGroup
	for i := range parts[1:] {
		others.Go(func() { call(&parts[i+1]) })
	}
	call(&parts[0])
	others.Wait()
	return join(q, parts), !slices.ContainsFunc(parts, func(p part) bool { return !p.tokenRefused })
}

func (a *Adapter) request(q carrier.Query, fact fusion.Facts) (request carrier.Request) {
	var question struct {
		Phone  string `json:"phoneNumber,omitempty"`
		MaxAge int    `json:"maxAge,omitempty"`
		Since  string `json:"specifiedDate,omitempty"`
	}
	// A token that names the subscriber rules out a number in the body,
	// except in v0 of SIM Swap, which always wants one.
	if !a.tokens.PerNumber() || fact == fusion.SIMSwap && a.version == "v0" {
		question.Phone = q.Phone
	}
	switch {
	case fact == fusion.CallForwarding:
		request.URL = a.baseURL + "/call-forwarding-signal/v0.4/unconditional-call-forwardings"
	case fact == fusion.Reassigned:
		request.URL = a.baseURL + "/number-recycling/v0.2/check"
		// A caller's date can be tomorrow's in UTC, which an operator may refuse.
		question.Since = min(q.LastVerified.UTC().Format(time.DateOnly), time.Now().UTC().Format(time.DateOnly))
	case a.asksDate(q):
		request.URL = a.swapURL + "/retrieve-date"
	default:
		request.URL, question.MaxAge = a.swapURL+"/check", int(carrier.SwapPeriod(q.SwapWindow)/time.Hour)
	}
	request.Body, _ = json.Marshal(question) // strings and integers always encode
	return request
}

// join makes one result of the APIs' own, by the rules for an answer in parts.
func join(q carrier.Query, parts []part) carrier.Result {
	if len(parts) == 1 {
		return parts[0].Result
	}
	sum := carrier.Parts{SwapWindow: q.SwapWindow}
	for _, p := range parts {
		switch p.Class {
		case carrier.Answered, carrier.NoData:
			p.Class = ""
		case carrier.TimedOut:
			p.Class = carrier.Unavailable
		default:
		}
		sum.Add(p.fact, p.Result)
	}
	result := sum.Result()
	if result.Class == carrier.Answered || result.Class == carrier.NoData {
		return result
	}
	// The network is blamed only for what it did to every request.
	timedOut := true
	result.Unreached, result.Broken = true, true
	for _, p := range parts {
		timedOut = timedOut && p.Class == carrier.TimedOut
		result.Unreached, result.Broken = result.Unreached && p.Unreached, result.Broken && p.Broken
		result.RetryAfter = max(result.RetryAfter, p.RetryAfter)
	}
	if timedOut {
		return carrier.NoAnswerInTime()
	}
	return result
}
