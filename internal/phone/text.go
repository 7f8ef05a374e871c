package phone

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/fuseline/fuseline/streams"
)

const maxLength = 250

var (
	// What stands around a number in links, exports and signatures.
	label = regexp.MustCompile(`^(?i:(?:tel|telephone|phone|ph|mobile|mob|cell|whatsapp|sms|callto)(?:\.? ?:(?://)?|[. ])|[pmt]:)|` +
		`(?i: ?\((?:mobile|cell|home|work|whatsapp)\))$`)
	// WhatsApp's links and ids always have the country code, and no plus.
	whatsApp = regexp.MustCompile(`^(?:(?:https?://)?wa\.me/\+?(\d+)/?|\+?(\d+)@(?:s\.whatsapp\.net|c\.us))$`)

	scientific   = regexp.MustCompile(`^([+-]?)(\d+)(?:[.,](\d+))?\s*[eE]\s*([+-]?\d{1,3})$`)
	zeroDecimals = regexp.MustCompile(`^(\+?(?:[1-9]\d{0,2}[ -])?\d{7,})[.,](?:00?|0{4,})$|^(\d{1,3}(?:,\d{3}){2,})[.,]00?$|` +
		`^(\d{1,3}(?:[ '’]\d{3}){2,})[.,]00?$|^(\d{1,3}(?:\.\d{3}){2,}),00?$`)
	thousands = regexp.MustCompile(`^\d{1,3}(?:[,'’]\d{3}){2,}$|^\d{1,2}(?:,\d\d){2,},\d{3}$`) // the second is India's
	fraction  = regexp.MustCompile(`^[1-9]\d{6,}[.,]\d{1,2}$`)
	date      = regexp.MustCompile(`^((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d)$`)

	dialled   = regexp.MustCompile(`^[\d\s+()\[\]./,-]+$`)
	extension = regexp.MustCompile(`(?i)\d[\s,;(]*(?:x|ext|extn|extension|#|dw|poste|ramal)[\s.:=]*\d{1,6}\)?$`)
	longRun   = regexp.MustCompile(`\d(?:[ ().-]{0,2}\d){6,}`)
)

const (
	twoNumbers  = "holds two numbers: give one"
	exportAgain = ": export it again with the column formatted as text"
)

// Tidy returns the text in ASCII, without what was added to the number while
// leaving its digits whole.
func Tidy(text string) string {
	if onlyDigits(strings.TrimPrefix(text, "+")) {
		return text
	}
	text = strings.Trim(strings.Map(toASCII, width.Fold.String(text)), " \n'\"`‘’“”")
	if strings.ContainsFunc(text, unicode.IsLetter) {
		text = strings.TrimSpace(label.ReplaceAllString(text, ""))
		text = whatsApp.ReplaceAllString(text, "+$1$2")
		if rest, ok := strings.CutPrefix(text, "%2B"); ok {
			text = "+" + rest
		}
		text = expand(text)
	}
	text = strings.TrimPrefix(text, "=")
	if strings.ContainsAny(text, ".,'’") {
		text = zeroDecimals.ReplaceAllString(text, "$1$2$3$4")
		if thousands.MatchString(text) {
			text = digitsOf(text)
		}
	}
	return text
}

// toASCII maps digits of any script, dashes and spaces, and drops what shows nothing.
func toASCII(r rune) rune {
	switch {
	case r == '\r', r == '\n', r == '\t', r == '\v', r == '\u2028':
		return '\n' // kept apart from a space, since it may start a second number
	case r <= unicode.MaxASCII && r != '\f':
		return r
	case unicode.IsSpace(r):
		return ' '
	case unicode.IsDigit(r):
		// Unicode keeps each script's digits in a run of ten that starts at zero.
		first := r
		for unicode.IsDigit(first - 1) {
			first--
		}
		return '0' + (r-first)%10
	case unicode.In(r, unicode.Cf, unicode.Variation_Selector), r == '\u20e3': // direction marks, emoji styles and keycaps
		return -1
	case unicode.Is(unicode.Pd, r), strings.ContainsRune("−ー·・", r):
		return '-'
	case r == '➕':
		return '+'
	default:
		return r
	}
}

