package phonelist

import (
	"slices"
	"strings"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/streams"
)

// The sample cannot speak for a longer file: a column may be empty at first, or
// hold placeholders, or stand beside numbers that need no country. So in such a
// file, any cell that names a place is checked against its row's number. It
// never gives the country, since the user has been told which columns do.

// enoughCells is how many cells of a kind show what such cells mean in a column.
const enoughCells = 20

// harmless says which of a column's cells are known not to give a number's origin.
type harmless struct {
	countries, plusCodes, bareCodes bool
	// ones are a flag, and states are short forms such as IN for Indiana.
	ones, states bool
}

func (h harmless) covers(cell string, p place) bool {
	switch p.kind {
	case byISOCode, byName:
		return h.countries || h.states && isSubdivision(cell)
	case byPlusCode:
		return h.plusCodes
	case byBareCode:
		return h.bareCodes || h.ones && cell == "1"
	default:
		return true
	}
}

// findHarmless gives what the header and the sample settle about each column.
func (l *List) findHarmless() []harmless {
	all := make([]harmless, len(l.names))
	for column, name := range l.names {
		name = words(name)
		namesOrigin := countryName.MatchString(name) || callingCodeName.MatchString(name) || prefixName.MatchString(name)
		if column == l.column || notOriginName.MatchString(name) || areaCodeName.MatchString(name) ||
			notCountryName.MatchString(name) && (!namesOrigin || strings.HasSuffix(name, " id")) {
			all[column] = harmless{countries: true, plusCodes: true, bareCodes: true}
			continue
		}
		c := l.ahead.survey(column)
		if i := slices.IndexFunc(l.origins, func(o originColumn) bool { return o.index == column && !o.doubtful }); i >= 0 {
			// The column is in use, but its rank is too low for calling codes unless the sample had them.
			ranked := l.origins[i].rank >= rankCodes
			all[column] = harmless{countries: true, plusCodes: ranked, bareCodes: ranked}
			continue
		}
		f := l.ahead.fit(c, l.column, l.country)
		misfit := func(cells int) bool { return cells >= enoughCells && f.rows >= enoughCells && !f.good() }
		countries := c.kinds[byISOCode] + c.kinds[byName]
		all[column] = harmless{
			countries: misfit(countries), plusCodes: misfit(c.kinds[byPlusCode]),
			bareCodes: misfit(c.kinds[byBareCode]) || column == l.areaColumn && c.digits >= enoughCells,
			ones:      c.ones >= enoughCells,
			// TX and NY name no country, so a column that has such cells is one of states.
			states: c.states >= enoughCells && c.states == countries && c.kinds[unreadable] >= enoughCells,
		}
	}
	return all
}

// strayOrigin refuses a national number that some cell of its row would make another.
func (l *List) strayOrigin(row sheet.Row, number phone.Number) *streams.Problem {
	text := cellAt(row.Cells, l.column)
	if l.harmless == nil || phone.International(text) {
		return nil
	}
	for column := range row.Cells {
		var known harmless
		if column < len(l.harmless) {
			known = l.harmless[column]
		}
		if known.countries && known.plusCodes && known.bareCodes {
			continue
		}
		cell := cellAt(row.Cells, column)
		p := readPlace(cell)
		if known.covers(cell, p) {
			continue
		}
		code := p.kind == byPlusCode || p.kind == byBareCode
		other, problem := l.evidence.Parse(withAreaCode(withAreaCode(text, p.areaCode, p.country), cellAt(row.Cells, l.areaColumn), p.country),
			phone.Origin{Country: p.country, Split: code})
		advice := "; if " + l.label(column) + ` holds countries, name it "country"`
		if code {
			advice = "; if " + l.label(column) + ` holds calling codes, name it "calling code"`
		}
		switch {
		case other == number:
		case other.Valid():
			problem = phone.Ambiguous(number, other)
			problem.Detail += advice
			return problem
		case p.kind == byPlusCode, phone.IsAmbiguous(problem):
			return refusal("may not be " + number.E164 + ", since its row names " + p.country + ": write it with its +" + advice)
		}
	}
	return nil
}
