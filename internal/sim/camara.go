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

func (v camara) read(l *lookup, a *auth) failure {
	var r struct {
		Phone  string `json:"phoneNumber"`
		MaxAge *int   `json:"maxAge"`
	}
	err := json.Unmarshal(l.body, &r)
	subscriber, authentic := a.accessToken(l.request)
	l.phone = cmp.Or(subscriber, r.Phone)
	if v.version == "v0" {
		l.phone = withPlus(l.phone)
	}
	var inRange bool
	l.period, inRange = swapHours(r.MaxAge)
	switch {
	case !authentic:
		return badCredentials
	case err != nil, v.version == "v0" && r.Phone == "":
	case !inRange:
		l.code = pick(v.version == "v2", "OUT_OF_RANGE", "")
	case l.phone == "":
		l.code = pick(v.version == "v2", "MISSING_IDENTIFIER", "UNIDENTIFIABLE_PHONE_NUMBER")
	case v.version == "v2" && subscriber != "" && r.Phone != "":
		l.code = "UNNECESSARY_IDENTIFIER"
	default:
		return noFailure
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
func (camara) problem(l *lookup, status int, code string) (int, any) {
	return status, struct {
		Status  int    `json:"status"`
		Code    string `json:"code"`
		Message string `json:"message"`
	}{status, cmp.Or(code, camaraCodes[status], "INTERNAL"), l.message(http.StatusText(status))}
}

func (v camara) refuse(l *lookup, why failure) (int, any) {
	switch {
	case why == spentCredit:
		return v.problem(l, http.StatusTooManyRequests, "QUOTA_EXCEEDED")
	case strings.Contains(l.code, "IDENTIFI"):
		return v.problem(l, http.StatusUnprocessableEntity, l.code)
	default:
		return v.problem(l, l.httpStatus(why), l.code)
	}
}

func (v camara) answer(l *lookup) (int, any) {
	operation := pick(v.dated, "retrieve_date", "check")
	switch {
	case l.refuses(operation) || l.refuses("sim_swap"):
		return v.problem(l, http.StatusForbidden, "")
	case l.fails(operation) || l.fails("sim_swap"):
		// CAMARA has no faults inside a 200.
		return v.problem(l, http.StatusServiceUnavailable, "")
	case l.noData() || l.has(fusion.InvalidNumber):
		unknown := map[string]string{"v0": "SIM_SWAP.UNKNOWN_PHONE_NUMBER", "v2": "IDENTIFIER_NOT_FOUND"}
		return v.problem(l, http.StatusNotFound, unknown[v.version])
	case v.dated:
		l.number.Undated = l.number.Undated && v.version != "v0" // which has no null date
		return http.StatusOK, struct {
			Changed *string `json:"latestSimChange"`
		}{l.swapDate()}
	default:
		return http.StatusOK, struct {
			Swapped bool `json:"swapped"`
		}{l.swappedWithin(l.period)}
	}
}
