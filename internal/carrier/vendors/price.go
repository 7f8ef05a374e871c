package vendors

import (
	"slices"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/camara"
	"github.com/fuseline/fuseline/internal/carrier/twilio"
	"github.com/fuseline/fuseline/internal/carrier/vonage"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
)

// Price is what a billed lookup costs in a country, with these packages in force.
// A package counts only if the adapter asks for it, which can depend on the query's
// SwapWindow and LastVerified.
func Price(p *config.Provider, country string, packages []string, q carrier.Query) money.Amount {
	tariff := p.TariffFor(country)
	total := tariff.Price
	for name, price := range tariff.Prices {
		if asks(p.Type, packages, q, name) {
			total = total.Plus(price)
		}
	}
	return total
}

func asks(providerType string, packages []string, q carrier.Query, name string) bool {
	switch providerType {
	case camara.Type.Name:
		return camara.Asks(packages, q, name)
	case twilio.Type.Name:
		return twilio.Asks(packages, q, name)
	case vonage.IdentityType.Name:
		return vonage.Asks(packages, name)
	default:
		return slices.Contains(packages, name)
	}
}