// expand writes out scientific notation, but only if it shows every digit.
func expand(text string) string {
	m := scientific.FindStringSubmatch(text)
	if m == nil {
		return text
	}
	sign, whole, decimals := m[1], m[2], m[3]
	exponent, _ := strconv.Atoi(m[4]) // the pattern admits only numbers
	if exponent < 1 || exponent > len(decimals) || whole[0] == '0' || strings.Trim(decimals[exponent:], "0") != "" {
		return text
	}
	if sign == "+" { // the sign of a quantity, which says nothing of a country code
		sign = ""
	}
	return sign + whole + decimals[:exponent]
}

// dial leaves digits and a leading plus. It refuses letters, which the library
// would dial on a keypad, making a stranger's number out of a typo.
func dial(text string) (string, *streams.Problem) {
	var digits strings.Builder
	for _, r := range text {
		switch {
		case r >= '0' && r <= '9', r == '+' && digits.Len() == 0:
			digits.WriteRune(r)
		case strings.ContainsRune(" \n().[]/-", r):
		case scientific.MatchString(text):
			return "", invalid("is in a spreadsheet's scientific notation, which loses digits" + exportAgain)
		case len(longRun.FindAllString(text, 2)) == 2:
			return "", invalid(twoNumbers)
		case extension.MatchString(text):
			return "", invalid("has an extension, which cannot be verified: leave it out")
		default:
			return "", invalid("may have only digits, a leading +, spaces, dots, dashes and brackets")
		}
	}
	switch {
	case strings.TrimPrefix(digits.String(), "+") == "":
		return "", invalid("has no digits")
	case strings.Contains(text, ".") && fraction.MatchString(text):
		return "", invalid("has decimals, so a spreadsheet has probably taken it for a sum" + exportAgain)
	}
	return digits.String(), nil
}

// roundedTo is how many digits scientific notation keeps in a spreadsheet's default format.
const roundedTo = 6

// damage says how a spreadsheet spoiled a cell that can still be dialled, if one did.
func damage(text string) *streams.Problem {
	switch {
	case onlyDigits(text) && len(text) > longestNational+1 && text[0] != '0' && len(strings.TrimRight(text, "0")) <= roundedTo:
		return invalid("ends in so many zeros that a spreadsheet has probably rounded it; if it is right, write it with a +")
	case strings.HasPrefix(text, "-") && digitsOf(text) != "":
		return invalid("is negative, so a spreadsheet has probably taken it for a sum" + exportAgain)
	case date.MatchString(text):
		return invalid("is a date, not a phone number")
	default:
		return nil
	}
}

// Resembles reports whether text may be, or may once have been, a phone number.
func Resembles(text string) bool {
	if len(text) > maxLength || !strings.ContainsFunc(text, unicode.IsDigit) {
		return false
	}
	text = Tidy(text)
	digits := len(digitsOf(text))
	return scientific.MatchString(text) || digits >= 7 && digits <= 17 && dialled.MatchString(text) && !date.MatchString(text)
}

// LostDigits reports whether text is in scientific notation that leaves digits out.
func LostDigits(text string) bool { return scientific.MatchString(Tidy(text)) }

// International reports whether text says that it has a country code.
func International(text string) bool {
	text = strings.TrimLeft(Tidy(text), " \n([.-/")
	return strings.HasPrefix(text, "+") || strings.HasPrefix(digitsOf(text), "00")
}

// Digits returns the digits of text, in ASCII.
func Digits(text string) string { return digitsOf(Tidy(text)) }

func notDigit(r rune) bool { return r < '0' || r > '9' }

func onlyDigits(text string) bool { return !strings.ContainsFunc(text, notDigit) }

func digitGroups(text string) []string { return strings.FieldsFunc(text, notDigit) }

func digitsOf(text string) string { return strings.Join(digitGroups(text), "") }

// inThousands reports whether the groups are those of a quantity, and so say
// nothing about the parts of a phone number.
func inThousands(groups []string) bool {
	return len(groups[0]) <= 3 && !slices.ContainsFunc(groups[1:], func(group string) bool { return len(group) != 3 })
}
