// Package carrier is what the vendors' adapters share: the question, the
// classes of result, the HTTP client and the rules for answers that come in
// parts. Each vendor has a folder of its own.
//
// An adapter sets a fact only when the vendor stated it, and no Result holds
// a phone number, a secret or text from a response.
package carrier

import (
	"context"
	"time"

	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/fusion"
)

// Adapter asks one vendor account about numbers. It is safe for concurrent use.
type Adapter interface {
	// Lookup asks the vendor, with no retry, until ctx ends. A result that has a
	// Next is only one step of it.
	Lookup(ctx context.Context, q Query) Result
	// Sees is the set of facts that Lookup would ask about for q.
	Sees(q Query) fusion.Facts
}

// Query is one question to a provider.
type Query struct {
	Phone        string        // E.164
	SwapWindow   time.Duration // how far back a SIM swap matters
	LastVerified time.Time     // zero: reassignment is not asked about
	// Resume is the Next of the step before, and nil at the start of a lookup.
	Resume *Next
}

// Class is how a lookup ended. It has nothing to do with a request's class.
type Class string

// The classes.
const (
	Answered    Class = "answer"      // a usable fact, bad news included
	NoData      Class = "no_data"     // the service works and knows nothing here
	Unavailable Class = "unavailable" // network error, 5xx, or a fault inside a 200
	TimedOut    Class = "timeout"     // ctx ended first
	Throttled   Class = "throttled"
	Account     Class = "account"     // credentials, credit, entitlement or region
	BadRequest  Class = "bad_request" // by a vendor's code about this number or window
)

// Result is what came of a lookup.
type Result struct {
	Class Class
	// Next is set if the lookup is not over. The other fields then say how it ends
	// if no further step is made.
	Next *Next

	// Facts never holds SIMSwap: the caller applies its own window to Swap.
	// A NoData result has a Swap when its "no swap" covers too short a period.
	Facts    fusion.Answer
	Swap     fusion.Swap
	Carrier  string // MCC and MNC
	LineType string // mobile, landline, voip, toll_free, premium, pager, other or ""

	// An answer can come in parts. These are the facts left unknown because
	// their part was unavailable, throttled, refused to this account, or
	// rejected as a bad request.
	PartFailed, PartThrottled, PartRefused, PartRejected fusion.Facts
	// WindowTooLong is set when the vendor rejected the question about a swap,
	// alone or as one part of an answer, because it does not look so far back.
	WindowTooLong bool

	// Narrow marks a Throttled or Account result that concerns one number or
	// one package, so the provider as a whole is neither paused nor opened.
	Narrow bool
	// Declined marks a narrow Account result in which the subscriber, or the
	// operator for them, said no. The question must not be put again.
	Declined bool
	// RetryAfter is the pause that a Throttled result asked for, if any.
	RetryAfter time.Duration
	// Unreached is set when no connection to the vendor could be made.
	Unreached bool
	// Broken is set when a connection ended before the answer did. A proxy or
	// firewall on our side does that too.
	Broken bool
	// Billable is set when the vendor did the work, as far as we can tell.
	Billable bool
	// Detail explains a failure in our own words and the vendor's codes. It
	// holds no text from the response, so it is safe to log and store.
	Detail string
}

// Failure is the result of a lookup, or of one part of it, that gave no answer.
func Failure(class Class, detail string) Result {
	return Result{Class: class, Detail: detail}
}

// NarrowFailure is a Failure that concerns one number or one package.
func NarrowFailure(class Class, detail string) Result {
	return Result{Class: class, Detail: detail, Narrow: true}
}

// BadNumberOrOutage classifies a code that a vendor gives both to a malformed
// number and to a fault that every call meets. The numbering plan decides.
func BadNumberOrOutage(phone, detail string) Result {
	if number, err := phonenumbers.Parse(phone, ""); err != nil || !phonenumbers.IsValidNumber(number) {
		return Failure(BadRequest, detail+": number not recognised")
	}
	return Failure(Unavailable, detail)
}

// Refusing records the facts that a narrow Account result withheld. Such a
// result opens no breaker, so the alert about those facts is all that tells an operator.
func (r Result) Refusing(asked fusion.Facts) Result {
	if r.Class == Account && r.Narrow {
		r.PartRefused = asked
	}
	return r
}

// The values of Result.LineType.
const (
	LineMobile   = "mobile"
	LineLandline = "landline"
	LineVoIP     = "voip"
	LineTollFree = "toll_free"
	LinePremium  = "premium"
	LinePager    = "pager"
	LineOther    = "other"
)

// SetLineType records a line type, which settles the fact VoIP. An empty one
// settles nothing.
func (r *Result) SetLineType(lineType string) {
	if lineType != "" {
		r.LineType = lineType
		r.Facts.Set(fusion.VoIP, lineType == LineVoIP)
	}
}

// SetFlag records that the fact is bad when the flag is true and clean when it
// is false.
func (r *Result) SetFlag(fact fusion.Facts, bad Flag) {
	if bad != Unstated {
		r.Facts.Set(fact, bad == True)
	}
}
