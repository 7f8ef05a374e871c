// Package phonelist reads a customer list: it takes a file, finds the column
// of phone numbers and those that give their countries, and yields each row's
// number or why it has none.
//
// It streams, holding a bounded number of rows whatever the file's size. Any
// role may import it: the code for workbooks is passed in by those that want it.
// A List is not safe for concurrent use.
package phonelist

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/streams"
)

// sampleRows is how many rows decide where the header and the numbers are.
const sampleRows = 500

// Options say how to read a list. Each may be left empty.
type Options struct {
	// Column is the name or the position of the phone column.
	Column string
	// AccountColumn is the name or the position of a column of accounts.
	AccountColumn string
	// Country is the ISO 3166 alpha-2 code for national numbers whose rows give none.
	Country string
	// OpenWorkbook is xlsx.Open. Without it, a workbook is refused.
	OpenWorkbook func(io.Reader) (sheet.Workbook, error)
}

// Entry is one row of a list, with its Number or its Problem.
type Entry struct {
	Row     sheet.Row
	Number  phone.Number
	Account string // empty if the list or the row has none
	Problem *streams.Problem
}

// List is a file of phone numbers, open for one pass.
type List struct {
	table    sheet.Table
	workbook sheet.Workbook // nil for a text file
	sheet    string
	ahead    sample // rows of data already read

	layout
	titles        int
	names         []string // of every column, made up where the file has none
	usualWidth    int
	country       string
	origins       []originColumn
	areaColumn    int
	accountColumn int
	evidence      phone.Column
	harmless      []harmless // by column; nil if the sample is the whole file
}

// Open reads the start of a file and finds its phone numbers, or says why it cannot.
func Open(r io.Reader, options Options) (*List, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(len(sheet.ZipMark))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start) == sheet.ZipMark && options.OpenWorkbook != nil {
		workbook, err := options.OpenWorkbook(buffered)
		if err != nil {
			return nil, err
		}
		list, err := openWorkbook(workbook, options)
		if err != nil {
			return nil, errors.Join(err, workbook.Close())
		}
		return list, nil
	}
	table, err := sheet.NewReader(buffered)
	if err != nil {
		return nil, err
	}
	s, err := readSample(table)
	if err != nil {
		return nil, err
	}
	return newList(table, s, options)
}

// openWorkbook takes the first sheet that has a column of phone numbers. One
// that only names such a column, or has a few numbers among notes, comes last.
func openWorkbook(workbook sheet.Workbook, options Options) (*List, error) {
	var fallback *List
	var firstErr error
	for _, name := range workbook.Sheets() {
		table, err := workbook.Open(name)
		if err != nil {
			return nil, err
		}
		s, err := readSample(table)
		if err != nil {
			return nil, err
		}
		if len(s) == 0 {
			continue
		}
		list, err := newList(table, s, options)
		if err != nil {
			err = fmt.Errorf("sheet %q: %w", name, err)
			if errors.Is(err, errSeveralColumns) {
				return nil, err
			}
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		list.workbook, list.sheet = workbook, name
		if list.ahead.mostlyNumbers(list.column) {
			return list, nil
		}
		fallback = cmp.Or(fallback, list)
	}
	if fallback != nil {
		return fallback, nil
	}
	return nil, cmp.Or(firstErr, ErrEmpty)
}

func readSample(table sheet.Table) (s sample, err error) {
	for len(s) < sampleRows {
		row, err := table.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		s = append(s, row)
	}
	return s, nil
}

func newList(table sheet.Table, s sample, options Options) (*List, error) {
	at, err := s.findLayout(options.Column, options.Country)
	if err != nil {
		return nil, err
	}
	l := s.listAt(at, options.Country)
	l.table = table
	if l.accountColumn, err = l.findColumn(options.AccountColumn); err != nil {
		return nil, err
	}
	if len(s) == sampleRows {
		l.harmless = l.findHarmless()
	}
	return l, nil
}

// listAt returns the list that the sample is under a layout, with no rows beyond it.
func (s sample) listAt(at layout, country string) *List {
	l := &List{ahead: s[at.first:], layout: at, titles: at.first, country: country, accountColumn: none}
	l.usualWidth = l.ahead.usualWidth()
	if at.header != none {
		header := s[at.header].Cells
		l.titles--
		l.names = slices.Clone(header[:sheet.Extent(header)])
		l.usualWidth = max(l.usualWidth, len(l.names))
	}
	for width := max(l.ahead.widest(), at.column+1); len(l.names) < width; {
		l.names = append(l.names, "column_"+strconv.Itoa(len(l.names)+1))
	}
	if at.header == none {
		l.names[at.column] = "phone"
	}
	l.origins, l.areaColumn = s.findOrigins(at, country)
	for _, row := range l.ahead {
		first := l.claims(row, cellAt(row.Cells, at.column))[0]
		l.evidence.Add(first.text, first.origin)
	}
	return l
}

// Next returns the next row of data, or io.EOF.
func (l *List) Next() (Entry, error) {
	row, err := l.nextRow()
	if err != nil {
		return Entry{}, err
	}
	number, problem := l.number(row)
	if problem == nil {
		if problem = l.strayOrigin(row, number); problem != nil {
			number = phone.Number{}
		}
	}
	return Entry{Row: row, Number: number, Account: cellAt(row.Cells, l.accountColumn), Problem: problem}, nil
}

func (l *List) nextRow() (sheet.Row, error) {
	if len(l.ahead) == 0 {
		return l.table.Read()
	}
	row := l.ahead[0]
	l.ahead = l.ahead[1:]
	return row, nil
}

// Count reads the rest of the list, and returns how many rows it has.
func (l *List) Count() (rows int, err error) {
	for ; ; rows++ {
		if _, err := l.nextRow(); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return 0, err
		}
	}
}

