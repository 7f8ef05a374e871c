package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

func (c *Config) resolveProviders(r *report, types providerTypes) {
	weighted, fallbacks := false, map[string]bool{}
	for name, p := range c.Providers {
		p.resolve(r, name, types)
		c.checkFallback(r, p)
		weighted, fallbacks[p.Fallback] = weighted || p.weighted(), true
	}
	for name, p := range c.Providers {
		if !p.weighted() && !fallbacks[name] {
			r.warn(p, "has no weight and is nobody's fallback, so it is never asked")
		}
	}
	if len(c.Providers) == 0 {
		r.fault(&c.Providers, "at least one provider is required")
	} else if !weighted && len(r.faults) == 0 {
		r.fault(&c.Providers, "no provider has a weight, so none would ever be asked")
	}
}

// weighted reports whether the provider has a weight anywhere.
func (p *Provider) weighted() bool {
	return p.Weight > 0 || p.Sandbox || slices.ContainsFunc(sortedKeys(p.Countries), p.weightedIn)
}

// weightedIn reports whether the provider has a weight for any of a country's carriers.
func (p *Provider) weightedIn(country string) bool {
	total, byCarrier := p.WeightsFor(country)
	for _, weight := range byCarrier {
		total += weight
	}
	return total > 0
}

func (c *Config) checkFallback(r *report, p *Provider) {
	if p.Fallback == "" {
		return
	}
	oneOf(r, &p.Fallback, p.Fallback, sortedKeys(c.Providers)...)
	next := p
	for range len(c.Providers) {
		if next = c.Providers[next.Fallback]; next == nil {
			return
		}
		if next == p {
			r.reject(&p.Fallback, "the fallbacks lead back to this provider")
			return
		}
	}
}

func (p *Provider) resolve(r *report, name string, types providerTypes) {
	p.Name = name
	checkName(r, p, name)
	if strings.HasPrefix(name, VoicePrefix) {
		r.fault(p, "names that start with %s are kept for voice routes", VoicePrefix)
	}
	positive(r, &p.Timeout)
	positive(r, &p.MaxConcurrent)
	p.Breaker.resolve(r)
	if p.Sandbox {
		r.warn(&p.Sandbox, "lets a +990 test number get a verdict from made-up data; leave it out in production")
	}

	required(r, &p.Type)
	oneOf(r, &p.Type, p.Type, sortedKeys(types)...)
	kind, known := types[p.Type]
	if kind.Warning != "" {
		r.warn(&p.Type, "%s", kind.Warning)
	}
	if known {
		p.Site.resolve(r, kind, Site{BaseURL: kind.BaseURL, Packages: kind.DefaultPackages})
		kind.CheckCredentials(Checker{r}, &p.Credentials)
		if kind.CheckPackages != nil {
			kind.CheckPackages(Checker{r}, &p.Site)
		}
	}
	if kind.APIVersions != nil {
		p.APIVersion = cmp.Or(p.APIVersion, kind.APIVersions[0])
		oneOf(r, &p.APIVersion, p.APIVersion, kind.APIVersions...)
	} else if known && p.APIVersion != "" {
		r.fault(&p.APIVersion, "is not used by the type %s", p.Type)
	}
	for code, country := range p.Countries {
		checkCountry(r, country, code)
		country.resolveWeights(r, p)
		if known {
			country.resolveSite(r, p, kind)
		}
		if known && country.Rate > 0 && !country.OwnCredentials {
			r.fault(&country.Rate, "a rate belongs to an account, and this country has no credentials of its own")
		}
	}
	if known {
		kind.checkDescription(r, p)
	}
}

var plainPath = regexp.MustCompile(`^/([\w./~:@!$&'()*+,;=-]|%[[:xdigit:]]{2})*$`)

// resolve takes the URL, the path and the packages from parent unless s has its own.
func (s *Site) resolve(r *report, kind ProviderType, parent Site) {
	if r.isSet(&s.BaseURL) || parent.BaseURL == "" {
		checkBaseURL(r, &s.BaseURL)
	} else {
		s.BaseURL = parent.BaseURL
	}
	switch {
	case !r.isSet(&s.Path):
		s.Path = parent.Path
	case !kind.TakesPath:
		r.fault(&s.Path, "is not used by the type %s", kind.Name)
	case !plainPath.MatchString(s.Path):
		r.fault(&s.Path, "must start with / and have no space, query or fragment, such as /sim-swap/v2")
	}
	switch {
	case !r.isSet(&s.Packages):
		s.Packages = parent.Packages
	case kind.Packages == nil && len(s.Packages) > 0:
		r.fault(&s.Packages, "this type of provider has no packages to choose from")
	case kind.Packages != nil && len(s.Packages) == 0:
		r.fault(&s.Packages, "needs at least one of %s", strings.Join(kind.Packages, ", "))
	}
	if r.isSet(&s.Packages) && kind.Packages != nil {
		eachOneOf(r, s.Packages, kind.Packages...)
	}
	eachOnce(r, s.Packages)
}

func (c *Country) resolveSite(r *report, p *Provider, kind ProviderType) {
	if p.BaseURL == "" && !r.isSet(&c.BaseURL) {
		return // already reported on the provider
	}
	c.resolve(r, kind, p.Site)
	if kind.CheckPackages != nil && r.isSet(&c.Packages) {
		kind.CheckPackages(Checker{r}, &c.Site)
	}
	// Credentials are replaced whole: half of one account's with half of
	// another's would be of no use.
	if r.isSet(&c.Credentials) {
		kind.CheckCredentials(Checker{r}, &c.Credentials)
		c.OwnCredentials = c.Credentials != p.Credentials
	} else {
		c.Credentials = p.Credentials
	}
	if c.OwnCredentials || c.BaseURL != p.BaseURL || c.Path != p.Path || !slices.Equal(c.Packages, p.Packages) {
		c.site = &c.Site
	}
}

var networkCode = regexp.MustCompile(`^\d{5,6}$`)

func (c *Country) resolveWeights(r *report, p *Provider) {
	c.barred = r.isSet(&c.Weight) && c.Weight == 0
	if !r.isSet(&c.Weight) {
		c.Weight = p.Weight
	}
	for code, carrier := range c.Carriers {
		if !networkCode.MatchString(code) {
			r.fault(carrier, "a carrier is its MCC and MNC together: 5 or 6 digits")
		}
		if !r.isSet(&carrier.Weight) {
			r.fault(&carrier.Weight, "is required")
		}
		if c.byCarrier == nil {
			c.byCarrier = map[string]float64{}
		}
		c.byCarrier[code] = carrier.Weight
	}
}

// resolveSees works out once what [Provider.Sees] gives.
func (c *Config) resolveSees(types providerTypes) {
	for _, p := range c.Providers {
		p.sees = types.sees(p, &p.Site)
		for country := range p.Countries {
			p.SiteFor(country).sees = types.sees(p, p.SiteFor(country))
		}
	}
}
