package camara

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
)

// swapResponse is the body of a 200 from either operation of SIM Swap.
type swapResponse struct {
	Swapped carrier.Flag `json:"swapped"`
	// Changed is raw, to tell null from absent.
	Changed       json.RawMessage `json:"latestSimChange"`
	MonitoredDays carrier.Text    `json:"monitoredPeriod"`
}

// read classifies a response from the API that was asked about fact.
func (a *Adapter) read(q carrier.Query, fact fusion.Facts, status int, body []byte) carrier.Result {
	switch {
	case status != http.StatusOK:
		return refusal(q.Phone, fact, status, body).Refusing(fact)
	case fact == fusion.SIMSwap:
		return a.readSwap(q, body)
	default:
		return readFlag(fact, body)
	}
}

// readFlag reads Call Forwarding Signal or Number Recycling, each of which gives one boolean.
func readFlag(fact fusion.Facts, body []byte) carrier.Result {
	var (
		r struct {
			Forwarding carrier.Flag `json:"active"`
			Recycled   carrier.Flag `json:"phoneNumberRecycled"`
		}
		parts carrier.Parts
		part  carrier.Result
	)
	parts.Decode(body, &r)
	if fact == fusion.CallForwarding {
		part.SetFlag(fact, r.Forwarding)
		parts.Expect(r.Forwarding != carrier.Unstated || isEmptyBut(body, "")) // the field is optional
	} else {
		part.SetFlag(fact, r.Recycled)
		parts.Expect(r.Recycled != carrier.Unstated)
	}
	parts.Add(fact, part)
	return parts.Result()
}

func (a *Adapter) readSwap(q carrier.Query, body []byte) carrier.Result {
	var (
		r      swapResponse
		report carrier.SwapReport
		noData bool
	)
	parts := carrier.Parts{SwapWindow: q.SwapWindow}
	parts.Decode(body, &r)
	switch {
	case !a.asksDate(q):
		report = carrier.SwapReport{Swapped: r.Swapped, Period: carrier.SwapPeriod(q.SwapWindow)}
	case string(r.Changed) == "null", r.Changed == nil && isEmptyBut(body, "monitoredPeriod"): // v0 may omit a null date
		if days, err := strconv.ParseUint(string(r.MonitoredDays), 10, 16); err == nil && days > 0 {
			report = carrier.SwapReport{Swapped: carrier.False, Period: time.Duration(days) * 24 * time.Hour}
		}
		noData = r.MonitoredDays == "" || r.MonitoredDays == "0"
	case r.Changed != nil:
		parts.Decode(r.Changed, &report.Date)
	}
	if r.Swapped == carrier.True { // bad news counts from either operation
		report.Swapped = carrier.True
	}
	var part carrier.Result
	part.SetSwap(report, q.SwapWindow)
	if !noData {
		part.RequireSwap()
	}
	parts.Add(fusion.SIMSwap, part)
	return parts.Result()
}

// isEmptyBut reports whether body is an object with at most the named field. Only
// then does a missing answer mean "no data": an object with fields of its own may
// be a proxy's, or may hold the answer under another name.
func isEmptyBut(body []byte, field string) bool {
	var fields map[string]json.RawMessage
	if json.Unmarshal(body, &fields) != nil || fields == nil {
		return false
	}
	delete(fields, field)
	return len(fields) == 0
}

func refusal(phone string, fact fusion.Facts, status int, body []byte) carrier.Result {
	var problem struct {
		Status  carrier.Text `json:"status"`
		Code    carrier.Text `json:"code"`
		Message carrier.Text `json:"message"`
	}
	// A body that is not CAMARA's leaves the code empty, and the status decides.
	_ = json.Unmarshal(body, &problem)
	// Gateways say NOT_FOUND too, so it counts only in CAMARA's own form. It
	// cannot be ignored: v1 has no other code for an unknown subscriber.
	unknown := problem.Code == "IDENTIFIER_NOT_FOUND" || problem.Code == "SIM_SWAP.UNKNOWN_PHONE_NUMBER" ||
		problem.Code == "NOT_FOUND" && problem.Status == "404" && problem.Message != ""
	switch code := problem.Code; {
	case status == http.StatusForbidden:
		// One subscriber who withheld consent must not close the account.
		return carrier.NarrowFailure(carrier.Account, "CAMARA 403: permission denied")
	case status == http.StatusNotFound && unknown:
		return carrier.Failure(carrier.NoData, "CAMARA 404: not this operator's subscriber")
	case status == http.StatusConflict:
		return carrier.NarrowFailure(carrier.Throttled, "CAMARA 409: another request for this number is running")
	case status == http.StatusUnprocessableEntity && (code == "SERVICE_NOT_APPLICABLE" || code == "NOT_SUPPORTED"):
		return carrier.Failure(carrier.NoData, "CAMARA 422: not offered for this number")
	case status == http.StatusUnprocessableEntity &&
		(code == "MISSING_IDENTIFIER" || code == "UNNECESSARY_IDENTIFIER" || code == "UNIDENTIFIABLE_PHONE_NUMBER"):
		// These sound like one number's fault, but every call meets them.
		return carrier.Failure(carrier.Unavailable, "CAMARA 422 "+string(code)+": check grant and api_version")
	case status == http.StatusTooManyRequests && code == "QUOTA_EXCEEDED":
		return carrier.Failure(carrier.Account, "CAMARA 429: quota spent")
	case status == http.StatusBadRequest && code == "OUT_OF_RANGE":
		return carrier.Result{Class: carrier.BadRequest, WindowTooLong: fact == fusion.SIMSwap, Detail: "CAMARA 400: the operator does not look that far back"}
	case status == http.StatusBadRequest && code == "INVALID_ARGUMENT":
		return carrier.BadNumberOrOutage(phone, "CAMARA 400 INVALID_ARGUMENT")
	default:
		return carrier.ByStatus(status)
	}
}
