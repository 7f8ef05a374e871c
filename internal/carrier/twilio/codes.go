package twilio

import (
	"encoding/json"
	"net/http"

	"github.com/fuseline/fuseline/internal/carrier"
)

// codes serves both places where Twilio puts a code: a package inside a 200,
// and the body of an HTTP error.
var codes = map[carrier.Text]carrier.Result{
	"60600": carrier.Failure(carrier.NoData, "Twilio 60600: unassigned or outside coverage"),
	"60610": carrier.Failure(carrier.NoData, "Twilio 60610: outside coverage"),
	"60607": carrier.Failure(carrier.NoData, "Twilio 60607: country not supported"),
	"60612": carrier.Failure(carrier.NoData, "Twilio 60612: not a mobile number"),
	"60620": {Class: carrier.NoData, Billable: true, Detail: "Twilio 60620: the carrier's swap data is incomplete"},

	"60608": carrier.Failure(carrier.Unavailable, "Twilio 60608: its supplier failed"),
	"60613": carrier.Failure(carrier.Unavailable, "Twilio 60613: its supplier is degraded"),

	"20429": carrier.Failure(carrier.Throttled, "Twilio 20429: too many requests at once"),
	"60624": carrier.Failure(carrier.Throttled, "Twilio 60624: rate limit of a trial account"),
	"60616": carrier.NarrowFailure(carrier.Throttled, "Twilio 60616: rate limit of a package"),
	"60626": carrier.NarrowFailure(carrier.Throttled, "Twilio 60626: rate limit for one number"),

	"20003": carrier.Failure(carrier.Account, "Twilio 20003: credentials refused or account suspended"),
	"60699": carrier.Failure(carrier.Account, "Twilio 60699: Lookup is disabled for the account"),
	"60601": carrier.NarrowFailure(carrier.Account, "Twilio 60601: not authorised for Canada"),
	"60606": carrier.NarrowFailure(carrier.Account, "Twilio 60606: package not enabled"),
	"60609": carrier.NarrowFailure(carrier.Account, "Twilio 60609: package not enabled"),
	"60611": carrier.NarrowFailure(carrier.Account, "Twilio 60611: package quota reached"),
	// One country's region must not close the account for the others.
	"60614": carrier.NarrowFailure(carrier.Account, "Twilio 60614: wrong region for this number"),
	"60619": carrier.NarrowFailure(carrier.Account, "Twilio 60619: wrong region for this number"),

	"60617": carrier.Failure(carrier.BadRequest, "Twilio 60617: missing parameter"),
	"60618": carrier.Failure(carrier.BadRequest, "Twilio 60618: malformed parameter"),
	"60622": carrier.Failure(carrier.BadRequest, "Twilio 60622: not a test number"),
}

// carrierDetailsMissing comes with swap data that is good.
const carrierDetailsMissing = "60621"

// resultOf starts a package's result from its error code.
func resultOf(code carrier.Text) carrier.Result {
	if code == "" || code == carrierDetailsMissing {
		return carrier.Result{}
	}
	if result, ok := codes[code]; ok {
		result.Billable = result.Class == carrier.NoData // only a package that is null is free
		return result
	}
	return carrier.Failure(carrier.Unavailable, "Twilio error code "+code.Code())
}

func refusal(phone string, status int, body []byte) carrier.Result {
	var problem struct {
		Code carrier.Text `json:"code"`
	}
	if json.Unmarshal(body, &problem) == nil {
		if result, ok := codes[problem.Code]; ok {
			return result
		}
	}
	// Version 1 said this of an invalid number, but any unknown path gets it too.
	if status == http.StatusNotFound && problem.Code == "20404" {
		return carrier.BadNumberOrOutage(phone, "Twilio 20404")
	}
	return carrier.ByStatus(status)
}
