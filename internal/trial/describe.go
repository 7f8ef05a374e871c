package trial

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
)

// describe fills in the part of a report that depends on the result alone.
func describe(r carrier.Result, asked fusion.Facts, window time.Duration) Report {
	report := Report{Result: r.Class, Facts: map[string]string{}, SwappedAt: r.Swap.At, Carrier: r.Carrier, LineType: r.LineType, Detail: r.Detail}
	facts := r.Facts
	if bad, known := r.Swap.Within(time.Now(), window); known {
		facts.Set(fusion.SIMSwap, bad)
	}
	report.OK = r.Class == carrier.Answered || r.Class == carrier.NoData
	if !report.OK {
		report.Meaning = []string{meaning(r)}
	}
	for fact := range asked.Each() {
		report.Facts[fact.String()] = string(carrier.NoData)
		switch {
		case facts.Bad.Has(fact):
			report.Facts[fact.String()] = "bad"
		case facts.Known.Has(fact):
			report.Facts[fact.String()] = "clean"
		case !report.OK:
			report.Facts[fact.String()] = string(r.Class)
		}
	}
	for _, part := range []struct {
		facts fusion.Facts
		class carrier.Class
	}{
		{r.PartRejected, carrier.BadRequest}, {r.PartThrottled, carrier.Throttled}, {r.PartRefused, carrier.Account}, {r.PartFailed, carrier.Unavailable},
	} {
		for fact := range part.facts.Each() {
			report.Facts[fact.String()] = string(part.class)
		}
		if part.facts != 0 && part.class != r.Class {
			failure := carrier.Result{Class: part.class, Narrow: true, WindowTooLong: r.WindowTooLong}
			report.OK, report.Meaning = false, append(report.Meaning, part.facts.String()+": "+meaning(failure))
		}
	}
	switch {
	case r.Swap.Clean && !facts.Known.Has(fusion.SIMSwap):
		report.Meaning = append(report.Meaning, `sim_swap: The vendor's "no swap" covers less than swap_window, so it settles nothing. Shorten the window, or buy a longer period.`)
	case r.Class == carrier.NoData:
		report.Meaning = append(report.Meaning, "The vendor knows nothing about this number, so it would drop out of the verdict. Try a number that it covers.")
	}
	return report
}

// meaning explains a failure, and what the service does about one.
func meaning(r carrier.Result) string {
	switch {
	case r.Declined && r.PartRefused == 0:
		return "The subscriber has not consented. Try another number. The service would treat it as an outage for this request alone, and not ask again."
	case r.Class == carrier.Account && r.Narrow:
		return "The account may not ask this about this number: the package is not enabled, the country is not approved, or consent is missing. Ask the vendor. The service would treat it as an outage for this request alone."
	case r.Class == carrier.Account:
		return "The vendor refused the account. Check the credentials, the credit, and that the product is enabled. The service would stop asking with these credentials, and raise an alert."
	case r.Class == carrier.Throttled && r.Narrow:
		return "This number or package is over a rate limit. Try again later. The service would treat it as an outage for this request alone."
	case r.Class == carrier.Throttled && r.RetryAfter > 0:
		return "The account is over its rate limit. Try again in " + r.RetryAfter.Round(time.Second).String() + ". The service would pause this provider for as long."
	case r.Class == carrier.Throttled:
		return "The account is over its rate limit. Try again later. The service would pause this provider."
	case r.Class == carrier.BadRequest && r.WindowTooLong:
		return "The vendor does not look back as far as swap_window. Shorten the window."
	case r.Class == carrier.BadRequest:
		return "The vendor rejected the question about this number. Try another number. The service would go on without this answer."
	case r.Class == carrier.TimedOut:
		return "No answer came within the provider's timeout. Check base_url and any firewall, or raise timeout. The service would count an outage."
	case r.Unreached:
		return "The vendor was not reached. Check base_url, HTTPS_PROXY and, for a private CA, SSL_CERT_FILE. The service would count an outage."
	default:
		return "The vendor failed, or its response is not the one expected. Check base_url, and see the exchange with --raw. The service would count an outage, and never read it as clean."
	}
}
