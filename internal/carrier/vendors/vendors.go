// Package vendors lists the types of provider, each with its config rules and
// its adapter.
package vendors

import (
	"fmt"
	"slices"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/camara"
	"github.com/fuseline/fuseline/internal/carrier/hlr"
	"github.com/fuseline/fuseline/internal/carrier/twilio"
	"github.com/fuseline/fuseline/internal/carrier/vonage"
	"github.com/fuseline/fuseline/internal/config"
)

var all = []vendor{
	newVendor(camara.Type, camara.New),
	newVendor(hlr.Type, hlr.New),
	newVendor(twilio.Type, twilio.New),
	newVendor(vonage.IdentityType, vonage.NewIdentity),
	newVendor(vonage.LegacyType, vonage.NewLegacy),
}

type vendor struct {
	rules      config.ProviderType
	newAdapter func(*config.Provider, *config.Site) (carrier.Adapter, error)
}

func newVendor[A carrier.Adapter](rules config.ProviderType, newAdapter func(*config.Provider, *config.Site) (A, error)) vendor {
	return vendor{rules, func(p *config.Provider, site *config.Site) (carrier.Adapter, error) { return newAdapter(p, site) }}
}

// Types returns every vendor's config rules, for config.Load.
func Types() []config.ProviderType {
	types := make([]config.ProviderType, len(all))
	for i, v := range all {
		types[i] = v.rules
	}
	return types
}

// New returns the adapter for one of a provider's sites, without calling the
// vendor. The provider must come from a config that was loaded with [Types].
// Every adapter is also an io.Closer, which drops its idle connections and
// lets lookups in flight finish.
func New(p *config.Provider, site *config.Site) (carrier.Adapter, error) {
	i := slices.IndexFunc(all, func(v vendor) bool { return v.rules.Name == p.Type })
	if i < 0 {
		return nil, fmt.Errorf("provider %s: unknown type %q", p.Name, p.Type)
	}
	adapter, err := all[i].newAdapter(p, site)
	if err != nil {
		return nil, fmt.Errorf("provider %s: %w", p.Name, err)
	}
	return adapter, nil
}
