// Package sheet reads CSV as people and spreadsheets really save it, and
// writes CSV that a spreadsheet opens without running or rounding a cell.
//
// Neither a Reader nor a Writer is safe for concurrent use.
package sheet

import (
	"bufio"
	"encoding/csv"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"
)

const byteOrderMark = "\ufeff"

// Dialect is how a file is laid out. The zero value is plain UTF-8 with commas.
type Dialect struct {
	// Separator stands between cells; zero means a comma.
	Separator rune
	// BOM starts the output with a byte order mark, without which Excel takes
	// UTF-8 for the local code page.
	BOM bool
}

// Writer writes rows whose cells stay text in a spreadsheet.
type Writer struct {
	csv   *csv.Writer
	cells []string
}

// NewWriter returns a Writer of UTF-8. It buffers: call Flush.
func NewWriter(w io.Writer, dialect Dialect) *Writer {
	buffered := bufio.NewWriter(w)
	if dialect.BOM {
		_, _ = buffered.WriteString(byteOrderMark) // a bufio.Writer keeps its error for Flush
	}
	out := csv.NewWriter(buffered) // adopts the buffer, so one Flush empties it
	if dialect.Separator != 0 {
		out.Comma = dialect.Separator
	}
	return &Writer{csv: out}
}

// Write writes one row. A cell that a spreadsheet would run as a formula, or
// change by reading it as a number, gets a leading apostrophe. Ordinary
// numbers, such as 42 and -0.5, are left for the spreadsheet to add up.
func (w *Writer) Write(row []string) error {
	w.cells = w.cells[:0]
	for _, cell := range row {
		if needsGuard(cell) {
			cell = "'" + cell
		}
		w.cells = append(w.cells, cell)
	}
	return w.csv.Write(w.cells)
}

// Flush writes what is buffered, and reports any earlier failure to write.
func (w *Writer) Flush() error {
	w.csv.Flush()
	return w.csv.Error()
}

var (
	// Spreadsheets show up to 11 digits as they are, and drop leading zeros.
	ordinaryNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,10})([.,]\d+)?$`)
	anyNumber      = regexp.MustCompile(`^\d+([.,]\d+)?([eE][+-]?\d+)?$`)
)

func needsGuard(cell string) bool {
	if strings.HasPrefix(cell, "\t") || strings.HasPrefix(cell, "\r") {
		return true
	}
	cell = strings.TrimFunc(cell, isBlank)
	if ordinaryNumber.MatchString(cell) {
		return false
	}
	first, _ := utf8.DecodeRuneInString(cell)
	return strings.ContainsRune("=+-@＝＋－＠", first) || anyNumber.MatchString(cell)
}
