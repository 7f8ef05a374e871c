package config

import "github.com/fuseline/fuseline/fusion"

func (c *Config) noteSights(types providerTypes) {
	for _, p := range c.Providers {
		p.sees = types.sees(p, &p.Site)
		for country := range p.Countries {
			p.SiteFor(country).sees = types.sees(p, p.SiteFor(country))
		}
	}
}

// Sees gives the facts that the provider's own packages tell of a country's numbers.
func (p *Provider) Sees(country string) fusion.Facts { return p.SiteFor(country).sees }
