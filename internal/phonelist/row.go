package phonelist

import (
	"strings"
	"unicode"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// ReadNumber reads one number as a list's cell is read. The country, which may
// be empty, is an ISO 3166 alpha-2 code.
func ReadNumber(text, country string) (phone.Number, *streams.Problem) {
	return phone.Column{}.Parse(sheet.Text(text), phone.Origin{Country: country})
}

// claim is one account of where a row's number is from.
type claim struct {
	text   string // the number, with its area code if that was kept apart
	origin phone.Origin
	column *originColumn // nil for the country assumed for the list
}

// claims returns what the row's best origin columns say, or else what is
// assumed. A cell that cannot be read makes a claim with no country.
func (l *List) claims(row sheet.Row, text string) (claims []claim) {
	for i := range l.origins {
		column := &l.origins[i]
		if len(claims) > 0 && column.rank < claims[0].column.rank {
			break
		}
		if c, doubtful, ok := column.claim(row, text); ok && !doubtful {
			claims = append(claims, c)
		}
	}
	if len(claims) == 0 {
		claims = []claim{{text: text, origin: phone.Origin{Country: l.country}}}
	}
	for i, c := range claims {
		if joined := withAreaCode(c.text, cellAt(row.Cells, l.areaColumn), c.origin.Country); joined != c.text {
			claims[i].text, claims[i].origin.Split = joined, true
		}
	}
	return claims
}

func (o *originColumn) claim(row sheet.Row, text string) (c claim, doubtful, ok bool) {
	cell := cellAt(row.Cells, o.index)
	p := readPlace(cell)
	c = claim{text: withAreaCode(text, p.areaCode, p.country), origin: phone.Origin{Country: p.country}, column: o}
	switch {
	case p.kind == byBareCode && !o.bareCodes:
		c.origin = phone.Origin{}
	case p.kind == byBareCode, p.kind == byPlusCode:
		c.origin.Split = true
	}
	// NA is how R writes a missing value, far more often than it is Namibia.
	return c, o.doubtful || cell == "NA", p.kind != noPlace
}

// number returns a row's phone number.
func (l *List) number(row sheet.Row) (phone.Number, *streams.Problem) {
	text, problem := l.text(row)
	if problem != nil {
		return phone.Number{}, problem
	}
	claims := l.claims(row, text)
	if !phone.Resembles(claims[0].text) || phone.International(text) || phone.LostDigits(text) {
		return l.evidence.Parse(claims[0].text, claims[0].origin)
	}
	number, problem := l.read(claims[0])
	for _, c := range claims[1:] {
		switch other, _ := l.read(c); {
		case !other.Valid() || other == number:
		case number.Valid():
			return phone.Number{}, phone.Ambiguous(number, other)
		case !phone.IsAmbiguous(problem):
			number, problem = other, nil
		}
	}
	if problem != nil || claims[0].column != nil {
		return number, problem
	}
	for i := range l.origins {
		if c, _, ok := l.origins[i].claim(row, claims[0].text); ok && c.origin.Country != "" {
			if other, _ := phone.Parse(c.text, c.origin.Country); other != number && other.Valid() && (other.Mobile() || !number.Mobile()) {
				return phone.Number{}, phone.Ambiguous(number, other)
			}
		}
	}
	return number, nil
}

// read reads a number with no plus by one claim.
func (l *List) read(c claim) (phone.Number, *streams.Problem) {
	if c.column == nil {
		return l.evidence.Parse(c.text, c.origin)
	}
	if c.origin.Country == "" {
		// A number that only lost its plus needs no country.
		if number, problem := l.evidence.Parse(c.text, phone.Origin{}); problem == nil && !c.column.plain {
			if assumed, _ := l.evidence.Parse(c.text, phone.Origin{Country: l.country}); assumed == number {
				return number, nil
			}
		}
		return phone.Number{}, refusal("has no + and its row's country, in " + l.label(c.column.index) +
			", is not a country's name, ISO code or calling code: correct one of them")
	}
	number, problem := l.evidence.Parse(c.text, c.origin)
	if l.country == "" || l.country == c.origin.Country || phone.IsAmbiguous(problem) || number.Mobile() || c.origin.Split && number.Valid() {
		return number, problem
	}
	assumed, _ := l.evidence.Parse(c.text, phone.Origin{Country: l.country})
	switch {
	case !assumed.Valid(), assumed == number, number.Valid() && !assumed.Mobile():
		return number, problem
	case number.Valid(): // a landline where the customer lives, or a mobile where the list is from
		return phone.Number{}, phone.Ambiguous(number, assumed)
	case problem != nil && !c.column.plain && !c.origin.Split:
		// An address may be abroad while the phone is not, and this is no number there.
		return assumed, nil
	default:
		return phone.Number{}, refusal("is not a valid number in its row's country, " + c.origin.Country + "; if it is " + assumed.E164 + ", write it with its +")
	}
}

// text returns the cell that holds a row's number.
func (l *List) text(row sheet.Row) (string, *streams.Problem) {
	text := cellAt(row.Cells, l.column)
	width := sheet.Extent(row.Cells)
	if width <= l.usualWidth || l.workbook != nil || l.table == nil {
		return text, nil
	}
	switch whole := strings.Join(row.Cells[:width], string(l.table.Dialect().Separator)); {
	case l.usualWidth == 1 && strings.ContainsFunc(whole[len(row.Cells[0]):], unicode.IsDigit):
		return sheet.Text(whole), nil // in a plain list, the separator is part of the value
	case l.header != none && (l.column > 0 || len(l.origins) > 0) && phone.Resembles(text) && !phone.International(text) && l.shifts(row):
		return "", refusal("is unclear, since this row has more cells than the header")
	}
	return text, nil
}

// shifts reports whether an unquoted separator may have pushed another column's
// digits into the phone column, or the country out of its own.
func (l *List) shifts(row sheet.Row) bool {
	return l.column > 0 || l.claims(row, "")[0].column == nil
}

func refusal(cause string) *streams.Problem {
	return wire.Fault(streams.CodeInvalidPhone, "phone", cause)
}
