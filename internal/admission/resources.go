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

// resourceTable knows which seats and quotas a request needs under one config, so that
// it is refused only for those. The config and the world's countries bound its size.
type resourceTable struct {
	config *config.Config
	// byCountry is set if some provider has settings for a country.
	byCountry bool

	mu    sync.Mutex
	byKey map[needsKey]*needs
}

type needsKey struct{ feature, country string }

type needs struct {
	providers []verification.Weighted
	resources []string // while every breaker is closed
}

func newResourceTable(cfg *config.Config) *resourceTable {
	t := &resourceTable{config: cfg, byKey: make(map[needsKey]*needs)}
	for _, p := range cfg.Providers {
		t.byCountry = t.byCountry || len(p.Countries) > 0
	}
	return t
}

// resources names the seats and quotas that r will use. Breakers is nil while all
// are closed. Reading the number costs as much as the rest of a refusal, so it is
// done only where the country can matter.
func (t *resourceTable) resources(r Request, breakers Breakers) []string {
	key := needsKey{feature: r.Feature}
	if t.byCountry || breakers != nil {
		key.country = r.Country()
	}
	u := t.needsOf(key)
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

func (t *resourceTable) needsOf(key needsKey) *needs {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.byKey[key]
	if u == nil {
		u = &needs{providers: verdicts.ProvidersFor(t.config, key.feature, key.country)}
		for _, p := range u.providers {
			u.resources = t.appendResources(u.resources, p.Name, key.country)
		}
		t.byKey[key] = u
	}
	return u
}

func (t *resourceTable) appendResources(resources []string, provider, country string) []string {
	return append(resources, provider, account{provider, t.config.Providers[provider].AccountOf(country)}.quotaName())
}
