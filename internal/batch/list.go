// Package batch verifies a customer list: it finds the phone numbers in a
// file, asks the service about them, and writes the rows back in order.
//
// It streams, holding a bounded number of rows whatever the file's size, and
// it keeps no state: a run resumes because its ids are derived from its input.
package batch

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/streams"
)

// sampleRows is how many rows decide where the header and the numbers are.
const sampleRows = 500

// List is a file of phone numbers, open for one pass.
type List struct {
	reader *sheet.Reader
	ahead  sample // rows of data already read

	layout
	titles        int
	names         []string // of every column, made up where the file has none
	usualWidth    int
	country       string
	countryColumn int
	evidence      plusEvidence
}

// Open reads the start of a file and finds its phone numbers, or says why it
// cannot. The column, a name or a position, and the country may be empty.
func Open(r io.Reader, column, country string) (*List, error) {
	reader, err := sheet.NewReader(r)
	if err != nil {
		return nil, err
	}
	var s sample
	for len(s) < sampleRows {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		s = append(s, row)
	}
	at, err := s.findLayout(column, country)
	if err != nil {
		return nil, err
	}
	l := &List{
		reader: reader, ahead: s[at.first:], layout: at, titles: at.first,
		country: country, countryColumn: none,
	}
	l.evidence = weighPlus(l.ahead.column(at.column), country)
	l.usualWidth = l.ahead.usualWidth()
	if at.header != none {
		header := s[at.header].Cells
		l.titles--
		l.names = slices.Clone(header[:extent(header)])
		l.usualWidth = max(l.usualWidth, len(l.names))
		l.countryColumn = slices.IndexFunc(header, func(name string) bool { return countryName.MatchString(fold(name)) })
	}
	for len(l.names) < max(l.ahead.widest(), at.column+1) {
		l.names = append(l.names, "column_"+strconv.Itoa(len(l.names)+1))
	}
	if at.header == none {
		l.names[at.column] = "phone"
	}
	return l, nil
}

// Describe says how the file is being read, so that the user can check it.
func (l *List) Describe() string {
	text := fmt.Sprintf("Reading numbers from column %d", l.column+1)
	if l.header == none {
		text += "; there is no header"
	} else {
		text += fmt.Sprintf(" (%q)", l.names[l.column])
	}
	if l.titles > 0 {
		text += fmt.Sprintf("; leaving out %s at the top", count(l.titles, "title row"))
	}
	return text + "."
}

// Count reads the rest of the list, and returns how many rows it has.
func (l *List) Count() (rows int, err error) {
	for ; ; rows++ {
		if _, err := l.next(); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return 0, err
		}
	}
}

func (l *List) next() (sheet.Row, error) {
	if len(l.ahead) == 0 {
		return l.reader.Read()
	}
	row := l.ahead[0]
	l.ahead = l.ahead[1:]
	return row, nil
}

// number returns a row's phone number in E.164 form.
func (l *List) number(row sheet.Row) (string, *streams.Problem) {
	c := readCell(cellAt(row.Cells, l.column))
	if width := extent(row.Cells); width > l.usualWidth {
		separator := string(l.reader.Dialect().Separator)
		switch whole := strings.Join(row.Cells[:width], separator); {
		case l.usualWidth == 1 && strings.ContainsFunc(whole[len(row.Cells[0]):], unicode.IsDigit):
			c = readCell(whole) // in a plain list, the separator is part of the value
		case l.header != none && l.column > 0 && c.numberLike() && !c.international():
			// An unquoted separator may have pushed another column's digits here.
			return "", unreadable("this row has more cells than the header, so it is unclear which is the phone number")
		}
	}
	country := strings.TrimSpace(cellAt(row.Cells, l.countryColumn))
	if country == "NA" { // how R writes a missing value, far more often than it is Namibia
		country = ""
	}
	code := Country(country)
	number, problem := c.number(l.evidence, code, l.country)
	if country == "" || c == "" || c.international() || c.damage() != "" {
		return number, problem
	}
	if code == "" {
		return "", unreadable("this row's country is not an ISO code such as FR: correct it, or write the number with + and its country code")
	}
	if own, _ := c.number(l.evidence, code); problem == nil && own != number {
		return "", unreadable("this is not a valid number in this row's country: write it with + and its country code")
	}
	return number, problem
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
