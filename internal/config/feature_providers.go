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

// StageOf gives a provider's place in Stages, or the place after them.
func (f *Feature) StageOf(provider string) int {
	if i := slices.IndexFunc(f.Stages, func(stage []string) bool { return slices.Contains(stage, provider) }); i >= 0 {
		return i
	}
	return len(f.Stages)
}

func (f *Feature) checkStages(r *report, c *Config) {
	if !r.isSet(&f.Stages) { // inherited ones may name providers that this feature leaves out
		return
	}
	seen := map[string]bool{}
	for i, stage := range f.Stages {
		if len(stage) == 0 {
			r.fault(&f.Stages[i], "needs at least one provider")
		}
		eachOneOf(r, stage, sortedKeys(c.Providers)...)
		for j, name := range stage {
			switch p := c.Providers[name]; {
			case seen[name]:
				r.reject(&stage[j], "is listed twice")
			case !f.asks(name):
				r.reject(&stage[j], "is not among this feature's providers")
			case p != nil && !p.weighted():
				r.warn(&stage[j], "%s has no weight, so its stage does not ask it", name)
			}
			seen[name] = true
		}
	}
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
			eachOnce(r, packages)
		}
	}
}
