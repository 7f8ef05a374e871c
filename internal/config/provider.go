package config

import (
	"cmp"
	"iter"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/money"
)

// SandboxCountry is the country of the +990 test numbers. ISO 3166 assigns the code to none.
const SandboxCountry = "ZZ"

// Provider is an account with a vendor of facts about numbers.
type Provider struct {
	Name string
	Type string `yaml:"type"`
	Site `yaml:",inline"`
	// APIVersion is the version in a CAMARA operator's paths: v2, v1 or v0.
	APIVersion string `yaml:"api_version"`
	// Weight applies where Countries says nothing. Zero means never asked.
	Weight float64 `yaml:"weight"`
	// Sandbox has the provider asked about the test numbers of SandboxCountry.
	Sandbox bool `yaml:"sandbox"`
	// Fallback names the provider asked when this one is unavailable.
	Fallback      string        `yaml:"fallback"`
	Timeout       time.Duration `yaml:"timeout"`
	MaxConcurrent int           `yaml:"max_concurrent"`
	// Rate is the account's calls a second, fleet-wide. With 0 it is learned from throttling.
	Rate      float64             `yaml:"rate"`
	Countries map[string]*Country `yaml:"countries"`
	Breaker   Breaker             `yaml:"breaker"`

	Tariff `yaml:",inline"`
	// DailyBudget is for each UTC day, fleet-wide. Zero means none.
	DailyBudget money.Amount `yaml:"daily_budget"`

	// Request and Response describe a vendor that has no adapter of its own.
	Request  Request  `yaml:"request"`
	Response Response `yaml:"response"`

	// Variables are what each ${VAR} stood for in the request, the URLs and the
	// credentials, those of every country included.
	Variables []Secret
}

// Site is where and how a provider is called. Some gateways take a secret in
// the URL, so its URLs and its path are kept out of Changes.
type Site struct {
	// BaseURL has no trailing slash.
	BaseURL string `yaml:"base_url,private"`
	// Path replaces the vendor's usual one. It is empty, or starts with a slash.
	Path        string      `yaml:"path,private"`
	Credentials Credentials `yaml:"credentials"`
	// Packages are what is asked for and billed, by the vendor's own names.
	Packages []string `yaml:"packages"`
	// OwnCredentials is set when a country does not use the provider's.
	OwnCredentials bool

	sees fusion.Facts
}

// Credentials are those of every provider type; each type uses a few.
type Credentials struct {
	Key    Secret `yaml:"key"`
	Secret Secret `yaml:"secret"`
	// PrivateKey is in PEM.
	PrivateKey    Secret `yaml:"private_key"`
	ApplicationID string `yaml:"application_id"`
	TokenURL      string `yaml:"token_url,private"`
	AuthorizeURL  string `yaml:"authorize_url,private"`
	ClientID      string `yaml:"client_id"`
	Grant         string `yaml:"grant"`
	// Scope is empty unless the operator wants other than the adapter's own.
	Scope string `yaml:"scope"`
	KeyID string `yaml:"key_id"`
}

// Country is a provider's settings for one country.
type Country struct {
	Site   `yaml:",inline"`
	Tariff `yaml:",inline"`
	Weight float64 `yaml:"weight"`
	// Rate is the calls a second of the country's own account.
	Rate float64 `yaml:"rate"`
	// Carriers are keyed by MCC and MNC.
	Carriers map[string]*Carrier `yaml:"carriers"`

	site      *Site
	barred    bool
	byCarrier map[string]float64
}

// Carrier is a provider's settings for one network.
type Carrier struct {
	Weight float64 `yaml:"weight"`
}

// SiteFor returns how to call the provider about a country's numbers. The
// pointer is stable within one Config, and countries that override nothing
// in it share the provider's.
func (p *Provider) SiteFor(country string) *Site {
	if c, ok := p.Countries[country]; ok && c.site != nil {
		return c.site
	}
	return &p.Site
}

// AccountOf names the account that a country's calls use: the country if it has
// credentials of its own, and otherwise "".
func (p *Provider) AccountOf(country string) string {
	if p.SiteFor(country).OwnCredentials {
		return country
	}
	return ""
}

// Accounts gives each name that AccountOf can, with that account's rate.
func (p *Provider) Accounts() iter.Seq2[string, float64] {
	return func(yield func(string, float64) bool) {
		if !yield("", p.Rate) {
			return
		}
		for code, c := range p.Countries {
			if c.OwnCredentials && !yield(code, c.Rate) {
				return
			}
		}
	}
}

// StandsInFor reports whether the provider may be a fallback in a country: not
// where its weight is set to 0, and if it has weights, only where it has one.
func (p *Provider) StandsInFor(country string) bool {
	if country == SandboxCountry {
		return p.Sandbox
	}
	if c, ok := p.Countries[country]; ok {
		return !c.barred
	}
	if p.Weight > 0 {
		return true
	}
	for _, c := range p.Countries {
		if c.Weight > 0 {
			return false
		}
	}
	return true
}

// WeightsFor returns the provider's normal weight in a country, and the
// weights that replace it for some carriers. The map must not be changed.
func (p *Provider) WeightsFor(country string) (weight float64, byCarrier map[string]float64) {
	if c, ok := p.Countries[country]; ok {
		return c.Weight, c.byCarrier
	}
	switch {
	case country != SandboxCountry:
		return p.Weight, nil
	case p.Sandbox:
		return cmp.Or(p.Weight, 1), nil
	default:
		return 0, nil
	}
}

// Sees gives the facts that the provider's own packages can report about a country's numbers.
func (p *Provider) Sees(country string) fusion.Facts { return p.SiteFor(country).sees }
