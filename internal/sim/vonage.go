package sim

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"golang.org/x/text/language"

	"github.com/fuseline/fuseline/fusion"
)

// swapHours reads the period that Vonage and CAMARA take: 240 hours unless
// given, and 2400 at most.
func swapHours(hours *int) (time.Duration, bool) {
	if hours == nil {
		return 240 * time.Hour, true
	}
	return time.Duration(*hours) * time.Hour, *hours >= 1 && *hours <= 2400
}

func withPlus(number string) string { return "+" + strings.TrimPrefix(number, "+") }

// identity is Vonage Identity Insights.
type identity struct{}

func (identity) read(c *call, a *auth) trouble {
	var r struct {
		Phone    string `json:"phone_number"`
		Purpose  string `json:"purpose"`
		Insights map[string]*struct {
			Period *int `json:"period"`
		} `json:"insights"`
	}
	ok := json.Unmarshal(c.body, &r) == nil
	c.phone = withPlus(r.Phone)
	if !a.application(c.request) {
		return badCredentials
	}
	for name, insight := range r.Insights {
		if insight != nil {
			c.packages = append(c.packages, name)
		}
	}
	if swap := r.Insights["sim_swap"]; ok && swap != nil {
		c.period, ok = swapHours(swap.Period)
	}
	if r.Purpose != "FraudPreventionAndDetection" {
		c.code = "INVALID_PURPOSE"
	}
	return pick(ok && len(c.packages) > 0, none, badRequest)
}

type vonageProblem struct {
	Type     string `json:"type"`
	Title    string `json:"title"`
	Detail   string `json:"detail"`
	Instance string `json:"instance"`
}

// httpStatus is the usual status for a trouble.
func (c *call) httpStatus(why trouble) int {
	return [...]int{
		badCredentials: http.StatusUnauthorized,
		badRequest:     http.StatusBadRequest,
		throttled:      http.StatusTooManyRequests,
		spentCredit:    http.StatusPaymentRequired,
		broken:         c.behaviour.ErrorStatus,
	}[why]
}

func (identity) refuse(c *call, why trouble) (int, any) {
	status := c.httpStatus(why)
	title := http.StatusText(status)
	return status, vonageProblem{"https://developer.vonage.com/api-errors", title, c.message(title), requestID()}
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

func (v identity) answer(c *call) (int, any) {
	insights := make(map[string]*insight, len(c.packages))
	for _, name := range c.packages {
		i := &insight{}
		if i.Status.Code, i.Status.Message = v.status(c, name), "Success"; i.Status.Code == "OK" {
			v.fill(c, name, i)
		} else {
			i.Status.Message = c.message("The insight is not available")
		}
		insights[name] = i
	}
	return http.StatusOK, struct {
		ID       string              `json:"request_id"`
		Insights map[string]*insight `json:"insights"`
	}{requestID(), insights}
}

func (identity) status(c *call, name string) string {
	switch {
	case c.refuses(name):
		return "UNAUTHORIZED"
	case c.fails(name):
		return "SUPPLIER_ERROR"
	case name == "format":
		return "OK"
	case name == "sim_swap" && c.code != "":
		return c.code
	case c.has(fusion.InvalidNumber):
		return "INVALID_NUMBER_FORMAT"
	case c.noData():
		return "NO_COVERAGE"
	default:
		return "OK"
	}
}

func (identity) fill(c *call, name string, i *insight) {
	switch name {
	case "format":
		i.Prefix, _ = split(c.phone)
		i.Valid, i.Country, i.International = new(!c.has(fusion.InvalidNumber)), c.country, c.phone
	case "sim_swap":
		i.Swapped, i.SwappedAt = new(c.swappedWithin(c.period)), c.swapDate()
	case "current_carrier", "original_carrier":
		i.Name, i.Country, i.NetworkType = networkName, c.country, c.lineType("MOBILE", "LANDLINE", "VIRTUAL")
		i.NetworkCode = pick(name == "current_carrier", c.network(), c.originalNetwork())
	case "roaming":
		i.Roaming = new(c.has(fusion.Roaming))
	case "reachability":
		i.Reachable = new(!c.has(fusion.Unreachable))
	}
}

// legacy is Vonage Number Insight Advanced, which puts its errors in a 200.
type legacy struct{}

func (legacy) read(c *call, a *auth) trouble {
	c.phone = withPlus(c.request.URL.Query().Get("number"))
	return pick(a.basic(c.request), none, badCredentials)
}

type legacyStatus struct {
	Status  int    `json:"status"`
	Message string `json:"status_message"`
}

func (legacy) refuse(c *call, why trouble) (int, any) {
	status := [...]legacyStatus{
		badCredentials: {4, "Invalid credentials"},
		badRequest:     {3, "Invalid request"},
		throttled:      {1, "Too many requests"},
		spentCredit:    {9, "Partner quota exceeded"},
		broken:         {5, "Internal error"},
	}[why]
	status.Message = c.message(status.Message)
	return pick(why == broken, c.behaviour.ErrorStatus, http.StatusOK), status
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

func (legacy) answer(c *call) (int, any) {
	if c.refuses(All) {
		return http.StatusOK, legacyStatus{19, c.message("Feature not enabled")}
	}
	code, national := split(c.phone)
	region, _ := language.ParseRegion(c.country) // the zero region is "ZZZ"
	r := &legacyInsight{
		legacyStatus: legacyStatus{0, "Success"}, ID: requestID(), Price: "0.04000000",
		International: c.phone[1:], National: national, Prefix: code,
		Country: c.country, CountryISO3: region.ISO3(), CountryName: c.country,
		Ported: "unknown", Roaming: "unknown", Valid: "unknown", Reachable: "unknown", OutcomeMessage: "Success",
	}
	switch {
	case c.fails(All):
		r.Outcome, r.OutcomeMessage = 2, c.message("Failed")
	case c.has(fusion.InvalidNumber):
		r.Valid, r.Reachable = "not_valid", "bad_number"
	case c.noData():
		r.legacyStatus, r.Outcome, r.OutcomeMessage = legacyStatus{43, c.message("Live mobile lookup not returned")}, 1, "Partial success"
	default:
		kind := c.lineType("mobile", "landline", "virtual")
		r.Current = &legacyCarrier{c.network(), networkName, c.country, kind}
		r.Original = &legacyCarrier{c.originalNetwork(), networkName, c.country, kind}
		r.Valid, r.Ported = "valid", pick(c.has(fusion.Ported), "ported", "not_ported")
		r.Reachable = pick(c.has(fusion.Unreachable), "absent", "reachable")
		r.Roaming = legacyRoaming{pick(c.has(fusion.Roaming), "roaming", "not_roaming")}
	}
	return http.StatusOK, r
}
