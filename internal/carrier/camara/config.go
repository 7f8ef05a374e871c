package camara

import (
	"cmp"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

// The packages. The first two are the operations of SIM Swap, and the others are APIs of their own.
const (
	packageCheck      = "check"
	packageDate       = "retrieve_date"
	packageForwarding = "call_forwarding"
	packageRecycling  = "number_recycling"
)

// The values of credentials.grant.
const (
	grantClientCredentials = "client_credentials"
	grantJWTBearer         = "jwt_bearer"
	grantCIBA              = "ciba"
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
	c.Grant = cmp.Or(c.Grant, grantClientCredentials)
	check.OneOf(&c.Grant, grantClientCredentials, grantJWTBearer, grantCIBA)
	if c.Grant == grantCIBA {
		check.URL(&c.AuthorizeURL)
	} else if check.IsSet(&c.AuthorizeURL) {
		check.Fault(&c.AuthorizeURL, "is used only with grant: ciba")
	}
	if c.Grant == grantJWTBearer || check.IsSet(&c.PrivateKey) {
		check.RequiredSecrets(&c.PrivateKey)
	} else if !check.IsSet(&c.Secret) {
		check.Fault(&c.PrivateKey, "give private_key, private_key_file or secret")
	}
	check.Printable(&c.Secret)
	carrier.CheckSigningKey(check, &c.PrivateKey)
}
