package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

func withProvider(settings string) string {
	return tenants + "providers:\n  p: {weight: 1, " + settings + "}\n"
}

const (
	twilioAccount = "type: twilio_lookup, credentials: {key: k, secret: s}, "
	camaraAccount = `type: camara_sim_swap, base_url: "https://a", credentials: {token_url: "https://a", client_id: c, secret: s}, `
)

func TestALookupCostsItsPriceAndThePackagesThatItAsksFor(t *testing.T) {
	const twilio = twilioAccount + `packages: [sim_swap, line_type_intelligence, reassigned_number],
		price: 0.1, prices: {sim_swap: 0.2, line_type_intelligence: 0.004, reassigned_number: 0.03, line_status: 9},
		countries: {GB: {prices: {sim_swap: 0.5}}, KE: {price: 0}, FR: {packages: [line_status]}, ES: {weight: 2}}`
	const camara = camaraAccount + "packages: [check, retrieve_date, number_recycling], prices: {check: 1, retrieve_date: 2, number_recycling: 4}"
	plain, dated := carrier.Query{SwapWindow: time.Hour}, carrier.Query{SwapWindow: time.Hour, LastVerified: time.Now()}
	for _, c := range []struct {
		provider, country string
		query             carrier.Query
		want              string
	}{
		{twilio, "DE", plain, "0.304"},
		{twilio, "ES", plain, "0.304"},
		{twilio, "DE", dated, "0.334"},
		{twilio, "GB", plain, "0.604"},
		{twilio, "KE", plain, "0.204"},
		{twilio, "FR", dated, "9.1"},
		{camara, "DE", plain, "1"},
		{camara, "DE", dated, "5"},
		{camara, "DE", carrier.Query{SwapWindow: 2 * carrier.MaxSwapPeriod}, "2"},
	} {
		p := parse(t, withProvider(strings.ReplaceAll(c.provider, "\t", "  "))).Providers["p"]
		equal(t, p.Type+" in "+c.country, vendors.Price(p, c.country, p.SiteFor(c.country).Packages, c.query).String(), c.want)
	}
}

func TestAWrongPriceIsAFault(t *testing.T) {
	for text, want := range map[string]string{
		withProvider(twilioAccount + "price: -1"):                                           "must not be negative",
		withProvider(twilioAccount + "price: 0.0000001"):                                    "at most 6 decimal places",
		withProvider(twilioAccount + "daily_budget: 5 EUR"):                                 "no currency sign",
		withProvider(twilioAccount + "daily_budget: 2e12"):                                  "is too large",
		withProvider(twilioAccount + "prices: {simswap: 1}"):                                "prices.simswap: is not a package",
		withProvider(twilioAccount + "countries: {DE: {prices: {check: 1}}}"):               "DE.prices.check: is not a package",
		withProvider(twilioAccount + "countries: {DE: {daily_budget: 1}}"):                  "unknown key",
		withProvider("type: hlr_lookups, credentials: {key: k, secret: s}, prices: {a: 1}"): "has no packages; use price",
		minimal + "currency: =A1":                                                           "must be a label",
	} {
		if got := faults(t, text); len(got) != 1 || !strings.Contains(got[0].String(), want) {
			t.Errorf("got %v, want %q, for:\n%s", got, want, text)
		}
	}
}

func TestABudgetWithNoPriceWarns(t *testing.T) {
	warns := func(c *config.Config) bool {
		return strings.Contains(strings.Join(c.Warnings, "\n"), "daily_budget: has no effect")
	}
	equal(t, "a provider's", warns(parse(t, withProvider(twilioAccount+"daily_budget: 5"))), true)
	equal(t, "a tenant's", warns(parse(t, providers+"tenants: {t: {daily_budget: 5, keys: [{secret: k}]}}")), true)
	equal(t, "with a country's price", warns(parse(t, withProvider(twilioAccount+"daily_budget: 5, countries: {DE: {price: 1}}"))), false)
}

func TestOnlyAPriceThatIsSetChangesTheHash(t *testing.T) {
	hash := func(settings string) string { return parse(t, withProvider(twilioAccount+settings)).Hash }
	equal(t, "zeros", hash("price: 0, daily_budget: 0, prices: {sim_swap: 0}") == hash("rate: 0"), true)
	equal(t, "a price", hash("price: 0.000001") == hash("rate: 0"), false)
}
