// Package vendors picks the adapter for a configured provider.
package vendors

import (
	"fmt"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/camara"
	"github.com/fuseline/fuseline/internal/carrier/hlr"
	"github.com/fuseline/fuseline/internal/carrier/twilio"
	"github.com/fuseline/fuseline/internal/carrier/vonage"
	"github.com/fuseline/fuseline/internal/config"
)

// New returns the adapter for one of a provider's sites, without calling the
// vendor. Every adapter is also an io.Closer, which drops its idle connections
// and lets calls in flight finish.
func New(p *config.Provider, site *config.Site) (carrier.Adapter, error) {
	adapter, err := build(p, site)
	if err != nil {
		return nil, fmt.Errorf("provider %s: %w", p.Name, err)
	}
	return adapter, nil
}

func build(p *config.Provider, site *config.Site) (carrier.Adapter, error) {
	switch p.Type {
	case config.TwilioLookup:
		return twilio.New(p, site)
	case config.VonageIdentityInsights:
		return vonage.NewIdentity(p, site)
	case config.VonageNumberInsight:
		return vonage.NewLegacy(p, site), nil
	case config.HLRLookups:
		return hlr.New(p, site), nil
	case config.CAMARASIMSwap:
		return camara.New(p, site)
	default:
		return nil, fmt.Errorf("unknown type %q", p.Type)
	}
}
