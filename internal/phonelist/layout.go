package phonelist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/sheet"
)

// These match a name as fold leaves it.
var (
	phoneName = regexp.MustCompile(`phone|mobil|msisdn|tele[fp]|handy|cell?ular|movil|portable|rufnummer|whatsapp|e ?164|` +
		`телефон|电话|電話|手机|\b(tel|tlf|cell|mob|gsm|sms)\b`)
	barePhoneName = regexp.MustCompile(`^((tele|cell|mobile) ?)?(phone|mobile|cell|tel|msisdn) ?(number|no|nr)?$`)
	otherName     = regexp.MustCompile(`\b(id|fax|imei|imsi|iccid|account|order|invoice|zip|ssn)\b`)
	notAName      = regexp.MustCompile(`^[\d\s.,:/+-]+$|^\+\d|\S@\S`)
)

// fold drops a name's case, accents and punctuation.
func fold(name string) string {
	name = strings.Map(func(r rune) rune {
		switch {
		case unicode.In(r, unicode.Mn, unicode.Cf):
			return -1
		case unicode.IsLetter(r), unicode.IsDigit(r):
			return unicode.ToLower(r)
		default:
			return ' '
		}
	}, norm.NFKD.String(name))
	return strings.Join(strings.Fields(name), " ")
}

const none = -1

var (
	// ErrEmpty is what Open gives for a file with no rows.
	ErrEmpty          = errors.New("the file is empty")
	errSeveralColumns = errors.New("more than one column may hold the phone numbers")
)

// layout says where a file keeps what. Rows above the data, but for the header, are titles.
type layout struct {
	header int // index into the sample, or none
	first  int // the first row of data
	column int // of phone numbers
}

// sample is a file's first rows.
type sample []sheet.Row

// findLayout finds the column that the user named, or else the one column of
// phone numbers: by its header if it can, and otherwise by what it holds.
func (s sample) findLayout(name, country string) (layout, error) {
	if len(s) == 0 {
		return layout{}, ErrEmpty
	}
	if name != "" {
		return s.named(name)
	}
	if header, columns := s.phoneHeader(true); len(columns) > 0 {
		return s.only(header, columns)
	}
	columns := s.numberColumns(country, false)
	if len(columns) == 0 {
		columns = s.numberColumns(country, true)
	}
	if len(columns) == 1 {
		return s.around(columns[0]), nil
	}
	if len(columns) > 1 {
		return s.only(s.around(columns[0]).header, columns)
	}
	if header, columns := s.phoneHeader(false); len(columns) > 0 {
		return s.only(header, columns)
	}
	if at := s.around(0); s.usualWidth() == 1 && s.firstNumber(0) != none && !otherName.MatchString(fold(s.at(at.header, 0))) {
		return at, nil
	}
	for column := range s.usualWidth() {
		if row := s.firstNumber(column); row != none && phone.LostDigits(s.at(row, column)) {
			_, problem := ReadNumber(s.at(row, column), "")
			return layout{}, fmt.Errorf("no column has a whole phone number; in column %d, the %s", column+1, problem.Detail)
		}
	}
	return layout{}, fmt.Errorf("no column looks like phone numbers: name one with --column, "+
		"and pass --country if they are in national form%s", s.listColumns())
}

func (s sample) named(name string) (layout, error) {
	squeeze := func(text string) string { return strings.ReplaceAll(fold(text), " ", "") }
	position, err := strconv.Atoi(name)
	if err == nil && position >= 1 && position <= s.widest() {
		return s.around(position - 1), nil
	}
	for _, same := range []func(string) bool{
		func(text string) bool { return strings.TrimSpace(text) == name },
		func(text string) bool { return squeeze(name) != "" && squeeze(text) == squeeze(name) },
	} {
		for row := range s {
			if columns := s.columnsWhere(row, same); len(columns) > 0 && s.canBeHeader(row, columns[0]) {
				return s.only(row, columns)
			}
		}
	}
	return layout{}, fmt.Errorf("the file has no column %q%s", name, s.listColumns())
}

func (s sample) only(header int, columns []int) (layout, error) {
	if len(columns) > 1 {
		return layout{}, fmt.Errorf("%w (%s): choose one with --column, by name or position", errSeveralColumns, s.describe(header, columns))
	}
	return layout{header: header, first: header + 1, column: columns[0]}, nil
}

// phoneHeader finds the row that names columns as phone numbers; with filled,
// only columns that have some. A title may mention phones too, so the fullest
// row wins, and then the plainest name.
func (s sample) phoneHeader(filled bool) (header int, columns []int) {
	best := 0
	for row := range s {
		named := s.columnsWhere(row, func(text string) bool {
			return phoneName.MatchString(fold(text)) && !otherName.MatchString(fold(text))
		})
		named = slices.DeleteFunc(named, func(column int) bool {
			return !s.canBeHeader(row, column) || s.underHeader(row, column) || filled && s[row+1:].firstNumber(column) == none
		})
		if len(named) == 0 {
			continue
		}
		score := 2 * countFilled(s[row].Cells)
		if barePhoneName.MatchString(fold(s.at(row, named[0]))) {
			score++
		}
		if score > best {
			best, header, columns = score, row, named
		}
		if countFilled(s[row].Cells) >= max(s.usualWidth(), 2) {
			break // no title is this full, and a row of data may say "mobile" too
		}
	}
	return header, columns
}

