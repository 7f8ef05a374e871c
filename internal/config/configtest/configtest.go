// Package configtest is for tests that need a config, but call no provider.
package configtest

import (
	"github.com/fuseline/fuseline/internal/carrier/camara"
	"github.com/fuseline/fuseline/internal/carrier/hlr"
	"github.com/fuseline/fuseline/internal/carrier/twilio"
	"github.com/fuseline/fuseline/internal/carrier/vonage"
	"github.com/fuseline/fuseline/internal/config"
)

// Types is vendors.Types without the type http, whose expression language is slow to link.
func Types() []config.ProviderType {
	return []config.ProviderType{camara.Type, hlr.Type, twilio.Type, vonage.IdentityType, vonage.LegacyType}
}
