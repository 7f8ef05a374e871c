package phone

import (
	"strings"

	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/streams"
)

// Column is what the cells of a list say about how its numbers with no plus
// were written. Those with one valid reading help to settle those with two.
// The zero value has seen nothing, and suits a number on its own.
type Column struct {
	// Cells with one valid reading, by what it is.
	national    int
	noZero      int // national, and starting with no 0
	ownCode     int // lost a plus, and is of the country given
	otherCode   int // lost a plus, and is of another
	longForeign int // of those, too long to be so by chance

	// Cells that lost a 0 which is part of the number, as in Italy.
	lostOwnZero int
	// fit counts the long cells that are valid with a plus, and misfit those that are valid in no way.
	fit, misfit int
	// Cells of no given country, and how many are mobile in each of longNational.
	noCountry int
	mobileIn  [len(longNational)]int
}

// Add counts one cell.
func (c *Column) Add(text string, origin Origin) {
	if !Resembles(text) || International(text) {
		return
	}
	text = Tidy(text)
	digits, problem := dial(text)
	if problem != nil || damage(text) != nil {
		return
	}
	var national reading
	if origin.Country != "" {
		national = inNationalForm(digits, origin.Country)
	} else if digits[0] != '0' {
		c.addNoCountry(digits)
	}
	abroad := withPlus(digits)
	atHome, elsewhere := national.valid(), abroad.valid()
	if atHome && national.significant() == "0"+digits {
		c.lostOwnZero++
	}
	usual := atHome && writtenAs(national, digits)
	if elsewhere && !usual && len(digits) > longestNational {
		c.fit++
	}
	switch {
	case elsewhere && !usual && abroad.code() == callingCode(origin.Country):
		c.ownCode++
	case elsewhere && !atHome:
		c.otherCode++
		if len(digits) > longestNational {
			c.longForeign++
		}
	case atHome && !elsewhere:
		c.national++
		if !strings.HasPrefix(digits, "0") {
			c.noZero++
		}
	case !atHome && digits[0] != '0' && len(digits) >= longestNational:
		c.misfit++
	}
}

func (c *Column) addNoCountry(digits string) {
	for i, country := range longNational {
		if c.mobileIn[i] < c.noCountry {
			continue
		}
		if national := parse(digits, country); national.mobile() && national.significant() == digits {
			c.mobileIn[i]++
		}
	}
	c.noCountry++
}

// Parse reads one of the column's cells, as the function Parse reads a request.
// It passes a test number, since only the service knows whether it has a sandbox.
func (c Column) Parse(text string, origin Origin) (Number, *streams.Problem) {
	if strings.TrimSpace(text) == "" {
		return Number{}, invalid("is missing: there is no phone number")
	}
	number, problem := reader{Origin: origin, inList: true, column: c}.read(text)
	if problem != nil {
		if e164, ok := Sandbox(text); ok {
			return Number{E164: e164, Country: phonenumbers.UNKNOWN_REGION}, nil
		}
	}
	return number, problem
}

func (c Column) lostPlus() int { return c.ownCode + c.otherCode }

// mayRestore reports whether digits that are valid only with a plus get one.
func (c Column) mayRestore(digits string) bool {
	if c.misfit > 2 && 4*c.misfit > c.fit { // too many for typos, so those that fit may do so by chance
		return false
	}
	return len(digits) > longestNational || c.fit > c.misfit
}

// mostlyNational reports whether a cell with two readings can be taken as national.
// Foreign numbers that lost a plus count four times against that, since the cell
// could be one of them. A single long one rules it out, unless the column has as many typos.
func (c Column) mostlyNational() bool {
	return c.longForeign <= c.misfit && c.national >= c.ownCode+4*c.otherCode
}

func (c Column) mostlyLostPlus() bool { return c.lostPlus() > c.national }

func (c Column) lostOnlyZeros() bool { return c.noZero >= 2 && c.lostPlus() == 0 }

// lostEveryPlus asks for more cells before it overrules a mobile number of the country given.
func (c Column) lostEveryPlus(againstMobile bool) bool {
	return c.national == 0 && (c.lostPlus() >= 10 || c.lostPlus() >= 2 && !againstMobile)
}

// allMobileIn reports whether one of longNational explains every cell, while a lost plus does not.
func (c Column) allMobileIn(country int) bool {
	return c.misfit > 0 && c.mobileIn[country] == c.noCountry
}
