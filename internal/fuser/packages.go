package fuser

import (
	"slices"
	"strings"
	"sync"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

// target gives a provider as the order's feature calls it. Its settings name the
// packages that a call buys.
func (r *run) target(provider string) (*target, error) {
	t, err := r.f.adapters.get(provider, r.order.Country)
	packages := r.order.Plan.Packages[provider]
	if err != nil || packages == nil || slices.Equal(packages, t.settings.Packages) {
		return t, err
	}
	own := *t
	own.settings.Packages = packages
	if own.Adapter, err = t.variants.get(&own.settings); own.Adapter == nil && err == nil {
		return t, nil
	}
	return &own, err
}

// variants are a target's adapters for the packages that features choose. They are made
// on first use, since an order or a hold may come from another config than this fuser's.
type variants struct {
	mu       sync.Mutex
	adapters map[string]carrier.Adapter
}

// get gives nil if the provider's type has changed, and does not sell these packages.
func (v *variants) get(settings *config.Provider) (adapter carrier.Adapter, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := strings.Join(settings.Packages, ",")
	if adapter, made := v.adapters[key]; made {
		return adapter, nil
	}
	if sellsItsPackages(settings) {
		if adapter, err = vendors.New(settings, &settings.Site); err != nil {
			return nil, err
		}
	}
	if v.adapters == nil {
		v.adapters = map[string]carrier.Adapter{}
	}
	v.adapters[key] = adapter
	return adapter, nil
}

func sellsItsPackages(p *config.Provider) bool {
	for _, kind := range vendors.Types() {
		if kind.Name == p.Type {
			return !slices.ContainsFunc(p.Packages, func(name string) bool { return !slices.Contains(kind.Packages, name) })
		}
	}
	return false
}

func (v *variants) close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, adapter := range v.adapters {
		closeAdapter(adapter)
	}
}
