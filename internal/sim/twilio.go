package sim

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// twilioPeriod is the swap period that the account was set up with.
const twilioPeriod = 24 * time.Hour

type twilio struct{}

func (twilio) read(l *lookup, a *auth) failure {
	l.phone = l.request.PathValue("number")
	if fields := l.request.URL.Query().Get("Fields"); fields != "" {
		l.packages = strings.Split(fields, ",")
	}
	return pick(a.basic(l.request), noFailure, badCredentials)
}

func (twilio) refuse(l *lookup, why failure) (int, any) {
	status, code, text := l.behaviour.ErrorStatus, 20000+l.behaviour.ErrorStatus, "Service error"
	switch why {
	case badCredentials:
		status, code, text = http.StatusUnauthorized, 20003, "Authenticate"
	case spentCredit:
		status, code, text = http.StatusUnauthorized, 20003, "Account is not active"
	case throttled:
		status, code, text = http.StatusTooManyRequests, 20429, "Too Many Requests"
	case badRequest:
		status, code, text = http.StatusNotFound, 20404, "The requested resource was not found"
	default:
	}
	return status, struct {
		Code     int    `json:"code"`
		Message  string `json:"message"`
		MoreInfo string `json:"more_info"`
		Status   int    `json:"status"`
	}{code, l.message(text), "https://www.twilio.com/docs/errors/" + strconv.Itoa(code), status}
}

type twilioLookup struct {
	CallingCode      string         `json:"calling_country_code"`
	Country          string         `json:"country_code"`
	Phone            string         `json:"phone_number"`
	National         string         `json:"national_format"`
	Valid            bool           `json:"valid"`
	ValidationErrors []string       `json:"validation_errors"`
	SIMSwap          *twilioPackage `json:"sim_swap"`
	LineType         *twilioPackage `json:"line_type_intelligence"`
	CallForwarding   *twilioPackage `json:"call_forwarding"`
	LineStatus       *twilioPackage `json:"line_status"`
	SMSPumping       *twilioPackage `json:"sms_pumping_risk"`
	Reassigned       *twilioPackage `json:"reassigned_number"`
	URL              string         `json:"url"`
}

// twilioPackage has the fields of every package.
type twilioPackage struct {
	LastSwap     *twilioSwap `json:"last_sim_swap,omitempty"`
	Type         string      `json:"type,omitempty"`
	CarrierName  string      `json:"carrier_name,omitempty"`
	MCC          string      `json:"mobile_country_code,omitempty"`
	MNC          string      `json:"mobile_network_code,omitempty"`
	Forwarding   *bool       `json:"call_forwarding_enabled,omitempty"`
	Status       string      `json:"status,omitempty"`
	RiskScore    int         `json:"sms_pumping_risk_score,omitempty"`
	RiskCategory string      `json:"carrier_risk_category,omitempty"`
	Blocked      *bool       `json:"number_blocked,omitempty"`
	LastVerified string      `json:"last_verified_date,omitempty"`
	Reassigned   string      `json:"is_number_reassigned,omitempty"`
	// ErrorCode is null, an integer or, for reassigned_number, a string.
	ErrorCode any `json:"error_code"`
}

type twilioSwap struct {
	Date    *string `json:"last_sim_swap_date"`
	Period  string  `json:"swapped_period"`
	Swapped bool    `json:"swapped_in_period"`
}

func (t twilio) answer(l *lookup) (int, any) {
	code, national := splitCallingCode(l.phone)
	r := &twilioLookup{
		CallingCode: code, Country: l.country, Phone: l.phone, National: national,
		Valid: true, ValidationErrors: []string{}, URL: "http://" + l.request.Host + l.request.URL.Path,
	}
	if l.has(fusion.InvalidNumber) {
		r.Valid, r.ValidationErrors = false, []string{"INVALID_BUT_POSSIBLE"}
		return http.StatusOK, r
	}
	for _, name := range l.packages {
		switch p := t.packageFor(l, name); name {
		case "sim_swap":
			r.SIMSwap = p
		case "line_type_intelligence":
			r.LineType = p
		case "call_forwarding":
			r.CallForwarding = p
		case "line_status":
			r.LineStatus = p
		case "sms_pumping_risk":
			r.SMSPumping = p
		case "reassigned_number":
			if number, ok := p.ErrorCode.(int); ok {
				p.ErrorCode = strconv.Itoa(number)
			}
			r.Reassigned = p
		}
	}
	return http.StatusOK, r
}

func (twilio) packageFor(l *lookup, name string) *twilioPackage {
	p := &twilioPackage{}
	switch {
	case l.refuses(name):
		p.ErrorCode = 60606
	case l.fails(name):
		p.ErrorCode = 60608
	case l.noData():
		p.ErrorCode = 60600
	case name == "sim_swap":
		p.CarrierName, p.MCC, p.MNC = networkName, l.network()[:3], l.network()[3:]
		p.LastSwap = &twilioSwap{Date: l.swapDate(), Period: "PT24H", Swapped: l.swappedWithin(twilioPeriod)}
	case name == "line_type_intelligence":
		p.CarrierName, p.MCC, p.MNC = networkName, l.network()[:3], l.network()[3:]
		p.Type = l.lineType("mobile", "landline", "nonFixedVoip")
	case name == "call_forwarding":
		p.Forwarding = new(l.has(fusion.CallForwarding))
	case name == "line_status":
		p.Status = pick(l.has(fusion.Unreachable), "unreachable", "reachable")
	case name == "sms_pumping_risk":
		pumping := l.has(fusion.SMSPumping)
		p.RiskScore, p.RiskCategory, p.Blocked = pick(pumping, 95, 3), pick(l.number.RiskyCarrier, "high", "low"), &pumping
	case name == "reassigned_number":
		date := l.request.URL.Query().Get("LastVerifiedDate")
		if verified, err := time.Parse("20060102", date); err != nil {
			p.ErrorCode = pick(date == "", 60617, 60618)
		} else {
			p.LastVerified, p.Reassigned = verified.Format(time.DateOnly), pick(l.has(fusion.Reassigned), "yes", "no")
		}
	}
	return p
}
