package sim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/fuseline/fuseline/fusion"
)

// camara is one operation of one version of SIM Swap.
type camara struct {
	version string
	dated   bool // retrieve-date, not check
}

func (v camara) read(c *call, a *auth) trouble {
	var r struct {
		Phone  string `json:"phoneNumber"`
		MaxAge *int   `json:"maxAge"`
	}
	err := json.Unmarshal(c.body, &r)
	subscriber, authentic := a.accessToken(c.request)
	c.phone = cmp.Or(subscriber, r.Phone)
	if v.version == "v0" {
		c.phone = withPlus(c.phone)
	}
	var inRange bool
	c.period, inRange = swapHours(r.MaxAge)
	switch {
	case !authentic:
		return badCredentials
	case err != nil, v.version == "v0" && r.Phone == "":
	case !inRange:
		c.code = pick(v.version == "v2", "OUT_OF_RANGE", "")
	case c.phone == "":
		c.code = pick(v.version == "v2", "MISSING_IDENTIFIER", "UNIDENTIFIABLE_PHONE_NUMBER")
	case v.version == "v2" && subscriber != "" && r.Phone != "":
		c.code = "UNNECESSARY_IDENTIFIER"
	default:
		return none
	}
	return badRequest
}

var camaraCodes = map[int]string{
	http.StatusBadRequest:         "INVALID_ARGUMENT",
	http.StatusUnauthorized:       "UNAUTHENTICATED",
	http.StatusForbidden:          "PERMISSION_DENIED",
	http.StatusNotFound:           "NOT_FOUND",
	http.StatusConflict:           "CONFLICT",
	http.StatusTooManyRequests:    "TOO_MANY_REQUESTS",
	http.StatusServiceUnavailable: "UNAVAILABLE",
	http.StatusGatewayTimeout:     "TIMEOUT",
}

// problem is an error with the given code, or else the usual one for its status.
func (camara) problem(c *call, status int, code string) (int, any) {
	return status, struct {
		Status  int    `json:"status"`
		Code    string `json:"code"`
		Message string `json:"message"`
	}{status, cmp.Or(code, camaraCodes[status], "INTERNAL"), c.message(http.StatusText(status))}
}

func (v camara) refuse(c *call, why trouble) (int, any) {
	switch {
	case why == spentCredit:
		return v.problem(c, http.StatusTooManyRequests, "QUOTA_EXCEEDED")
	case strings.Contains(c.code, "IDENTIFI"):
		return v.problem(c, http.StatusUnprocessableEntity, c.code)
	default:
		return v.problem(c, c.httpStatus(why), c.code)
	}
}

func (v camara) answer(c *call) (int, any) {
	operation := pick(v.dated, "retrieve_date", "check")
	switch {
	case c.refuses(operation) || c.refuses("sim_swap"):
		return v.problem(c, http.StatusForbidden, "")
	case c.fails(operation) || c.fails("sim_swap"):
		// CAMARA has no faults inside a 200.
		return v.problem(c, http.StatusServiceUnavailable, "")
	case c.noData() || c.has(fusion.InvalidNumber):
		unknown := map[string]string{"v0": "SIM_SWAP.UNKNOWN_PHONE_NUMBER", "v2": "IDENTIFIER_NOT_FOUND"}
		return v.problem(c, http.StatusNotFound, unknown[v.version])
	case v.dated:
		c.number.Undated = c.number.Undated && v.version != "v0" // which has no null date
		return http.StatusOK, struct {
			Changed *string `json:"latestSimChange"`
		}{c.swapDate()}
	default:
		return http.StatusOK, struct {
			Swapped bool `json:"swapped"`
		}{c.swappedWithin(c.period)}
	}
}
