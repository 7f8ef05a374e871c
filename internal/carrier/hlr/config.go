package hlr

import (
	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

// Type holds the config rules for hlr-lookups.com.
var Type = config.ProviderType{
	Name:             "hlr_lookups",
	BaseURL:          "https://www.hlr-lookups.com",
	Sees:             func(*config.Site) fusion.Facts { return facts },
	CheckCredentials: carrier.CheckKeyAndSecret,
}
