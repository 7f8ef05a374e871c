package vonage

import (
	"net/http"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/phone"
)

var insightCodes = map[string]carrier.Result{
	"OK":                       {},
	"PARTIAL_SUCCESS":          {},
	"UNSUPPORTED_NETWORK_TYPE": carrier.Failure(carrier.NoData, "Vonage UNSUPPORTED_NETWORK_TYPE"),
	"NO_COVERAGE":              carrier.Failure(carrier.NoData, "Vonage NO_COVERAGE"),
	"NOT_FOUND":                carrier.Failure(carrier.NoData, "Vonage NOT_FOUND"),
	"SUPPLIER_ERROR":           carrier.Failure(carrier.Unavailable, "Vonage SUPPLIER_ERROR"),
	"INTERNAL_ERROR":           carrier.Failure(carrier.Unavailable, "Vonage INTERNAL_ERROR"),
	"UNAUTHORIZED":             carrier.NarrowFailure(carrier.Account, "Vonage UNAUTHORIZED: insight not approved for this network"),
	"INVALID_PURPOSE":          carrier.NarrowFailure(carrier.Account, "Vonage INVALID_PURPOSE: purpose not approved"),
	"INVALID_NUMBER_FORMAT":    carrier.Failure(carrier.BadRequest, "Vonage INVALID_NUMBER_FORMAT"),
}

// Both of Vonage's products use these, in different cases.
var lineTypes = map[string]string{
	"mobile": carrier.LineMobile, "landline": carrier.LineLandline, "virtual": carrier.LineVoIP,
	"tollfree": carrier.LineTollFree, "landline_tollfree": carrier.LineTollFree,
	"premium": carrier.LinePremium, "landline_premium": carrier.LinePremium, "pager": carrier.LinePager,
}

type identityResponse struct {
	Insights struct {
		Format          insight `json:"format"`
		SIMSwap         insight `json:"sim_swap"`
		CurrentCarrier  insight `json:"current_carrier"`
		OriginalCarrier insight `json:"original_carrier"`
		Roaming         insight `json:"roaming"`
		Reachability    insight `json:"reachability"`
	} `json:"insights"`
}

// insight has the fields of every insight; each uses one or two.
type insight struct {
	Status struct {
		Code carrier.Text `json:"code"`
	} `json:"status"`
	Valid       carrier.Flag `json:"is_format_valid"`
	Swapped     carrier.Flag `json:"is_swapped"`
	SwappedAt   carrier.Text `json:"latest_sim_swap_at"`
	NetworkType carrier.Text `json:"network_type"`
	NetworkCode carrier.Text `json:"network_code"`
	Roaming     carrier.Flag `json:"is_roaming"`
	Reachable   carrier.Flag `json:"is_reachable"`
}

// result starts an insight's result from its status.
func (i insight) result() carrier.Result {
	if result, ok := insightCodes[i.Status.Code.Upper()]; ok || i == (insight{}) {
		// Vonage does not say whether "no data" is billed. A budget is safer if it counts.
		result.Billable = result.Class == carrier.NoData
		return result
	}
	return carrier.Failure(carrier.Unavailable, "Vonage gave an insight an unknown status")
}

// flag is the result of an insight that settles one fact.
func (i insight) flag(fact fusion.Facts, bad carrier.Flag) carrier.Result {
	part := i.result()
	part.SetFlag(fact, bad)
	return part
}

func (a *Identity) read(q carrier.Query, status int, body []byte) carrier.Result {
	if status != http.StatusOK {
		return carrier.ByStatus(status)
	}
	var r identityResponse
	parts := carrier.Parts{SwapWindow: q.SwapWindow}
	parts.Decode(body, &r)
	parts.Expect(r != identityResponse{})
	got := &r.Insights
	if _, sandbox := phone.Sandbox(q.Phone); sandbox { // no numbering plan has it, so its format says nothing
		got.Format = insight{}
	}

	parts.Add(fusion.InvalidNumber, got.Format.flag(fusion.InvalidNumber, got.Format.Valid.Not()))
	if a.sees.Has(fusion.SIMSwap) {
		swap := &got.SIMSwap
		part := swap.result()
		part.SetSwap(carrier.SwapReport{Date: swap.SwappedAt, Swapped: swap.Swapped, Period: carrier.SwapPeriod(q.SwapWindow)}, q.SwapWindow)
		if got.Format.Valid != carrier.False { // an invalid number has no SIM to report on
			part.RequireSwap()
		}
		parts.Add(fusion.SIMSwap, part)
	}
	a.addCarriers(&parts, got.OriginalCarrier, got.CurrentCarrier)
	if a.sees.Has(fusion.Roaming) {
		parts.Add(fusion.Roaming, got.Roaming.flag(fusion.Roaming, got.Roaming.Roaming))
	}
	if a.sees.Has(fusion.Unreachable) {
		parts.Add(fusion.Unreachable, got.Reachability.flag(fusion.Unreachable, got.Reachability.Reachable.Not()))
	}
	return parts.Result()
}

// addCarriers takes the kind of line from the original carrier, since Vonage names
// the current one only for mobile numbers.
func (a *Identity) addCarriers(parts *carrier.Parts, original, current insight) {
	now := current.result()
	now.Carrier, now.LineType = current.NetworkCode.Network(), lineTypes[current.NetworkType.Lower()]
	if a.sees.Has(fusion.VoIP) {
		first := original.result()
		first.SetLineType(lineTypes[original.NetworkType.Lower()])
		// Vonage has no field for porting.
		if was := original.NetworkCode.Network(); a.sees.Has(fusion.Ported) && was != "" && now.Carrier != "" && now.Class == "" {
			first.Facts.Set(fusion.Ported, was != now.Carrier)
		}
		parts.Add(a.sees&(fusion.VoIP|fusion.Ported), first)
	}
	// Alone, the current carrier settles no fact, so its failure hides none.
	if a.sees.Has(fusion.Ported) || now.Class == "" {
		parts.Add(a.sees&fusion.Ported, now)
	}
}
