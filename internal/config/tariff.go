package config

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/internal/money"
)

// Tariff is what a provider bills for a lookup: Price, and with it the Prices of
// the packages that the lookup asks for.
type Tariff struct {
	Price  money.Amount            `yaml:"price"`
	Prices map[string]money.Amount `yaml:"prices"`
}

// TariffFor gives the prices of a country's numbers. The map must not be changed.
func (p *Provider) TariffFor(country string) Tariff {
	if c, ok := p.Countries[country]; ok {
		return c.Tariff
	}
	return p.Tariff
}

// Priced reports whether any lookup has a price.
func (c *Config) Priced() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.Providers)), (*Provider).priced)
}

func (p *Provider) priced() bool {
	for _, c := range p.Countries {
		if !c.free() {
			return true
		}
	}
	return !p.free()
}

func (t Tariff) free() bool {
	for _, price := range t.Prices {
		if price > 0 {
			return false
		}
	}
	return t.Price == 0
}

func parseAmount(text string) (money.Amount, error) {
	switch amount, err := money.Parse(strings.ReplaceAll(text, "_", "")); {
	case amount < 0:
		return 0, errors.New("must not be negative")
	case amount > maxNumber*money.Unit:
		return 0, errors.New("is too large")
	default:
		return amount, err
	}
}

var currencyLabel = regexp.MustCompile(`^[\pL\pN\p{Sc} ._-]{0,16}$`)

// resolveTariffs gives each country the prices that it does not set itself.
func (c *Config) resolveTariffs(r *report, types providerTypes) {
	if !currencyLabel.MatchString(c.Currency) {
		r.fault(&c.Currency, "must be a label of up to 16 characters, such as EUR")
	}
	for _, p := range c.Providers {
		kind, known := types[p.Type]
		if !known {
			continue
		}
		p.checkPackages(r, kind)
		for _, country := range p.Countries {
			country.checkPackages(r, kind)
			country.inherit(r, p.Tariff)
		}
		if p.DailyBudget > 0 && !p.priced() {
			r.warn(&p.DailyBudget, "has no effect without price or prices")
		}
	}
	priced := c.Priced()
	for _, t := range c.Tenants {
		if t.DailyBudget > 0 && !priced {
			r.warn(&t.DailyBudget, "has no effect while no provider has price or prices")
		}
	}
}

func (t *Tariff) checkPackages(r *report, kind ProviderType) {
	for name := range t.Prices {
		switch {
		case kind.Packages == nil:
			r.fault(&t.Prices, "this type of provider has no packages; use price")
		case !slices.Contains(kind.Packages, name):
			r.fault(entry{&t.Prices, name}, "is not a package of this type, which has %s", strings.Join(kind.Packages, ", "))
		}
	}
}

func (t *Tariff) inherit(r *report, parent Tariff) {
	if !r.isSet(&t.Price) {
		t.Price = parent.Price
	}
	if own := t.Prices; len(parent.Prices) > 0 {
		t.Prices = maps.Clone(parent.Prices)
		maps.Copy(t.Prices, own)
	}
}
