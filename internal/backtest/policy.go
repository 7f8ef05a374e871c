package backtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/rules"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
)

// Policy is all of a config that decides a verdict or prices it, resolved where the
// file is. It has the lists' numbers, and no secret or URL.
type Policy struct {
	Currency string             `json:"currency"`
	Features map[string]Feature `json:"features"`
	Tenants  map[string]Tenant  `json:"tenants"`
}

// Feature is one of the config's.
type Feature struct {
	// Plan lacks the providers and min_trust, which depend on the country and the tenant.
	Plan     verification.Plan `json:"plan"`
	Deadline time.Duration     `json:"deadline"`
	// Countries has otherCountries for those that it does not name.
	Countries map[string]Country `json:"countries"`
}

const otherCountries = "*"

// Country is whom a feature asks about one country's numbers.
type Country struct {
	Weighted []verification.Weighted `json:"weighted,omitempty"`
	// Providers has all of the config's, asked or not.
	Providers map[string]Provider `json:"providers"`
}

// Provider is what a call to one would be.
type Provider struct {
	// Dated is for a request with last_verified_at, and Undated for any other.
	Dated       Purchase      `json:"dated"`
	Undated     Purchase      `json:"undated"`
	Timeout     time.Duration `json:"timeout"`
	DailyBudget money.Amount  `json:"daily_budget"`
}

// Purchase is what a call asks about, and what it costs.
type Purchase struct {
	Sees     fusion.Facts `json:"sees"`
	Packages []string     `json:"packages,omitempty"`
	Price    money.Amount `json:"price"`
}

// exceeds reports whether it has a package that the other lacks. Some add no fact, but
// a carrier or a swap's date, which rules and weights go by.
func (p Purchase) exceeds(other Purchase) bool {
	return slices.ContainsFunc(p.Packages, func(name string) bool { return !slices.Contains(other.Packages, name) })
}

func (p Provider) purchase(dated bool) Purchase {
	if dated {
		return p.Dated
	}
	return p.Undated
}

// Tenant is one of the config's.
type Tenant struct {
	// MinTrust is by feature.
	MinTrust map[string]float64 `json:"min_trust"`
	// Lists have each number's digits, in order.
	Lists map[string][]uint64 `json:"lists,omitempty"`
}

// PolicyOf resolves a config that was loaded with vendors.Types.
func PolicyOf(cfg *config.Config) *Policy {
	p := &Policy{Currency: cfg.Currency, Features: map[string]Feature{}, Tenants: map[string]Tenant{}}
	countries := map[string]bool{otherCountries: true, config.SandboxCountry: true}
	for _, provider := range cfg.Providers {
		for code := range provider.Countries {
			countries[code] = true
		}
	}
	for name, f := range cfg.Features {
		feature := Feature{Plan: *verdicts.PlanFor(cfg, &config.Tenant{}, f, otherCountries), Deadline: f.Deadline, Countries: map[string]Country{}}
		feature.Plan.ConfigHash, feature.Plan.Providers, feature.Plan.Audit = "", nil, "" // the hash is also of the secrets
		for code := range countries {
			country := Country{Weighted: verdicts.ProvidersFor(cfg, name, code), Providers: map[string]Provider{}}
			for _, provider := range cfg.Providers {
				country.Providers[provider.Name] = providerOf(provider, f, code)
			}
			feature.Countries[code] = country
		}
		p.Features[name] = feature
	}
	for name, t := range cfg.Tenants {
		tenant := Tenant{MinTrust: map[string]float64{}, Lists: map[string][]uint64{}}
		for _, f := range cfg.Features {
			tenant.MinTrust[f.Name] = f.PolicyFor(t).MinTrust
		}
		for name, list := range t.Lists {
			tenant.Lists[name] = list.Digits()
		}
		p.Tenants[name] = tenant
	}
	return p
}

func providerOf(p *config.Provider, f *config.Feature, country string) Provider {
	packages := f.Packages[p.Name]
	if packages == nil {
		packages = p.SiteFor(country).Packages
	}
	purchase := func(lastVerified time.Time) Purchase {
		q := carrier.Query{SwapWindow: f.SwapWindow, LastVerified: lastVerified}
		return Purchase{Sees: vendors.Sees(p, packages, q), Packages: vendors.Buys(p, packages, q), Price: vendors.Price(p, country, packages, q)}
	}
	return Provider{Dated: purchase(anyDate), Undated: purchase(time.Time{}), Timeout: p.Timeout, DailyBudget: p.DailyBudget}
}

// anyDate stands for a request's last_verified_at, which is not kept.
var anyDate = time.Unix(0, 0)

// Hash tells one policy from another. A list counts only by its length, since the
// numbers of a short one could be found from a hash.
func (p *Policy) Hash() string {
	public := *p
	public.Tenants = maps.Clone(p.Tenants)
	for name, t := range p.Tenants {
		lengths := map[string][]uint64{}
		for list, numbers := range t.Lists {
			lengths[list] = []uint64{uint64(len(numbers))}
		}
		public.Tenants[name] = Tenant{t.MinTrust, lengths}
	}
	text, _ := json.Marshal(public) // cannot fail
	return bus.Hash(string(text))
}

// check refuses what no config resolves to, and a machine cannot be given.
func (p *Policy) check() error {
	if len(p.Features) == 0 {
		return errors.New("has no features")
	}
	for name, f := range p.Features {
		if _, has := f.Countries[otherCountries]; !has || f.Deadline <= 0 || f.Plan.SwapWindow <= 0 {
			return fmt.Errorf("feature %q needs a deadline, a swap_window and the country %q", name, otherCountries)
		}
		for _, rule := range f.Plan.Rules {
			if _, err := rules.Compile(rule.When); err != nil {
				return fmt.Errorf("rule %q: %w", rule.Name, err)
			}
		}
		for _, c := range f.Countries {
			for i, w := range c.Weighted {
				_, described := c.Providers[w.Name]
				first := slices.IndexFunc(c.Weighted, func(other verification.Weighted) bool { return other.Name == w.Name })
				if _, fallback := c.Providers[cmp.Or(w.Fallback, w.Name)]; !described || !fallback || first != i || w.Stage < 0 || w.Stage >= len(c.Weighted) {
					return fmt.Errorf("feature %q must give provider %q once, with its purchases and a stage in range", name, w.Name)
				}
			}
		}
	}
	for name, t := range p.Tenants {
		for _, numbers := range t.Lists {
			if !slices.IsSorted(numbers) {
				return fmt.Errorf("a list of tenant %q is not in order", name)
			}
		}
	}
	return nil
}
