package config

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// This file warns of features that check less than they appear to.

func (f *Feature) warnOfUnseenFacts(r *report, c *Config, types providerTypes) {
	asked, inOutages := f.sees(c, types)
	warn := func(setting any, verb string, fact fusion.Facts) {
		switch at := f.placeOf(r, c, setting); {
		case asked.Has(fact):
		case inOutages.Has(fact):
			r.warnAt(at, "%s %s, which only a fallback can see, and a fallback is asked only in an outage", verb, fact)
		default:
			r.warnAt(at, "%s %s, which no provider of this feature can see; check their types, packages and weights", verb, fact)
		}
	}
	policy, inherited := &f.Policy, &c.Features[DefaultFeature].Policy
	for fact := range policy.Require.Each() {
		warn(&policy.Require, "requires", fact)
	}
	for fact := range policy.RequireAll.Each() {
		warn(&policy.RequireAll, "requires", fact)
	}
	for fact := range policy.Vetoes().Each() {
		// Few accounts buy reassigned_number, so the other default vetoes
		// would make nearly every config warn.
		veto := entry{&policy.Veto, fact.String()}
		if fact == fusion.SIMSwap || r.isSet(veto) || r.isSet(entry{&inherited.Veto, fact.String()}) {
			warn(veto, "vetoes", fact)
		}
	}
}

// placeOf is where the file gives one of the feature's settings, or else the
// feature. The default feature exists even if the file does not name it.
func (f *Feature) placeOf(r *report, c *Config, setting any) *place {
	if r.isSet(setting) {
		return r.placeOf(setting)
	}
	if at, named := r.places[f]; named {
		return at
	}
	return r.placeOf(&c.Features).child(f.Name)
}

// sees returns the facts that the feature's providers are asked about in at
// least one country, and those that their fallbacks are.
func (f *Feature) sees(c *Config, types providerTypes) (asked, inOutages fusion.Facts) {
	countries := []string{""} // stands for those that no provider lists
	for _, p := range c.Providers {
		countries = append(countries, sortedKeys(p.Countries)...)
	}
	for name, p := range c.Providers {
		if !f.asks(name) {
			continue
		}
		for _, country := range countries {
			if !p.weightedIn(country) {
				continue
			}
			asked |= types.sees(p, f.siteOf(p, country))
			if fallback := c.Providers[p.Fallback]; fallback != nil && fallback.StandsInFor(country) {
				inOutages |= types.sees(fallback, f.siteOf(fallback, country))
			}
		}
	}
	return asked, inOutages
}

func (types providerTypes) sees(p *Provider, site *Site) fusion.Facts {
	kind, known := types[p.Type]
	if !known {
		return 0 // the type is reported as a fault
	}
	if kind.CheckDescription != nil {
		return p.Response.Sees()
	}
	return kind.Sees(site)
}

// warnOfInheritedCache catches a cache that was turned on in the default
// feature, for sign-ins say, and so reaches payouts too.
func (f *Feature) warnOfInheritedCache(r *report) {
	required := f.Policy.Require | f.Policy.RequireAll
	for key, age := range map[string]*time.Duration{"reuse_for": &f.ReuseFor, "max_stale": &f.MaxStale} {
		if required != 0 && *age > 0 && !r.isSet(age) {
			r.warn(f, "requires %s but inherits %s, so it uses answers up to %v old; set %[2]s here, to 0s or to keep it", required, key, *age)
		}
	}
}

// warnOfMissingIssuer catches revocations that a fuser makes. Unlike an ingest, it has no
// URL of its own to be their issuer.
func (f *Feature) warnOfMissingIssuer(r *report, c *Config) {
	if f.OnLateVeto != LateVetoRevoke || c.CAEP.Issuer != "" || c.PublicURL != "" {
		return
	}
	for _, t := range c.Tenants {
		if len(t.CAEP) > 0 {
			r.warn(f, "revokes on a late veto, and in a fleet those CAEP tokens have no issuer; set public_url or caep.issuer")
			return
		}
	}
}
