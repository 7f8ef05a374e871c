package config

import (
	"slices"
	"strings"
)

// This file has what a feature buys from its providers, and in which order.

// asks reports whether the feature's providers include this one.
func (f *Feature) asks(provider string) bool {
	return len(f.Providers) == 0 || slices.Contains(f.Providers, provider)
}

// siteOf is how the feature calls a provider about a country's numbers.
func (f *Feature) siteOf(p *Provider, country string) *Site {
	site := *p.SiteFor(country)
	if packages := f.Packages[p.Name]; packages != nil {
		site.Packages = packages
	}
	return &site
}

func (f *Feature) checkPackages(r *report, c *Config, types providerTypes) {
	for name, packages := range f.Packages {
		setting, p := entry{&f.Packages, name}, c.Providers[name]
		if p == nil {
			r.fault(setting, "is not a provider; they are %s", strings.Join(sortedKeys(c.Providers), ", "))
			continue
		}
		switch kind, known := types[p.Type]; {
		case !known: // the type is reported as a fault
		case kind.Packages == nil:
			r.fault(setting, "this type of provider has no packages to choose from")
		case len(packages) == 0:
			r.fault(setting, "needs at least one of %s", strings.Join(kind.Packages, ", "))
		default:
			eachOneOf(r, packages, kind.Packages...)
			for i, name := range packages {
				if slices.Index(packages, name) < i {
					r.reject(&packages[i], "is listed twice")
				}
			}
		}
	}
}
