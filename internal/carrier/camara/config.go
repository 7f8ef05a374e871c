package camara

import (
	"cmp"
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/oauth"
	"github.com/fuseline/fuseline/internal/config"
)

// The packages. The first two are the operations of SIM Swap, and the others are APIs of their own.
const (
	packageCheck      = "check"
	packageDate       = "retrieve_date"
	packageForwarding = "call_forwarding"
	packageRecycling  = "number_recycling"
)

// Type holds the config rules for CAMARA SIM Swap. Each operator has its own base URL.
var Type = config.ProviderType{
	Name:             "camara_sim_swap",
	Packages:         []string{packageCheck, packageDate, packageForwarding, packageRecycling},
	DefaultPackages:  []string{packageCheck, packageDate},
	APIVersions:      []string{"v2", "v1", "v0"},
	Sees:             factsOf,
	TakesPath:        true,
	CheckCredentials: checkOAuthClient,
}

var packageFacts = map[string]fusion.Facts{
	packageCheck: fusion.SIMSwap, packageDate: fusion.SIMSwap, packageForwarding: fusion.CallForwarding, packageRecycling: fusion.Reassigned,
}

func factsOf(site *config.Site) (facts fusion.Facts) {
	for _, name := range site.Packages {
		facts |= packageFacts[name]
	}
	return facts
}

func checkOAuthClient(check config.Checker, c *config.Credentials) {
	check.URL(&c.TokenURL)
	check.Required(&c.ClientID)
	c.Grant = cmp.Or(c.Grant, oauth.GrantClientCredentials)
	check.OneOf(&c.Grant, oauth.GrantClientCredentials, oauth.GrantJWTBearer, oauth.GrantCIBA)
	if c.Grant == oauth.GrantCIBA {
		check.URL(&c.AuthorizeURL)
	} else if check.IsSet(&c.AuthorizeURL) {
		check.Fault(&c.AuthorizeURL, "is used only with grant: ciba")
	}
	if c.Grant == oauth.GrantJWTBearer || check.IsSet(&c.PrivateKey) {
		check.RequiredSecrets(&c.PrivateKey)
	} else if !check.IsSet(&c.Secret) {
		check.Fault(&c.PrivateKey, "give private_key, private_key_file or secret")
	}
	check.Printable(&c.Secret)
	carrier.CheckSigningKey(check, &c.PrivateKey)
}

// Asks reports whether a lookup with these packages calls the named one. It calls
// only one of the two operations of SIM Swap.
func Asks(packages []string, q carrier.Query, name string) bool {
	a := Adapter{mayCheck: slices.Contains(packages, packageCheck), mayDate: slices.Contains(packages, packageDate)}
	switch name {
	case packageCheck:
		return !a.asksDate(q)
	case packageDate:
		return a.mayDate && a.asksDate(q)
	case packageRecycling:
		return slices.Contains(packages, name) && !q.LastVerified.IsZero()
	default:
		return slices.Contains(packages, name)
	}
}
