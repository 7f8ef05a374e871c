package twilio

import (
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
)

// pumpingScore is the risk score, out of 100, from which a number counts as
// used for SMS pumping.
const pumpingScore = 75

// response is the body of a 200. A package that is null stays zero, which
// states nothing.
type response struct {
	swapWindow time.Duration // the query's

	Valid    carrier.Flag `json:"valid"`
	SIMSwap  *swapPackage `json:"sim_swap"`
	LineType struct {
		failure
		network
		Type carrier.Text `json:"type"`
	} `json:"line_type_intelligence"`
	CallForwarding struct {
		failure
		Enabled    carrier.Flag `json:"call_forwarding_enabled"`
		OldEnabled carrier.Flag `json:"call_forwarding_status"`
	} `json:"call_forwarding"`
	LineStatus struct {
		failure
		Status carrier.Text `json:"status"`
	} `json:"line_status"`
	SMSPumping struct {
		failure
		Score   carrier.Text `json:"sms_pumping_risk_score"`
		Blocked carrier.Flag `json:"number_blocked"`
	} `json:"sms_pumping_risk"`
	Reassigned struct {
		failure
		Reassigned carrier.Text `json:"is_number_reassigned"`
	} `json:"reassigned_number"`
}

type swapPackage struct {
	failure
	network
	Last *lastSwap `json:"last_sim_swap"`
}

type lastSwap struct {
	Date    carrier.Text  `json:"last_sim_swap_date"`
	Period  carrier.Text  `json:"swapped_period"`
	Swapped *carrier.Flag `json:"swapped_in_period"`
}

// newResponse fills in the swap's pointers, so that after decoding nil means
// null, which is how Twilio says "no data", and never a field that is missing.
func newResponse(swapWindow time.Duration) *response {
	return &response{swapWindow: swapWindow, SIMSwap: &swapPackage{Last: &lastSwap{Swapped: new(carrier.Flag)}}}
}

type failure struct {
	Code carrier.Text `json:"error_code"`
}

type network struct {
	MCC carrier.Text `json:"mobile_country_code"`
	MNC carrier.Text `json:"mobile_network_code"`
}

func (n network) code() string { return (n.MCC + n.MNC).Network() }

func (r *response) simSwap() carrier.Result {
	if r.SIMSwap == nil {
		return carrier.Result{}
	}
	part := resultOf(r.SIMSwap.Code)
	part.Carrier = r.SIMSwap.code()
	part.Billable = part.Billable || part.Class == "" && r.SIMSwap.Last == nil // it is billed even with no data
	var report carrier.SwapReport
	null := true
	if last := r.SIMSwap.Last; last != nil {
		report.Date, report.Period = last.Date, period(string(last.Period))
		if last.Swapped != nil {
			report.Swapped, null = *last.Swapped, false
		}
	}
	part.SetSwap(report, r.swapWindow)
	// An invalid number has no SIM to report on.
	if r.Valid != carrier.False && (!null || r.SIMSwap.Code == carrierDetailsMissing) {
		part.RequireSwap()
	}
	return part
}

var lineTypes = map[string]string{
	"mobile": carrier.LineMobile, "landline": carrier.LineLandline,
	"fixedvoip": carrier.LineVoIP, "nonfixedvoip": carrier.LineVoIP,
	"tollfree": carrier.LineTollFree, "premium": carrier.LinePremium, "pager": carrier.LinePager,
	"personal": carrier.LineOther, "sharedcost": carrier.LineOther, "uan": carrier.LineOther, "voicemail": carrier.LineOther,
}

func (r *response) lineType() carrier.Result {
	part := resultOf(r.LineType.Code)
	part.Carrier = r.LineType.code()
	part.SetLineType(lineTypes[r.LineType.Type.Lower()])
	return part
}

func (r *response) callForwarding() carrier.Result {
	part := resultOf(r.CallForwarding.Code)
	part.SetFlag(fusion.CallForwarding, r.CallForwarding.Enabled)
	part.SetFlag(fusion.CallForwarding, r.CallForwarding.OldEnabled)
	return part
}

func (r *response) lineStatus() carrier.Result {
	part := resultOf(r.LineStatus.Code)
	// "active" says that the number is assigned, not that it can be reached.
	switch r.LineStatus.Status.Lower() {
	case "reachable":
		part.Facts.Set(fusion.Unreachable, false)
	case "unreachable":
		part.Facts.Set(fusion.Unreachable, true)
	case "inactive": // assigned to no subscriber
		part.Facts.Set(fusion.Unreachable|fusion.InvalidNumber, true)
	}
	return part
}

// smsPumping ignores carrier_risk_category, which would flag every subscriber of a risky carrier.
func (r *response) smsPumping() carrier.Result {
	part, risk := resultOf(r.SMSPumping.Code), r.SMSPumping
	if score, err := strconv.ParseFloat(string(risk.Score), 64); err == nil && score >= 0 {
		part.Facts.Set(fusion.SMSPumping, score >= pumpingScore)
	}
	if risk.Blocked == carrier.True {
		part.Facts.Set(fusion.SMSPumping, true)
	}
	return part
}

func (r *response) reassigned() carrier.Result {
	part := resultOf(r.Reassigned.Code)
	if said := r.Reassigned.Reassigned.Lower(); said == "yes" || said == "no" {
		part.Facts.Set(fusion.Reassigned, said == "yes")
	}
	return part
}

const day = 24 * time.Hour

var (
	isoDuration = regexp.MustCompile(`^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(?:\.\d+)?S)?)?$`)
	// Years and months are the shortest there are, so that a "no swap" never
	// covers more than was meant.
	isoUnits = [...]time.Duration{365 * day, 28 * day, 7 * day, day, time.Hour, time.Minute, time.Second}
)

// period reads an ISO 8601 duration. Anything else is zero: not stated.
func period(text string) time.Duration {
	match := isoDuration.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	var total time.Duration
	for i, digits := range match[1:] {
		if digits == "" {
			continue
		}
		count, err := strconv.ParseInt(digits, 10, 64)
		if err != nil || time.Duration(count) > (math.MaxInt64/2-total)/isoUnits[i] {
			return 0
		}
		total += time.Duration(count) * isoUnits[i]
	}
	return total
}
