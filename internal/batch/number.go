package batch

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/nyaruka/phonenumbers"
	"golang.org/x/text/language"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/streams"
)

const (
	// Up to this many bare digits are a whole national number in many
	// countries, and often also some other country's international one.
	longestNational = 10
	// Scientific notation keeps this many digits in a spreadsheet's default format.
	roundedTo = 6
)

var (
	scientific    = regexp.MustCompile(`^[+-]?\d+([.,]\d+)?\s*[eE]\s*[+-]?\d{1,2}$`)
	zeroDecimals  = regexp.MustCompile(`^(\+?\d{7,}|\d{1,3}(?:,\d{3}){2,})[.,]0{1,2}$`)
	thousands     = regexp.MustCompile(`^\d{1,3}([,'’]\d{3}){2,}$`)
	fraction      = regexp.MustCompile(`^\d{7,}[.,]\d{1,2}$`)
	date          = regexp.MustCompile(`^((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d)$`)
	onlyDialMarks = regexp.MustCompile(`^(?i:tel:)?[\p{Nd}\p{Z}\p{Cf}\p{Pd}+＋−()（）\[\]./,]+$`)
)

// cell is the text of a cell, without what a spreadsheet adds to a number
// while leaving its digits whole.
type cell string

func readCell(raw string) cell {
	text := strings.TrimPrefix(sheet.Text(raw), "=")
	if match := zeroDecimals.FindStringSubmatch(text); match != nil {
		text = match[1]
	}
	if thousands.MatchString(text) {
		text = cell(text).digits()
	}
	return cell(text)
}

func (c cell) digits() string { return phonenumbers.NormalizeDigitsOnly(string(c)) }

// international reports whether the number says that it has a country code.
func (c cell) international() bool {
	start := strings.IndexFunc(string(c), unicode.IsDigit)
	return start >= 0 && strings.ContainsAny(string(c[:start]), "+＋") || strings.HasPrefix(c.digits(), "00")
}

// numberLike reports whether the cell may be, or may once have been, a phone number.
func (c cell) numberLike() bool {
	digits := len(c.digits())
	return scientific.MatchString(string(c)) ||
		digits >= 7 && digits <= 17 && onlyDialMarks.MatchString(string(c)) && !date.MatchString(string(c))
}

// damage says how a spreadsheet spoiled the number, if one did.
func (c cell) damage() string {
	const fix = ": export it again with the column formatted as text"
	text, digits := string(c), c.digits()
	switch {
	case scientific.MatchString(text):
		return "a spreadsheet turned this number into scientific notation, which loses digits" + fix
	case text == digits && digits != "" && digits[0] != '0' && len(digits) > longestNational+1 && len(strings.TrimRight(digits, "0")) <= roundedTo:
		return "this number ends in so many zeros that a spreadsheet has probably rounded it; if it is right, write it with a +"
	case strings.HasPrefix(text, "-") && digits != "", fraction.MatchString(text):
		return "a spreadsheet took this number for a sum" + fix
	case date.MatchString(text):
		return "this is a date, not a phone number"
	default:
		return ""
	}
}

// valid returns the number in E.164 form if it lies in a range known to be in use.
func valid(text, country string) (e164 string, ok bool) {
	number, problem := phone.Parse(text, country)
	if problem != nil {
		return "", false
	}
	parsed, err := phonenumbers.Parse(number.E164, "")
	return number.E164, err == nil && phonenumbers.IsValidNumber(parsed)
}

// withPlus reads the cell as an international number that lost its plus.
func (c cell) withPlus() (e164 string, ok bool) { return valid("+"+string(c), "") }

// plusEvidence is what a column as a whole says about its numbers with no plus.
type plusEvidence int

const (
	noEvidence plusEvidence = iota
	plusLost                // most are valid international numbers
	notPlus                 // too many are not, so those that are may be chance
)

