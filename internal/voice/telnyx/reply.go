package telnyx

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/retryafter"
	"github.com/fuseline/fuseline/internal/voice/call"
)

// The error codes that change what we do.
const (
	codeBadCallID   = "90015"
	codeCallEnded   = "90018"
	codeNotAnswered = "90034"
)

// maxRetryAfter only bounds what is stored. Commands and breakers each wait for less.
const maxRetryAfter = 65535 * time.Second

// plainCode is all that may pass from a response into logs.
var plainCode = regexp.MustCompile(`^[A-Z]?[0-9]{1,6}$`)

// stringOrNumber is a value that Telnyx sends as a string in some places and as a
// number in others.
type stringOrNumber string

func (l *stringOrNumber) UnmarshalJSON(raw []byte) error {
	if text := string(raw); text != "null" {
		*l = stringOrNumber(strings.Trim(text, `"`))
	}
	return nil
}

type responseBody struct {
	Data struct {
		ControlID string `json:"call_control_id"`
		Alive     bool   `json:"is_alive"`
	} `json:"data"`
	Errors []struct {
		Code   stringOrNumber `json:"code"`
		Source struct {
			Pointer string `json:"pointer"`
		} `json:"source"`
	} `json:"errors"`
	Telephony struct {
		Code stringOrNumber `json:"error_code"`
	} `json:"telnyx_error"`
}

func readReply(response *http.Response, raw []byte) call.Reply {
	var body responseBody
	_ = json.Unmarshal(raw, &body) // what does not parse stays empty
	status := response.StatusCode
	if status/100 == 2 {
		// The answer to a repeated dial may name no leg. Its events will.
		return call.Reply{Status: call.Accepted, ControlID: body.Data.ControlID, Alive: body.Data.Alive}
	}

	var code, field string
	if len(body.Errors) > 0 {
		code, field = string(body.Errors[0].Code), body.Errors[0].Source.Pointer
	}
	code = cmp.Or(string(body.Telephony.Code), code)
	reply := call.Reply{Status: refusal(status, code, field), Detail: fmt.Sprint("HTTP ", status)}
	if plainCode.MatchString(code) {
		reply.Detail += ", code " + code
	}
	reply.RetryAfter = retryafter.Parse(response.Header.Get("Retry-After"), time.Now(), maxRetryAfter)
	return reply
}

func refusal(status int, code, field string) call.Status {
	concurrencyCap := code == "D1" || code == "D2" || code == "D3"
	switch {
	case status >= 500, status == http.StatusRequestTimeout:
		return call.Unknown
	case code == codeNotAnswered:
		return call.Ringing
	case code == codeCallEnded, code == codeBadCallID:
		return call.Gone
	case status == http.StatusTooManyRequests, concurrencyCap:
		return call.Throttled
	case status == http.StatusUnauthorized:
		return call.Unauthorized
	case field == "/to":
		return call.BadNumber
	case status == http.StatusForbidden:
		return call.Forbidden
	default:
		return call.Refused
	}
}
