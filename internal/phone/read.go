package phone

import (
	"slices"
	"strings"

	"github.com/fuseline/fuseline/streams"
)

// Up to this many bare digits are a whole national number in many countries,
// and often also some other country's international one.
const longestNational = 10

// Origin is where a number with no plus is taken to be from.
type Origin struct {
	// Country is an ISO 3166 alpha-2 code in capitals, or empty.
	Country string
	// Split is set if the calling code or the area code was kept apart from the
	// rest, which shows that the number is in national form.
	Split bool
}

// reader settles which number a text means.
type reader struct {
	Origin
	// inList is set for a list's cell. Spreadsheets drop a plus, so a cell may
	// turn out to be of any country. In a request the same digits are more
	// likely a typo, and the caller is there to be asked.
	inList bool
	column Column
}

func (r reader) read(text string) (Number, *streams.Problem) {
	if len(text) > maxLength {
		return Number{}, invalid("is too long")
	}
	text = Tidy(text)
	if r.inList {
		if problem := damage(text); problem != nil {
			return Number{}, problem
		}
	}
	whole := r.resolve(text)
	if r.holdsTwo(text, whole) {
		return Number{}, invalid(twoNumbers)
	}
	return whole.Number, whole.problem
}

func (r reader) resolve(text string) reading {
	digits, problem := dial(text)
	switch {
	case problem != nil:
		return reading{problem: problem}
	case digits[0] == '+':
		return r.afterPlus(text, digits[1:])
	case strings.HasPrefix(digits, "00"):
		return r.afterZeros(text, digits)
	case r.Country != "":
		return r.inCountry(text, digits)
	case r.inList:
		return r.inNoCountry(text, digits)
	default:
		return refused("is ambiguous: start it with + and its country code, or send country")
	}
}

// afterPlus reads the digits that follow a plus.
func (r reader) afterPlus(text, digits string) reading {
	written := parse("+"+digits, r.Country)
	if !written.possible() && strings.HasPrefix(digits, "00") {
		written = parse("+"+digits[2:], "")
	}
	// The library drops a bracketed 0 only where 0 is a trunk prefix.
	if before, after, ok := strings.Cut(text, "(0)"); ok {
		without := parse("+"+strings.TrimLeft(digitsOf(before), "0")+digitsOf(after), "")
		if without.Number != written.Number && without.valid() {
			if written.valid() {
				return either(written, without)
			}
			return without
		}
	}
	if !written.possible() {
		return written
	}
	// A form may put a calling code before a number that has one already.
	code := written.code()
	if rest := strings.TrimLeft(written.significant(), "0"); len(rest) > longestNational && strings.HasPrefix(rest, code) {
		if once := parse("+"+rest, ""); once.mobile() && !written.mobile() {
			return either(written, once)
		}
	}
	// Or it may put a bare plus before a national number.
	if r.Country == "" || code == callingCode(r.Country) {
		return written
	}
	if groups := digitGroups(text); groups[0] != code {
		national := parse(digits, r.Country)
		if national.mobile() && (!written.valid() || len(groups) > 1 && slices.Equal(groups, national.groups())) {
			return either(written, national)
		}
	}
	return written
}

// afterZeros reads digits that start with 00. That stands for a plus, but some
// countries dial abroad with a longer prefix, such as Australia's 0011.
func (r reader) afterZeros(text, digits string) reading {
	plus := reader{}.afterPlus(text, digits[2:])
	if r.Country == "" {
		return plus
	}
	dialled := parse(digits, r.Country)
	groups := digitGroups(text)
	switch {
	case !dialled.valid(), strings.HasPrefix(digits[2:], dialled.code()): // both read the same code
		return plus
	case len(groups) > 2 && len(groups[0]) > 2 && groups[1] == dialled.code(): // the prefix and the code are set apart
		return dialled
	case plus.valid() && plus.Number != dialled.Number:
		return either(plus, dialled)
	default:
		return dialled
	}
}

// withPlus reads digits as an international number that lost its plus.
func withPlus(digits string) reading {
	if digits[0] == '0' {
		return reading{}
	}
	return parse("+"+digits, "")
}

// inNationalForm reads digits that may have lost a leading 0. The library does
// not need it as a trunk prefix, but in Italy it is part of the number.
func inNationalForm(digits, country string) reading {
	national := parse(digits, country)
	if digits[0] != '0' && !national.valid() {
		if zeroed := parse("0"+digits, country); zeroed.valid() && writtenAs(zeroed, "0"+digits) {
			return zeroed
		}
	}
	return national
}