func weighPlus(column []cell, country string) plusEvidence {
	fit, misfit := 0, 0
	for _, c := range column {
		digits := c.digits()
		if !c.numberLike() || c.international() || c.damage() != "" || digits[0] == '0' || len(digits) < longestNational {
			continue
		}
		_, abroad := c.withPlus()
		_, national := valid(string(c), country)
		if abroad && len(digits) > longestNational {
			fit++
		} else if !abroad && !national {
			misfit++
		}
	}
	switch {
	case misfit > 2 && 4*misfit > fit: // fewer are typos
		return notPlus
	case fit > misfit:
		return plusLost
	default:
		return noEvidence
	}
}

// ReadNumber reads one number by the rules for a list's numbers, and returns
// it in E.164 form. The country, which may be empty, is for national form.
func ReadNumber(text, country string) (string, *streams.Problem) {
	return readCell(text).number(noEvidence, country)
}

// number settles which number a cell means. It refuses one that could be two
// different numbers: a verdict on a stranger's number is worse than none.
func (c cell) number(evidence plusEvidence, countries ...string) (string, *streams.Problem) {
	if c == "" {
		return "", unreadable("there is no phone number")
	}
	if e164, ok := phone.Sandbox(string(c)); ok { // the service knows whether it takes them
		return e164, nil
	}
	if damage := c.damage(); damage != "" {
		return "", unreadable(damage)
	}
	countries = slices.DeleteFunc(countries, func(country string) bool { return country == "" })
	if !c.international() {
		_, abroad := c.withPlus()
		switch readings := c.readings(evidence, countries); {
		case len(readings) == 1:
			return readings[0], nil
		case len(readings) > 1:
			return "", unreadable("this is a valid number in more than one country: write it with + and its country code")
		case len(countries) > 0 && abroad:
			return "", unreadable("this is not a valid number in the country given: write it with + and its country code")
		case len(countries) == 0 && c.numberLike():
			return "", unreadable("the country of this number is unclear: pass --country, or write it with + and its country code")
		}
	}
	number, problem := phone.Parse(string(c), cmp.Or(countries...))
	return number.E164, problem
}

// readings lists the valid numbers that a cell with no plus may mean.
func (c cell) readings(evidence plusEvidence, countries []string) []string {
	digits := c.digits()
	long := len(digits) > longestNational
	abroad, plausible := c.withPlus()
	if len(countries) == 0 && !long {
		_, american := valid(string(c), "US")
		plausible = plausible && evidence == plusLost && !american
	}

	var readings []string
	for _, country := range countries {
		if plausible && long && callingCode(abroad) == phonenumbers.GetCountryCodeForRegion(country) {
			return []string{abroad}
		}
		national, ok := valid(string(c), country)
		if !ok {
			continue
		}
		readings = append(readings, national)
		if evidence != plusLost && nationalDigits(national) == digits {
			plausible = false // written just as that country writes it
		}
	}
	if plausible && (len(readings) > 0 || evidence != notPlus && (long || evidence == plusLost)) {
		readings = append(readings, abroad)
	}
	slices.Sort(readings)
	return slices.Compact(readings)
}

func callingCode(e164 string) int {
	parsed, _ := phonenumbers.Parse(e164, "")
	return int(parsed.GetCountryCode())
}

func nationalDigits(e164 string) string {
	parsed, _ := phonenumbers.Parse(e164, "")
	return phonenumbers.NormalizeDigitsOnly(phonenumbers.Format(parsed, phonenumbers.NATIONAL))
}

// Country returns the ISO 3166 alpha-2 code for a two- or three-letter code,
// or "" if it names no country with phone numbers.
func Country(text string) string {
	if strings.ContainsFunc(text, unicode.IsDigit) { // a calling code would pass for a UN area code
		return ""
	}
	region, err := language.ParseRegion(strings.TrimSpace(text))
	code := region.Canonicalize().String() // turns UK into GB
	if err != nil || phonenumbers.GetCountryCodeForRegion(code) == 0 {
		return ""
	}
	return code
}

func unreadable(detail string) *streams.Problem {
	problem := streams.NewProblem(streams.CodeInvalidPhone, detail)
	problem.Field = "phone"
	return problem
}
