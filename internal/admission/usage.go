package admission

import (
	"slices"
	"sync"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
)

// Breakers says which providers are being passed over.
type Breakers interface {
	// Restricted reports whether any breaker is not closed, or any provider paused.
	Restricted() bool
	Allows(provider, country string) bool
}

// account is a provider's own account, or one that a country has to itself.
type account struct{ provider, country string }

func (a account) String() string {
	if a.country == "" {
		return a.provider
	}
	return a.provider + "/" + a.country
}

// The gate knows a provider's seats by its name, and an account's quota by this one.
func (a account) quotaName() string { return "quota/" + a.String() }

// usageTable knows what the requests of one config use, so that each is refused
// only for that. The config and the world's countries bound its size.
type usageTable struct {
	config *config.Config
	// byCountry is set if some provider has settings for a country.
	byCountry bool

	mu     sync.Mutex
	usages map[usageKey]*usage
}

type usageKey struct{ feature, country string }

type usage struct {
	providers []verification.Weighted
	resources []string // while every breaker is closed
}

func newUsageTable(cfg *config.Config) *usageTable {
	t := &usageTable{config: cfg, usages: make(map[usageKey]*usage)}
	for _, p := range cfg.Providers {
		t.byCountry = t.byCountry || len(p.Countries) > 0
	}
	return t
}

// resources names the seats and quotas that r will use. Breakers is nil while all
// are closed. Reading the number costs as much as the rest of a refusal, so it is
// done only where the country can matter.
func (t *usageTable) resources(r Request, breakers Breakers) []string {
	key := usageKey{feature: r.Feature}
	if t.byCountry || breakers != nil {
		key.country = r.Country()
	}
	u := t.usage(key)
	if breakers == nil || key.country == "" {
		return u.resources
	}
	var resources []string
	for _, p := range u.providers {
		asked := p.Name
		if !breakers.Allows(asked, key.country) {
			asked = p.Fallback
		}
		if asked != "" && !slices.Contains(resources, asked) && breakers.Allows(asked, key.country) {
			resources = t.appendResources(resources, asked, key.country)
		}
	}
	return resources
}

func (t *usageTable) usage(key usageKey) *usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.usages[key]
	if u == nil {
		u = &usage{providers: verdicts.ProvidersFor(t.config, key.feature, key.country)}
		for _, p := range u.providers {
			u.resources = t.appendResources(u.resources, p.Name, key.country)
		}
		t.usages[key] = u
	}
	return u
}

func (t *usageTable) appendResources(resources []string, provider, country string) []string {
	return append(resources, provider, account{provider, t.config.Providers[provider].AccountOf(country)}.quotaName())
}
