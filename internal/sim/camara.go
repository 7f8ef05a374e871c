package sim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// camara is one operation of one version of SIM Swap.
type camara struct {
	version string
	dated   bool // retrieve-date, not check
}

// identify finds whom a CAMARA call is about: its token's subscriber, or else the number in its body.
func (l *lookup) identify(a *auth, api, inBody string) (subscriber string, authentic bool) {
	granted, authentic := a.accessToken(l.request)
	l.phone, l.outOfScope = cmp.Or(granted.subscriber, inBody), !slices.Contains(granted.apis, api)
	return granted.subscriber, authentic
}

func (v camara) read(l *lookup, a *auth) failure {
	var r struct {
		Phone  string `json:"phoneNumber"`
		MaxAge *int   `json:"maxAge"`
	}
	err := json.Unmarshal(l.body, &r)
	subscriber, authentic := l.identify(a, apiSwap, r.Phone)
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

// packageError is the error, if any, of a call for a package that has these names.
func (v camara) packageError(l *lookup, names ...string) (status int, body any) {
	switch {
	case l.outOfScope || slices.ContainsFunc(names, l.refuses):
		return v.problem(l, http.StatusForbidden, "")
	case slices.ContainsFunc(names, l.fails):
		// CAMARA has no faults inside a 200.
		return v.problem(l, http.StatusServiceUnavailable, "")
	case l.noData() || l.number.OtherOperator || l.has(fusion.InvalidNumber):
		unknown := map[string]string{"v0": "SIM_SWAP.UNKNOWN_PHONE_NUMBER", "v1": "NOT_FOUND"}
		return v.problem(l, http.StatusNotFound, cmp.Or(unknown[v.version], "IDENTIFIER_NOT_FOUND"))
	default:
		return 0, nil
	}
}

func (v camara) answer(l *lookup) (int, any) {
	switch status, problem := v.packageError(l, pick(v.dated, "retrieve_date", "check"), "sim_swap"); {
	case problem != nil:
		return status, problem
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

// camaraForwarding is Call Forwarding Signal 0.4, and camaraRecycling is Number
// Recycling 0.2. Their errors are those of SIM Swap 2.
type (
	camaraForwarding struct{ camara }
	camaraRecycling  struct{ camara }
)

// readSignal reads a call to either.
func readSignal(l *lookup, a *auth, api string) failure {
	var r struct {
		Phone string `json:"phoneNumber"`
		Date  string `json:"specifiedDate"`
	}
	err := json.Unmarshal(l.body, &r)
	if err == nil && api == apiRecycling {
		_, err = time.Parse(time.DateOnly, r.Date)
	}
	switch subscriber, authentic := l.identify(a, api, r.Phone); {
	case !authentic:
		return badCredentials
	case err != nil:
	case l.phone == "":
		l.code = "MISSING_IDENTIFIER"
	case subscriber != "" && r.Phone != "":
		l.code = "UNNECESSARY_IDENTIFIER"
	default:
		return noFailure
	}
	return badRequest
}

func (camaraForwarding) read(l *lookup, a *auth) failure { return readSignal(l, a, apiForwarding) }
func (camaraRecycling) read(l *lookup, a *auth) failure  { return readSignal(l, a, apiRecycling) }

func (v camaraForwarding) answer(l *lookup) (int, any) {
	if status, problem := v.packageError(l, "call_forwarding"); problem != nil {
		return status, problem
	}
	return http.StatusOK, struct {
		Active bool `json:"active"`
	}{l.has(fusion.CallForwarding)}
}

func (v camaraRecycling) answer(l *lookup) (int, any) {
	if status, problem := v.packageError(l, "number_recycling"); problem != nil {
		return status, problem
	}
	return http.StatusOK, struct {
		Recycled bool `json:"phoneNumberRecycled"`
	}{l.has(fusion.Reassigned)}
}
