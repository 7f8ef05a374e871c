package twilio

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

// Type holds the config rules for Twilio Lookup.
var Type = config.ProviderType{
	Name:    "twilio_lookup",
	BaseURL: "https://lookups.twilio.com",
	Packages: []string{
		"sim_swap", "line_type_intelligence", "call_forwarding", "line_status", "sms_pumping_risk", reassignedNumber,
	},
	DefaultPackages:  []string{"sim_swap", "line_type_intelligence"},
	Sees:             func(site *config.Site) fusion.Facts { return newSelection(site.Packages).facts },
	CheckCredentials: carrier.CheckKeyAndSecret,
}

// Asks reports whether a lookup with these packages asks for the named one.
func Asks(packages []string, q carrier.Query, name string) bool {
	return slices.Contains(packages, name) && (name != reassignedNumber || !q.LastVerified.IsZero())
}
