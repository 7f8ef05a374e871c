// Package phone reads numbers as people type and paste them, and as
// spreadsheets save them. It refuses text that could be two different numbers:
// a verdict on a stranger's number is worse than none.
package phone

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Number is a number that could exist.
type Number struct {
	E164 string
	// Country is an ISO 3166 alpha-2 code, or "001" for a number of no country.
	Country string
}

// Parse reads the number in a request; country is for one that has no plus. The
// Problem names the cause. It repeats the number only to give its readings.
func Parse(text, country string) (Number, *streams.Problem) {
	country = strings.ToUpper(strings.TrimSpace(country))
	if country != "" && phonenumbers.GetCountryCodeForRegion(country) == 0 {
		return Number{}, wire.Invalid("country", "must be an ISO 3166 alpha-2 code, such as GB")
	}
	if strings.TrimSpace(text) == "" {
		return Number{}, wire.Invalid("phone", "is required")
	}
	return reader{Origin: Origin{Country: country}}.read(text)
}

// reading is one number that some digits may mean, or else why they mean none.
type reading struct {
	Number
	parsed  *phonenumbers.PhoneNumber
	problem *streams.Problem
}

// Mexico dropped these prefixes in 2019, and so did the library. Address books
// and WhatsApp still have them.
var (
	oldMexicanMobile   = regexp.MustCompile(`^\+521(\d{10})$`)
	oldMexicanNational = regexp.MustCompile(`^(?:01|04[45])(\d{10})$`)
)

// parse reads digits, which may follow a plus, as they are dialled in country.
func parse(digits, country string) reading {
	if strings.HasPrefix(digits, "+521") {
		digits = oldMexicanMobile.ReplaceAllString(digits, "+52$1")
	} else if country == "MX" {
		digits = oldMexicanNational.ReplaceAllString(digits, "$1")
	}
	parsed, err := phonenumbers.Parse(digits, country)
	switch {
	case errors.Is(err, phonenumbers.ErrInvalidCountryCode):
		return refused("has a country code that does not exist")
	case errors.Is(err, phonenumbers.ErrNumTooLong):
		return refused("is too long")
	case err != nil:
		return refused("is too short")
	}
	switch phonenumbers.IsPossibleNumberWithReason(parsed) {
	case phonenumbers.IS_POSSIBLE:
	case phonenumbers.TOO_LONG:
		return refused("is too long for its country")
	case phonenumbers.TOO_SHORT, phonenumbers.IS_POSSIBLE_LOCAL_ONLY:
		return refused("is too short for its country")
	default:
		return refused("has a length that its country does not use")
	}
	number := Number{E164: phonenumbers.Format(parsed, phonenumbers.E164), Country: phonenumbers.GetRegionCodeForNumber(parsed)}
	if strings.HasPrefix(number.E164, "+5415") || strings.HasPrefix(number.E164, "+54915") {
		// In Argentina, 15 marks a mobile number and follows the area code.
		return refused("has no area code before its 15: write it as in 011 15-2345-6789, or +54 9 11 2345-6789")
	}
	if number.Country == "" || number.Country == phonenumbers.UNKNOWN_REGION {
		// A range newer than the library is still worth asking about.
		number.Country = phonenumbers.GetRegionCodeForCountryCode(int(parsed.GetCountryCode()))
	}
	return reading{Number: number, parsed: parsed}
}

// Valid reports whether the number lies in a range known to be in use.
func (n Number) Valid() bool { return n.E164 != "" && parse(n.E164, "").valid() }

// Mobile reports whether the number lies in a range that mobile phones use.
func (n Number) Mobile() bool { return n.E164 != "" && parse(n.E164, "").mobile() }

func (r reading) possible() bool { return r.parsed != nil }

// valid costs as much as parsing, so an ordinary number with a plus is spared it.
func (r reading) valid() bool { return r.possible() && phonenumbers.IsValidNumber(r.parsed) }

func (r reading) mobile() bool {
	if !r.possible() {
		return false
	}
	kind := phonenumbers.GetNumberType(r.parsed)
	return kind == phonenumbers.MOBILE || kind == phonenumbers.FIXED_LINE_OR_MOBILE
}

// code is the country calling code.
func (r reading) code() string { return strconv.Itoa(int(r.parsed.GetCountryCode())) }

// significant is the digits after the calling code.
func (r reading) significant() string { return strings.TrimPrefix(r.E164, "+"+r.code()) }

// groups is the number as its own country writes it, in runs of digits.
func (r reading) groups() []string {
	return digitGroups(phonenumbers.Format(r.parsed, phonenumbers.NATIONAL))
}

func callingCode(country string) string {
	return strconv.Itoa(phonenumbers.GetCountryCodeForRegion(country))
}

func refused(cause string) reading { return reading{problem: invalid(cause)} }

func either(a, b reading) reading { return reading{problem: Ambiguous(a.Number, b.Number)} }

// Ambiguous refuses text that may mean either number, and gives both.
func Ambiguous(a, b Number) *streams.Problem {
	return invalid(couldBe + a.describe() + " or " + b.describe() + ": write the right one, with its +")
}

const couldBe = "could be "

// IsAmbiguous reports whether the problem is one that Ambiguous made.
func IsAmbiguous(problem *streams.Problem) bool {
	return problem != nil && strings.HasPrefix(problem.Detail, "phone "+couldBe)
}

func (n Number) describe() string { return n.E164 + " (" + n.Country + ")" }

func invalid(cause string) *streams.Problem {
	return wire.Fault(streams.CodeInvalidPhone, "phone", cause)
}
