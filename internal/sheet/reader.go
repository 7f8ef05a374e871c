package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxRowBytes bounds a line, and a quoted cell that spans lines.
	maxRowBytes = 4 << 20
	// maxCellLines bounds the search for a closing quote.
	maxCellLines = 1000
)

// Row is one row that holds something.
type Row struct {
	// Line is where the row starts in the file, counted from 1.
	Line  int
	Cells []string
}

// Empty reports whether no cell shows anything.
func (r Row) Empty() bool {
	return !slices.ContainsFunc(r.Cells, func(cell string) bool { return strings.TrimFunc(cell, isBlank) != "" })
}

// Extent is the number of cells up to the last that holds something.
func Extent(cells []string) int {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return len(cells)
}

// Table is the rows of a text file, or of one sheet of a workbook.
type Table interface {
	// Read returns the next row that is not empty, or io.EOF.
	Read() (Row, error)
	// Dialect is the layout in which to write for the program that saved the file.
	Dialect() Dialect
}

// Workbook is a file of several tables. Package xlsx has the code for it, so
// that a binary which reads only text need not link that.
type Workbook interface {
	// Sheets names the sheets that are not hidden, the one that was open when the file was saved first.
	Sheets() []string
	Open(name string) (Table, error)
	io.Closer
}

// Reader streams the rows of a file in any common encoding, with any common
// separator and line ending.
//
// It splits rows itself because encoding/csv either stops at a stray quote or,
// with LazyQuotes, silently swallows the rows after it. Here a quote that does
// not open a well-formed cell is an ordinary character.
type Reader struct {
	dialect Dialect
	scanner *bufio.Scanner
	ahead   []string // lines scanned but not yet part of a row
	line    int      // lines consumed
	quoted  int      // well-formed quoted cells seen
}

// NewReader looks at the start of r to learn its encoding and separator. It
// refuses a file that is not text, saying what it is.
func NewReader(r io.Reader) (*Reader, error) {
	text, plain, err := decode(r)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(text, sampleBytes)
	sample, err := peek(buffered)
	if err != nil {
		return nil, err
	}
	reader := newReader(buffered, Dialect{Separator: guessSeparator(wholeLines(sample)), BOM: !plain})
	first, _ := reader.lineAhead(0)
	if hint := separatorHint.FindStringSubmatch(first); hint != nil {
		reader.dialect.Separator = rune(hint[1][0])
		reader.consume(1)
	}
	return reader, nil
}

// separatorHint is the first line by which a file tells Excel its separator.
var separatorHint = regexp.MustCompile(`^"?(?i:sep)=([,;|\t:^~])"?[,;\s]*$`)

func newReader(text io.Reader, dialect Dialect) *Reader {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(nil, maxRowBytes)
	scanner.Split(scanLines)
	return &Reader{dialect: dialect, scanner: scanner}
}

// Dialect is the layout in which to write for the program that saved the file.
func (r *Reader) Dialect() Dialect { return r.dialect }

// Read returns the next row that is not empty, or io.EOF.
func (r *Reader) Read() (Row, error) {
	for {
		if _, ok := r.lineAhead(0); !ok {
			return Row{}, r.end()
		}
		row := Row{Line: r.line + 1}
		row.Cells = r.split()
		if !row.Empty() {
			return row, nil
		}
	}
}

func (r *Reader) end() error {
	switch err := r.scanner.Err(); {
	case err == nil:
		return io.EOF
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d is longer than %d MiB, so this is not a table", r.line+1, maxRowBytes>>20)
	default:
		return fmt.Errorf("read line %d: %w", r.line+1, err)
	}
}

// lineAhead returns the line n places after the last one consumed.
func (r *Reader) lineAhead(n int) (string, bool) {
	for len(r.ahead) <= n {
		// After a failure the scanner hands over the part of a line that it holds.
		if !r.scanner.Scan() || r.scanner.Err() != nil {
			return "", false
		}
		r.ahead = append(r.ahead, toUTF8(r.scanner.Bytes()))
	}
	return r.ahead[n], true
}

func (r *Reader) consume(lines int) {
	r.ahead = r.ahead[lines:]
	r.line += lines
}

// split consumes the next row.
func (r *Reader) split() []string {
	var cells []string
	rest := r.ahead[0]
	r.consume(1)
	for more := true; more; {
		cell, after, quoted := r.quotedCell(rest)
		if quoted {
			r.quoted++
			rest, more = strings.CutPrefix(after, string(r.dialect.Separator))
		} else {
			cell, rest, more = strings.Cut(rest, string(r.dialect.Separator))
		}
		cells = append(cells, cell)
	}
	return cells
}

// quotedCell reads a well-formed quoted cell from the start of text and the
// lines after it. What follows the cell is empty or starts with the separator.
// If there is no such cell, nothing is consumed.
func (r *Reader) quotedCell(text string) (cell, after string, ok bool) {
	text, ok = strings.CutPrefix(strings.TrimLeft(text, " "), `"`)
	if !ok {
		return "", "", false
	}
	var content strings.Builder
	for lines := 0; lines < maxCellLines && content.Len() < maxRowBytes; {
		before, rest, found := strings.Cut(text, `"`)
		content.WriteString(before)
		switch {
		case !found:
			if text, ok = r.lineAhead(lines); !ok {
				return "", "", false
			}
			content.WriteByte('\n')
			lines++
		case strings.HasPrefix(rest, `"`):
			content.WriteByte('"')
			text = rest[1:]
		default:
			rest = strings.TrimLeft(rest, " ")
			if rest != "" && !strings.HasPrefix(rest, string(r.dialect.Separator)) {
				return "", "", false
			}
			r.consume(lines)
			return content.String(), rest, true
		}
	}
	return "", "", false
}

// scanLines is a bufio.SplitFunc for lines that end in LF, CRLF or CR.
func scanLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && atEOF && len(data) > 0:
		return len(data), data, nil
	case end < 0, data[end] == '\r' && end == len(data)-1 && !atEOF:
		return 0, nil, nil
	case bytes.HasPrefix(data[end:], []byte("\r\n")):
		return end + 2, data[:end], nil
	default:
		return end + 1, data[:end], nil
	}
}

// guessSeparator picks the separator that gives the most rows one width. A
// comma comes last and so loses a tie, being the likeliest inside a cell.
func guessSeparator(sample []byte) rune {
	best, bestScore := ',', 0
	for _, separator := range "\t;|," {
		reader := newReader(bytes.NewReader(sample), Dialect{Separator: separator})
		rowsOfWidth := map[int]int{}
		for row, err := reader.Read(); err == nil; row, err = reader.Read() {
			if width := len(row.Cells); width > 1 {
				rowsOfWidth[width]++
			}
		}
		for _, rows := range rowsOfWidth {
			// Under the wrong separator, quoted cells stop being well formed.
			if score := 2*rows + min(reader.quoted, 1); score > bestScore {
				best, bestScore = separator, score
			}
		}
	}
	return best
}
