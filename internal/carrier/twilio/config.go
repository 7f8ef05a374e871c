package twilio

import (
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
