// Package twilio asks Twilio Lookup v2.
package twilio

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

const reassignedNumber = "reassigned_number"

// dataPackage is one of Twilio's billed data packages.
type dataPackage struct {
	name  string
	facts fusion.Facts
	read  func(*response) carrier.Result
}

// The line type comes first, as it names the carrier most reliably.
var packages = []dataPackage{
	{"line_type_intelligence", fusion.VoIP, (*response).lineType},
	{"sim_swap", fusion.SIMSwap, (*response).simSwap},
	{"call_forwarding", fusion.CallForwarding, (*response).callForwarding},
	{"line_status", fusion.Unreachable, (*response).lineStatus},
	{"sms_pumping_risk", fusion.SMSPumping, (*response).smsPumping},
	{reassignedNumber, fusion.Reassigned, (*response).reassigned},
}

// selection is the packages that one lookup asks for.
type selection struct {
	packages []dataPackage
	facts    fusion.Facts
	query    string
}

func newSelection(names []string) selection {
	s := selection{facts: fusion.InvalidNumber}
	for _, p := range packages {
		if slices.Contains(names, p.name) {
			s.packages = append(s.packages, p)
			s.facts |= p.facts
		}
	}
	if len(names) > 0 {
		s.query = "?Fields=" + strings.Join(names, ",")
	}
	return s
}

// Adapter implements carrier.Adapter.
type Adapter struct {
	*carrier.Client
	url    string
	header http.Header
	// With and without the query's LastVerified, which reassignment needs.
	dated, undated selection
}

// New returns an adapter that asks for the site's packages.
func New(p *config.Provider, site *config.Site) (*Adapter, error) {
	undated := slices.DeleteFunc(slices.Clone(site.Packages), func(name string) bool { return name == reassignedNumber })
	return &Adapter{
		Client:  carrier.NewClient(p.MaxConcurrent, p.Timeout),
		url:     site.BaseURL + "/v2/PhoneNumbers/",
		header:  carrier.GetHeader(carrier.BasicAuth(site.Credentials.Key.Reveal(), site.Credentials.Secret.Reveal())),
		dated:   newSelection(site.Packages),
		undated: newSelection(undated),
	}, nil
}

func (a *Adapter) selectionFor(q carrier.Query) *selection {
	if q.LastVerified.IsZero() {
		return &a.undated
	}
	return &a.dated
}

// Sees implements carrier.Adapter.
func (a *Adapter) Sees(q carrier.Query) fusion.Facts { return a.selectionFor(q).facts }

// Lookup implements carrier.Adapter.
func (a *Adapter) Lookup(ctx context.Context, q carrier.Query) carrier.Result {
	s := a.selectionFor(q)
	target := a.url + url.PathEscape(q.Phone) + s.query
	if s.facts.Has(fusion.Reassigned) {
		target += "&LastVerifiedDate=" + q.LastVerified.UTC().Format("20060102")
	}
	return a.Do(ctx, carrier.Request{URL: target, Header: a.header}, func(status int, body []byte) carrier.Result {
		return a.read(q, status, body)
	})
}

func (a *Adapter) read(q carrier.Query, status int, body []byte) carrier.Result {
	if status != http.StatusOK {
		return refusal(q.Phone, status, body).Refusing(a.Sees(q))
	}
	r := newResponse(q.SwapWindow)
	parts := carrier.Parts{SwapWindow: q.SwapWindow}
	parts.Decode(body, r)
	parts.Expect(r.Valid != carrier.Unstated)
	var basic carrier.Result
	basic.SetFlag(fusion.InvalidNumber, r.Valid.Not())
	parts.Add(fusion.InvalidNumber, basic)
	for _, p := range a.selectionFor(q).packages {
		parts.Add(p.facts, p.read(r))
	}
	return parts.Result()
}
