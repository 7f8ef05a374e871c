// Package phone reads numbers as people type and paste them.
package phone

import (
	"errors"
	"strings"
	"unicode"

	"github.com/nyaruka/phonenumbers"
	"golang.org/x/text/width"

	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Number is a number that could exist.
type Number struct {
	E164 string
	// Country is an ISO 3166 alpha-2 code, or "001" for a number of no country.
	Country string
}

const maxLength = 250

// Parse reads a number; country is used only when it is in national form. The
// Problem names the cause, and never repeats the number.
func Parse(text, country string) (Number, *streams.Problem) {
	country = strings.ToUpper(strings.TrimSpace(country))
	if country != "" && phonenumbers.GetCountryCodeForRegion(country) == 0 {
		return Number{}, wire.Invalid("country", "must be an ISO 3166 alpha-2 code, such as GB")
	}
	if strings.TrimSpace(text) == "" {
		return Number{}, wire.Invalid("phone", "is required")
	}
	if len(text) > maxLength {
		return Number{}, invalid("is too long")
	}
	digits, problem := clean(text)
	if problem != nil {
		return Number{}, problem
	}
	if rest, ok := strings.CutPrefix(digits, "00"); ok {
		// Some countries dial abroad with a longer prefix, such as Australia's 0011.
		if country != "" {
			if number, valid, _ := parse(digits, country); valid {
				return number, nil
			}
		}
		digits = "+" + rest
	}
	if digits[0] != '+' && country == "" {
		return Number{}, invalid("is ambiguous: start it with + and its country code, or send country")
	}
	number, _, problem := parse(digits, country)
	return number, problem
}

// clean leaves digits and a leading plus. It refuses letters, which the
// library would dial on a keypad, making a stranger's number out of a typo.
func clean(text string) (string, *streams.Problem) {
	text = strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) { // direction marks and the like
			return -1
		}
		return r
	}, width.Fold.String(text))
	if len(text) >= 4 && strings.EqualFold(text[:4], "tel:") {
		text = text[4:]
	}
	var digits strings.Builder
	for _, r := range text {
		switch {
		case r >= '0' && r <= '9', r == '+' && digits.Len() == 0:
			digits.WriteRune(r)
		case unicode.IsDigit(r):
			ascii := phonenumbers.NormalizeDigitsOnly(string(r))
			if len(ascii) != 1 {
				return "", invalid("has digits of a script that cannot be read")
			}
			digits.WriteString(ascii)
		case strings.ContainsRune("().[]/−ー·", r), unicode.Is(unicode.Pd, r):
		default:
			return "", invalid("may have only digits, a leading +, spaces, dots, dashes and brackets")
		}
	}
	if strings.TrimPrefix(digits.String(), "+") == "" {
		return "", invalid("has no digits")
	}
	return digits.String(), nil
}

func parse(digits, country string) (number Number, valid bool, problem *streams.Problem) {
	parsed, err := phonenumbers.Parse(digits, country)
	switch {
	case errors.Is(err, phonenumbers.ErrInvalidCountryCode):
		return Number{}, false, invalid("has a country code that does not exist")
	case errors.Is(err, phonenumbers.ErrNumTooLong):
		return Number{}, false, invalid("is too long")
	case err != nil:
		return Number{}, false, invalid("is too short")
	}
	switch phonenumbers.IsPossibleNumberWithReason(parsed) {
	case phonenumbers.IS_POSSIBLE:
	case phonenumbers.TOO_LONG:
		return Number{}, false, invalid("is too long for its country")
	case phonenumbers.TOO_SHORT, phonenumbers.IS_POSSIBLE_LOCAL_ONLY:
		return Number{}, false, invalid("is too short for its country")
	default:
		return Number{}, false, invalid("has a length that its country does not use")
	}
	number = Number{E164: phonenumbers.Format(parsed, phonenumbers.E164), Country: phonenumbers.GetRegionCodeForNumber(parsed)}
	if number.Country == "" || number.Country == phonenumbers.UNKNOWN_REGION {
		// A range newer than the library is still worth asking about.
		number.Country = phonenumbers.GetRegionCodeForCountryCode(int(parsed.GetCountryCode()))
	}
	// Checking validity costs as much as parsing. It is needed only to tell what a
	// leading "00" meant, so a number that starts with + is spared it.
	return number, digits[0] != '+' && phonenumbers.IsValidNumber(parsed), nil
}

func invalid(cause string) *streams.Problem {
	return wire.Fault(streams.CodeInvalidPhone, "phone", cause)
}
