package sim

import (
	"encoding/json"
	"net/http"
	"regexp"

	"golang.org/x/text/language"

	"github.com/fuseline/fuseline/fusion"
)

// identity is Vonage Identity Insights.
type identity struct{}

func (identity) read(l *lookup, a *auth) failure {
	var r struct {
		Phone    string `json:"phone_number"`
		Purpose  string `json:"purpose"`
		Insights map[string]*struct {
			Period *int `json:"period"`
		} `json:"insights"`
	}
	ok := json.Unmarshal(l.body, &r) == nil
	l.phone = withPlus(r.Phone)
	if !a.application(l.request) {
		return badCredentials
	}
	for name, insight := range r.Insights {
		if insight != nil {
			l.packages = append(l.packages, name)
		}
	}
	if swap := r.Insights["sim_swap"]; ok && swap != nil {
		l.period, ok = swapHours(swap.Period)
	}
	if r.Purpose != "FraudPreventionAndDetection" {
		l.code = "INVALID_PURPOSE"
	}
	return pick(ok && len(l.packages) > 0, noFailure, badRequest)
}

type vonageProblem struct {
	Type     string `json:"type"`
	Title    string `json:"title"`
	Detail   string `json:"detail"`
	Instance string `json:"instance"`
}

func (identity) refuse(l *lookup, why failure) (int, any) {
	status := l.httpStatus(why)
	title := http.StatusText(status)
	return status, vonageProblem{"https://developer.vonage.com/api-errors", title, l.message(title), requestID()}
}

