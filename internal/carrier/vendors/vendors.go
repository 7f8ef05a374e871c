// Package vendors lists the types of provider, each with its config rules and
// its adapter.
package vendors

import (
	"fmt"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/camara"
	"github.com/fuseline/fuseline/internal/carrier/generic"
	"github.com/fuseline/fuseline/internal/carrier/hlr"
	"github.com/fuseline/fuseline/internal/carrier/twilio"
	"github.com/fuseline/fuseline/internal/carrier/vonage"
	"github.com/fuseline/fuseline/internal/config"
)

// Types returns every vendor's config rules, for config.Load. It names no adapter,
// so that a role that only reads the config links none.
func Types() []config.ProviderType {
	return []config.ProviderType{camara.Type, generic.Type, hlr.Type, twilio.Type, vonage.IdentityType, vonage.LegacyType}
}

// New returns the adapter for one of a provider's sites, without calling the
// vendor. The provider must come from a config that was loaded with [Types].
// Every adapter is also an io.Closer, which drops its idle connections and
// lets lookups in flight finish.
func New(p *config.Provider, site *config.Site) (adapter carrier.Adapter, err error) {
	switch p.Type {
	case camara.Type.Name:
		adapter, err = camara.New(p, site)
	case generic.Type.Name:
		adapter, err = generic.New(p, site)
	case hlr.Type.Name:
		adapter, err = hlr.New(p, site)
	case twilio.Type.Name:
		adapter, err = twilio.New(p, site)
	case vonage.IdentityType.Name:
		adapter, err = vonage.NewIdentity(p, site)
	case vonage.LegacyType.Name:
		adapter, err = vonage.NewLegacy(p, site)
	default:
		err = fmt.Errorf("unknown type %q", p.Type)
	}
	if err != nil {
		return nil, fmt.Errorf("provider %s: %w", p.Name, err)
	}
	return adapter, nil
}