// inCountry reads digits that may be in national form, or may have lost a plus.
func (r reader) inCountry(text, digits string) reading {
	national, abroad := inNationalForm(digits, r.Country), withPlus(digits)
	if r.column.lostOwnZero > 0 && len(digits) < longestNational && digits[0] != '0' {
		// A short Italian mobile number is also a landline that lost its 0.
		if zeroed := parse("0"+digits, r.Country); zeroed.valid() && zeroed.Number != national.Number {
			return either(national, zeroed)
		}
	}
	switch valid := abroad.valid(); {
	case !valid && abroad.possible() && national.valid() && abroad.Number != national.Number &&
		r.column.mostlyLostPlus() && !national.mobile() && !writtenAs(national, digits):
		return either(national, abroad) // more likely a typo among its like than the one national number
	case !valid, abroad.Number == national.Number:
		return national
	case national.valid():
		return r.choose(text, digits, national, abroad)
	case abroad.code() == callingCode(r.Country):
		return abroad
	case r.inList && r.column.mayRestore(digits) && !r.digitTooMany(text, digits, abroad):
		return abroad
	default:
		return refused("is not a valid number in " + r.Country + "; if it is " + abroad.describe() + ", write it with its +")
	}
}

// choose decides between two valid readings, or refuses to.
func (r reader) choose(text, digits string, national, abroad reading) reading {
	column, usual := r.column, writtenAs(national, digits)
	codeApart := digitGroups(text)[0] == abroad.code()
	switch {
	case abroad.code() == national.code() && !usual:
		// Few area codes start with their own country's code, and their numbers are not this long.
		if abroad.mobile() || codeApart || len(digits) > longestNational+1 || column.ownCode > 1 || column.mostlyLostPlus() {
			return abroad
		}
	case r.Split:
		return national
	case usual, national.mobile() && !abroad.mobile() && !codeApart && len(digits) <= longestNational:
		if column.mostlyNational() {
			return national
		}
	case column.lostOnlyZeros() && !codeApart && (national.mobile() || !abroad.mobile()):
		return national
	case column.lostEveryPlus(national.mobile()) && len(digits) > longestNational:
		return abroad
	}
	return either(national, abroad)
}

// writtenAs reports whether digits are just what the number's own country writes.
func writtenAs(r reading, digits string) bool { return strings.Join(r.groups(), "") == digits }

// digitTooMany reports whether a valid foreign number is more likely a national
// one with a typo: (312) 555-01888 is not +31 255 501 888.
func (r reader) digitTooMany(text, digits string, abroad reading) bool {
	groups := digitGroups(text)
	misgrouped := len(groups) > 1 && !inThousands(groups) && len(groups[0]) <= 3
	if groups[0] == abroad.code() || !misgrouped && (abroad.mobile() || r.column.national <= r.column.lostPlus()) {
		return false
	}
	shorter := digits[:len(digits)-1]
	national := parse(shorter, r.Country)
	return national.valid() && writtenAs(national, shorter)
}

// longNational are the countries whose mobile numbers, with no trunk prefix,
// are long enough to pass for international ones.
var longNational = [...]string{"BR", "CN", "DE", "ID"}

// inNoCountry reads a list's digits, which can be read only if they lost a plus.
func (r reader) inNoCountry(text, digits string) reading {
	abroad := withPlus(digits)
	if !abroad.valid() || !r.column.mayRestore(digits) || len(digits) <= longestNational && parse(digits, "US").valid() {
		return refused("is of no clear country: pass --country, or write it with + and its country code")
	}
	groups := digitGroups(text)
	for i, country := range longNational {
		if !r.column.allMobileIn(i) && len(groups) == 1 {
			continue
		}
		national := parse(digits, country)
		if national.mobile() && national.Number != abroad.Number && (r.column.allMobileIn(i) || slices.Equal(groups, national.groups())) {
			return either(national, abroad)
		}
	}
	return abroad
}

// holdsTwo reports whether the text goes on after a whole number. Where numbers
// vary in length, as in Germany, two that are joined can make a valid third.
func (r reader) holdsTwo(text string, whole reading) bool {
	const overlong = 13 // digits after the calling code
	long := !whole.possible() || len(whole.significant()) >= overlong
	piece, last := 0, 0 // where the last slash was, and the last gap of any kind
	for i := 1; i < len(text); i++ {
		if notDigit(rune(text[i-1])) || !notDigit(rune(text[i])) {
			continue
		}
		rest := strings.TrimLeftFunc(text[i:], notDigit)
		gap, after := text[i:len(text)-len(rest)], len(digitsOf(rest))
		if after == 0 || !dialled.MatchString(gap) {
			break
		}
		var breaks bool
		switch {
		case strings.ContainsAny(gap, "/\n"):
			breaks = len(digitsOf(text[piece:i])) >= 5 // not 06/12/34/56/78
			piece = i
		case strings.Contains(gap, "("):
			breaks = strings.HasSuffix(rest, ")") && len(digitsOf(text[:i])) >= 7
		case after <= 2:
			// On a landline this is an extension that can be dialled directly.
			setOff := gap == " - " && !strings.Contains(text[:i], "-") || len(digitsOf(text[last:i])) >= 7
			breaks = setOff && whole.mobile()
		}
		last = i
		breaks = breaks || long && whole.possible() && !whole.valid()
		if !breaks && (!long || after < 6) {
			continue
		}
		if first := r.resolve(text[:i]); first.possible() {
			if length := len(first.significant()); length >= 9 && breaks || length >= 6 && first.valid() {
				return true
			}
		}
	}
	return false
}