// Close removes a workbook's temporary files. It does not close the file itself.
func (l *List) Close() error {
	if l.workbook == nil {
		return nil
	}
	return l.workbook.Close()
}

// Names returns the name of every column, made up where the file has none.
func (l *List) Names() []string { return slices.Clone(l.names) }

// HasColumn reports whether a column has this name, but for case, accents and punctuation.
func (l *List) HasColumn(name string) bool {
	return slices.ContainsFunc(l.names, func(taken string) bool { return fold(taken) == fold(name) })
}

// findColumn finds a column by its name or its position. An empty name gives none.
func (l *List) findColumn(name string) (int, error) {
	if name == "" {
		return none, nil
	}
	if position, err := strconv.Atoi(name); err == nil && position >= 1 && position <= len(l.names) {
		return position - 1, nil
	}
	same := func(header string) bool { return fold(header) == fold(name) }
	column := slices.IndexFunc(l.names, same)
	if column < 0 {
		return none, fmt.Errorf("the file has no column %q; its columns are %q", name, l.names)
	}
	if slices.ContainsFunc(l.names[column+1:], same) {
		return none, fmt.Errorf("several columns are named %q; give a position", name)
	}
	return column, nil
}

// Dialect is the layout in which to write for the program that saved the file.
func (l *List) Dialect() sheet.Dialect { return l.table.Dialect() }

// Describe says how the file is being read, so that the user can check it.
func (l *List) Describe() string {
	parts := []string{"Reading numbers from " + l.label(l.column)}
	if l.workbook != nil {
		parts[0] += fmt.Sprintf(" of sheet %q", l.sheet)
	}
	if l.areaColumn != none {
		parts = append(parts, "area codes from "+l.label(l.areaColumn))
	}
	if l.accountColumn != none {
		parts = append(parts, "accounts from "+l.label(l.accountColumn))
	}
	for _, origin := range l.origins {
		switch label := l.label(origin.index); {
		case origin.doubtful:
			parts = append(parts, "checking them against "+label+", which may hold countries (to use it, name it \"country\")")
		case origin.codes:
			parts = append(parts, "calling codes from "+label)
		default:
			parts = append(parts, "countries from "+label)
		}
	}
	if l.country != "" {
		parts = append(parts, "assuming "+l.country+" where a row gives no country")
	}
	if l.header == none {
		parts = append(parts, "there is no header")
	}
	if l.titles == 1 {
		parts = append(parts, "leaving out 1 title row at the top")
	} else if l.titles > 1 {
		parts = append(parts, fmt.Sprintf("leaving out %d title rows at the top", l.titles))
	}
	if l.workbook != nil {
		if others := slices.DeleteFunc(l.workbook.Sheets(), func(name string) bool { return name == l.sheet }); len(others) > 0 {
			parts = append(parts, fmt.Sprintf("not reading the other sheets, %q", others))
		}
	}
	return strings.Join(parts, "; ") + "."
}

func (l *List) label(column int) string {
	if l.header == none || column >= len(l.names) {
		return fmt.Sprintf("column %d", column+1)
	}
	return fmt.Sprintf("column %d (%q)", column+1, l.names[column])
}
