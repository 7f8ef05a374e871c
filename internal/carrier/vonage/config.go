package vonage

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

// IdentityType holds the config rules for Identity Insights.
var IdentityType = config.ProviderType{
	Name:             "vonage_identity_insights",
	BaseURL:          "https://api-eu.vonage.com",
	Packages:         []string{"format", "sim_swap", "current_carrier", "original_carrier", "roaming", "reachability"},
	DefaultPackages:  []string{"format", "sim_swap", "current_carrier"},
	Sees:             identityFacts,
	CheckCredentials: checkApplication,
	CheckPackages:    checkCarriers,
}

// LegacyType holds the config rules for Number Insight Advanced.
var LegacyType = config.ProviderType{
	Name:             "vonage_number_insight",
	BaseURL:          "https://api.nexmo.com",
	Warning:          "Vonage ends Number Insight on 2027-02-04; move to " + IdentityType.Name,
	Sees:             func(*config.Site) fusion.Facts { return legacyFacts },
	CheckCredentials: carrier.CheckKeyAndSecret,
}

var packageFacts = map[string]fusion.Facts{
	"sim_swap": fusion.SIMSwap, "original_carrier": fusion.VoIP, "roaming": fusion.Roaming, "reachability": fusion.Unreachable,
}

func identityFacts(site *config.Site) fusion.Facts {
	facts := fusion.InvalidNumber // the format is always asked for
	for _, name := range site.Packages {
		facts |= packageFacts[name]
	}
	if slices.Contains(site.Packages, "current_carrier") && slices.Contains(site.Packages, "original_carrier") {
		facts |= fusion.Ported
	}
	return facts
}

// checkCarriers only warns, since a default that bought the package would raise the bill unasked.
func checkCarriers(check config.Checker, site *config.Site) {
	if !slices.Contains(site.Packages, "original_carrier") {
		check.Warn(&site.Packages, "lacks original_carrier, so Vonage cannot see voip; add it if you want that fact, and it will be billed")
	}
}

func checkApplication(check config.Checker, c *config.Credentials) {
	check.Required(&c.ApplicationID)
	check.RequiredSecrets(&c.PrivateKey)
	check.RSAKey(&c.PrivateKey)
}

// Asks reports whether a lookup of Identity Insights with these packages asks for
// the named one. It always asks for the format.
func Asks(packages []string, name string) bool {
	return name == "format" || slices.Contains(packages, name)
}
