package camara

import (
	"cmp"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/config"
)

// The packages, which are the API's two operations.
const (
	packageCheck = "check"
	packageDate  = "retrieve_date"
)

// The values of credentials.grant.
const (
	grantClientCredentials = "client_credentials"
	grantJWTBearer         = "jwt_bearer"
)

// Type holds the config rules for CAMARA SIM Swap. Each operator has its own base URL.
var Type = config.ProviderType{
	Name:             "camara_sim_swap",
	Packages:         []string{packageCheck, packageDate},
	DefaultPackages:  []string{packageCheck, packageDate},
	APIVersions:      []string{"v2", "v1", "v0"},
	Sees:             func(*config.Site) fusion.Facts { return fusion.SIMSwap },
	CheckCredentials: checkOAuthClient,
}

func checkOAuthClient(check config.Checker, c *config.Credentials) {
	check.URL(&c.TokenURL)
	check.Required(&c.ClientID)
	c.Grant = cmp.Or(c.Grant, grantClientCredentials)
	check.OneOf(&c.Grant, grantClientCredentials, grantJWTBearer)
	if c.Grant == grantJWTBearer || check.IsSet(&c.PrivateKey) {
		check.RequiredSecrets(&c.PrivateKey)
	} else if !check.IsSet(&c.Secret) {
		check.Fault(&c.PrivateKey, "give private_key, private_key_file or secret")
	}
	check.Printable(&c.Secret)
	check.PrivateKey(&c.PrivateKey)
}