// underHeader reports whether a cell that mentions phones, such as "no phone",
// is more likely data: a row above is as full, and could be the header.
func (s sample) underHeader(row, column int) bool {
	if barePhoneName.MatchString(fold(s.at(row, column))) {
		return false
	}
	for above := range row {
		if countFilled(s[above].Cells) == countFilled(s[row].Cells) && s.canBeHeader(above, column) {
			return true
		}
	}
	return false
}

// canBeHeader refuses a row that has data above it. Rows above the header are
// taken for titles, and would go unverified.
func (s sample) canBeHeader(row, column int) bool {
	cells := s[row].Cells
	if 2*sheet.Extent(cells) <= s[row:].usualWidth() || slices.ContainsFunc(cells, func(text string) bool { return phone.Resembles(sheet.Text(text)) }) {
		return false
	}
	for above := range row {
		if 2*countFilled(s[above].Cells) > countFilled(cells) && phone.Resembles(s.at(above, column)) {
			return false
		}
	}
	return true
}

// around finds the header of a column whose name says nothing: the first of
// the fullest rows of words above its first number.
func (s sample) around(column int) layout {
	at, fullest := layout{header: none, column: column}, 0
	above := s.firstNumber(column)
	if above == none {
		above = 1
	}
	for row := range above {
		cells := s[row].Cells
		if row == at.first && strings.HasPrefix(cells[0], "# ") && sheet.Extent(cells) == 1 && at.header == none {
			at.first++ // a comment
			continue
		}
		if filled := countFilled(cells); filled > fullest && s.at(row, column) != "" &&
			!slices.ContainsFunc(cells, notAName.MatchString) && s.canBeHeader(row, column) {
			at.header, at.first, fullest = row, row+1, filled
		}
	}
	return at
}

// numberColumns finds the columns that hold phone numbers, whatever their names.
// With origins, national numbers may take their countries from other columns.
func (s sample) numberColumns(country string, origins bool) (columns []int) {
	for column := range s.usualWidth() {
		at := s.around(column)
		if s.firstNumber(column) == none || otherName.MatchString(fold(s.at(at.header, column))) {
			continue
		}
		l := &List{ahead: s[at.first:], layout: at, country: country, areaColumn: none}
		if origins {
			l = s.listAt(at, country)
		} else {
			for _, row := range l.ahead {
				l.evidence.Add(cellAt(row.Cells, column), phone.Origin{Country: country})
			}
		}
		if l.holdsNumbers() {
			columns = append(columns, column)
		}
	}
	return columns
}

// holdsNumbers reports whether the list's column is one of phone numbers. Without
// a plus, more of its cells must be valid, since some account numbers are so by chance.
func (l *List) holdsNumbers() bool {
	cells, marked, readable := 0, 0, 0
	for _, row := range l.ahead {
		text := cellAt(row.Cells, l.column)
		if text == "" || phone.LostDigits(text) {
			continue
		}
		if cells++; !phone.Resembles(text) {
			continue
		}
		if number, problem := l.number(row); problem == nil {
			if valid := number.Valid(); phone.International(text) && (valid || text[0] != '0') {
				marked++
				readable++
			} else if valid {
				readable++
			}
		}
	}
	return readable > 0 && (4*marked >= cells || 3*readable >= 2*cells)
}

func (s sample) mostlyNumbers(column int) bool {
	numbers := 0
	for row := range s {
		if phone.Resembles(s.at(row, column)) {
			numbers++
		}
	}
	return 2*numbers > len(s)
}

func (s sample) at(row, column int) string {
	if row == none {
		return ""
	}
	return cellAt(s[row].Cells, column)
}

func cellAt(cells []string, column int) string {
	if column == none || column >= len(cells) {
		return ""
	}
	return sheet.Text(cells[column])
}

func (s sample) firstNumber(column int) int {
	return slices.IndexFunc(s, func(row sheet.Row) bool { return phone.Resembles(cellAt(row.Cells, column)) })
}

func (s sample) columnsWhere(row int, match func(string) bool) (columns []int) {
	for column, text := range s[row].Cells {
		if match(text) {
			columns = append(columns, column)
		}
	}
	return columns
}

func (s sample) widest() (width int) {
	for _, row := range s {
		width = max(width, sheet.Extent(row.Cells))
	}
	return width
}

// usualWidth is the median extent of the rows.
func (s sample) usualWidth() int {
	if len(s) == 0 {
		return 0
	}
	widths := make([]int, len(s))
	for i, row := range s {
		widths[i] = sheet.Extent(row.Cells)
	}
	slices.Sort(widths)
	return widths[(len(widths)-1)/2]
}

func countFilled(cells []string) (filled int) {
	for _, text := range cells {
		if strings.TrimSpace(text) != "" {
			filled++
		}
	}
	return filled
}

// listColumns names the columns for an error, if there is a header to name them by.
func (s sample) listColumns() string {
	for row := range s {
		if cells := s[row].Cells; sheet.Extent(cells) >= s.usualWidth() {
			if slices.ContainsFunc(cells, notAName.MatchString) {
				break
			}
			return "; the columns are " + s.describe(row, s.columnsWhere(row, func(text string) bool { return text != "" }))
		}
	}
	return fmt.Sprintf("; there is no header, so give a position from 1 to %d", s.widest())
}

func (s sample) describe(header int, columns []int) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = strconv.Itoa(column + 1)
		if name := s.at(header, column); name != "" {
			names[i] += fmt.Sprintf(" %.40q", name)
		}
	}
	return strings.Join(names, ", ")
}