// insight has the fields of every insight.
type insight struct {
	Valid         *bool   `json:"is_format_valid,omitempty"`
	Country       string  `json:"country_code,omitempty"`
	Prefix        string  `json:"country_prefix,omitempty"`
	International string  `json:"number_international,omitempty"`
	Swapped       *bool   `json:"is_swapped,omitempty"`
	SwappedAt     *string `json:"latest_sim_swap_at,omitempty"`
	Name          string  `json:"name,omitempty"`
	NetworkType   string  `json:"network_type,omitempty"`
	NetworkCode   string  `json:"network_code,omitempty"`
	Roaming       *bool   `json:"is_roaming,omitempty"`
	Reachable     *bool   `json:"is_reachable,omitempty"`
	Status        struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"status"`
}

func (v identity) answer(l *lookup) (int, any) {
	insights := make(map[string]*insight, len(l.packages))
	for _, name := range l.packages {
		i := &insight{}
		if i.Status.Code, i.Status.Message = v.status(l, name), "Success"; i.Status.Code == "OK" || i.Status.Code == "PARTIAL_SUCCESS" {
			v.fill(l, name, i)
		} else {
			i.Status.Message = l.message("The insight is not available")
		}
		insights[name] = i
	}
	return http.StatusOK, struct {
		ID       string              `json:"request_id"`
		Insights map[string]*insight `json:"insights"`
	}{requestID(), insights}
}

// virtualNumber matches the ten numbers that Identity Insights takes for the Virtual Operator.
var virtualNumber = regexp.MustCompile(`^\+9901234(00|11|22|33|44|55|66|77|88|99)$`)

func (identity) status(l *lookup, name string) string {
	switch {
	case l.refuses(name):
		return "UNAUTHORIZED"
	case l.fails(name):
		return "SUPPLIER_ERROR"
	case name == "format":
		return "OK"
	case name == "sim_swap" && l.code != "":
		return l.code
	case l.has(fusion.InvalidNumber), l.country == virtualCountry && !virtualNumber.MatchString(l.phone):
		return "INVALID_NUMBER_FORMAT"
	case l.noData():
		return pick(l.country == virtualCountry, "NOT_FOUND", "NO_COVERAGE")
	case name != "original_carrier" && (l.number.Landline || l.has(fusion.VoIP)):
		return "UNSUPPORTED_NETWORK_TYPE" // the other insights come from mobile networks
	case name == "sim_swap" && l.number.Undated:
		return "PARTIAL_SUCCESS"
	default:
		return "OK"
	}
}

func (identity) fill(l *lookup, name string, i *insight) {
	switch name {
	case "format":
		i.Prefix, _ = splitCallingCode(l.phone)
		i.Valid, i.Country, i.International = new(!l.has(fusion.InvalidNumber)), l.country, l.phone
	case "sim_swap":
		i.Swapped, i.SwappedAt = new(l.swappedWithin(l.period)), l.swapDate()
	case "current_carrier", "original_carrier":
		i.Name, i.Country, i.NetworkType = networkName, l.country, l.lineType("MOBILE", "LANDLINE", "VIRTUAL")
		i.NetworkCode = pick(name == "current_carrier", l.network(), l.originalNetwork())
	case "roaming":
		i.Roaming = new(l.has(fusion.Roaming))
	case "reachability":
		i.Reachable = new(!l.has(fusion.Unreachable))
	}
}

// legacy is Vonage Number Insight Advanced, which puts its errors in a 200.
type legacy struct{}

func (legacy) read(l *lookup, a *auth) failure {
	l.phone = withPlus(l.request.URL.Query().Get("number"))
	return pick(a.basic(l.request), noFailure, badCredentials)
}

type legacyStatus struct {
	Status  int    `json:"status"`
	Message string `json:"status_message"`
}

func (legacy) refuse(l *lookup, why failure) (int, any) {
	status := [...]legacyStatus{
		badCredentials: {4, "Invalid credentials"},
		badRequest:     {3, "Invalid request"},
		throttled:      {1, "Too many requests"},
		spentCredit:    {9, "Partner quota exceeded"},
		serverError:    {5, "Internal error"},
	}[why]
	status.Message = l.message(status.Message)
	return pick(why == serverError, l.behaviour.ErrorStatus, http.StatusOK), status
}

type legacyInsight struct {
	legacyStatus
	ID             string         `json:"request_id"`
	International  string         `json:"international_format_number"`
	National       string         `json:"national_format_number"`
	Country        string         `json:"country_code"`
	CountryISO3    string         `json:"country_code_iso3"`
	CountryName    string         `json:"country_name"`
	Prefix         string         `json:"country_prefix"`
	Price          string         `json:"request_price"`
	Current        *legacyCarrier `json:"current_carrier,omitempty"`
	Original       *legacyCarrier `json:"original_carrier,omitempty"`
	Ported         string         `json:"ported"`
	Roaming        any            `json:"roaming"` // an object, or a bare "unknown"
	Outcome        int            `json:"lookup_outcome"`
	OutcomeMessage string         `json:"lookup_outcome_message"`
	Valid          string         `json:"valid_number"`
	Reachable      string         `json:"reachable"`
}

type legacyCarrier struct {
	Code    string `json:"network_code"`
	Name    string `json:"name"`
	Country string `json:"country"`
	Type    string `json:"network_type"`
}

type legacyRoaming struct {
	Status string `json:"status"`
}

func (legacy) answer(l *lookup) (int, any) {
	if l.refuses(All) {
		return http.StatusOK, legacyStatus{19, l.message("Feature not enabled")}
	}
	code, national := splitCallingCode(l.phone)
	region, _ := language.ParseRegion(l.country) // the zero region is "ZZZ"
	r := &legacyInsight{
		legacyStatus: legacyStatus{0, "Success"}, ID: requestID(), Price: "0.04000000",
		International: l.phone[1:], National: national, Prefix: code,
		Country: l.country, CountryISO3: region.ISO3(), CountryName: l.country,
		Ported: "unknown", Roaming: "unknown", Valid: "unknown", Reachable: "unknown", OutcomeMessage: "Success",
	}
	switch {
	case l.fails(All):
		r.Outcome, r.OutcomeMessage = 2, l.message("Failed")
	case l.has(fusion.InvalidNumber):
		r.Valid, r.Reachable = "not_valid", "bad_number"
	case l.noData():
		r.legacyStatus, r.Outcome, r.OutcomeMessage = legacyStatus{43, l.message("Live mobile lookup not returned")}, 1, "Partial success"
	default:
		kind := l.lineType("mobile", "landline", "virtual")
		r.Current = &legacyCarrier{l.network(), networkName, l.country, kind}
		r.Original = &legacyCarrier{l.originalNetwork(), networkName, l.country, kind}
		r.Valid, r.Ported = "valid", pick(l.has(fusion.Ported), "ported", "not_ported")
		r.Reachable = pick(l.has(fusion.Unreachable), "absent", "reachable")
		r.Roaming = legacyRoaming{pick(l.has(fusion.Roaming), "roaming", "not_roaming")}
	}
	return http.StatusOK, r
}
