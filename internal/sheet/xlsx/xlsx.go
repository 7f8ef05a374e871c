// Package xlsx reads the rows of an Excel workbook, one at a time. It is apart
// from package sheet so that only the fuseline binary links excelize.
package xlsx

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/fuseline/fuseline/internal/sheet"
)

const (
	// maxUnpacked bounds the sum of a workbook's parts, and so the file too.
	maxUnpacked = 256 << 20
	// A sheet or a table of strings that is larger is unpacked to a temporary file.
	maxInMemory = 4 << 20
)

var errTooLarge = fmt.Errorf("the workbook unpacks to more than %d MiB: save the sheet as CSV, which has no limit", maxUnpacked>>20)

type workbook struct {
	file    *excelize.File
	archive *zip.Reader
	open    []*excelize.Rows
}

// Open reads a workbook's packed bytes, which a zip archive needs all of. Close
// removes its temporary files.
func Open(r io.Reader) (_ sheet.Workbook, err error) {
	defer recoverAsError(&err)
	packed, err := io.ReadAll(io.LimitReader(r, maxUnpacked+1))
	if err != nil {
		return nil, err
	}
	if len(packed) > maxUnpacked {
		return nil, errTooLarge
	}
	archive, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return nil, damaged(err)
	}
	// Package zip fails on a part that is larger than it declares.
	left := uint64(maxUnpacked)
	for _, part := range archive.File {
		if part.UncompressedSize64 > left {
			return nil, errTooLarge
		}
		left -= part.UncompressedSize64
	}
	if !slices.ContainsFunc(archive.File, func(part *zip.File) bool { return strings.HasSuffix(strings.ToLower(part.Name), "workbook.xml") }) {
		return nil, errors.New("the file is a zip archive or a workbook of another kind (.ods, .xlsb, .numbers): save the sheet as .xlsx or CSV")
	}
	file, err := excelize.OpenReader(bytes.NewReader(packed), excelize.Options{
		UnzipSizeLimit: maxUnpacked, UnzipXMLSizeLimit: maxInMemory,
		ShortDatePattern: "yyyy-mm-dd", // Excel shows this format in the reader's own order
	})
	if err != nil {
		if file != nil {
			_ = file.Close() // the first error says more
		}
		return nil, damaged(err)
	}
	showPrefixes(file)
	return &workbook{file: file, archive: archive}, nil
}

// prefixFormat matches a format such as "+31"General or "0"@, which puts a calling
// code or a 0 before the value as it is.
var prefixFormat = regexp.MustCompile(`^(["\\]?[+0][\d+"\\ -]*)(?i:General|@)$`)

// showPrefixes rewrites those formats, since excelize would show a number without their prefix.
func showPrefixes(file *excelize.File) {
	if file.Styles == nil || file.Styles.NumFmts == nil {
		return
	}
	for _, format := range file.Styles.NumFmts.NumFmt {
		if m := prefixFormat.FindStringSubmatch(format.FormatCode); m != nil {
			prefix := `"` + strings.NewReplacer(`"`, "", `\`, "").Replace(m[1]) + `"`
			text := "@"
			if strings.HasSuffix(format.FormatCode, "@") {
				text = prefix + "@"
			}
			format.FormatCode = prefix + "0.##########;General;General;" + text
		}
	}
}

func damaged(err error) error { return fmt.Errorf("the workbook is damaged: %w", err) }

// recoverAsError turns a panic into an error, since excelize trusts the indexes in a file.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(fmt.Errorf("%v", cause))
	}
}

func (w *workbook) Sheets() (names []string) {
	active := w.file.GetSheetName(w.file.GetActiveSheetIndex())
	for _, name := range w.file.GetSheetList() {
		if visible, err := w.file.GetSheetVisible(name); err == nil && !visible {
			continue
		}
		if name == active {
			names = slices.Insert(names, 0, name)
		} else {
			names = append(names, name)
		}
	}
	return names
}

func (w *workbook) Open(name string) (_ sheet.Table, err error) {
	defer recoverAsError(&err)
	t := &table{}
	if t.merged, err = w.scan(name); err != nil {
		return nil, damaged(err)
	}
	for _, rows := range []**excelize.Rows{&t.shown, &t.stored} {
		if *rows, err = w.file.Rows(name); err != nil {
			return nil, damaged(err)
		}
		w.open = append(w.open, *rows)
	}
	return t, nil
}

func (w *workbook) Close() error {
	for _, rows := range w.open {
		_ = rows.Close() // it repeats what Read has reported
	}
	return w.file.Close()
}

// table reads a sheet twice in step, since a number needs both forms. Its format
// may hold a leading 0 or a calling code, and may also hide its last digits.
type table struct {
	shown, stored *excelize.Rows
	line          int
	merged        merges
}

func (*table) Dialect() sheet.Dialect { return sheet.Dialect{Separator: ',', BOM: true} }

func (t *table) Read() (_ sheet.Row, err error) {
	defer recoverAsError(&err)
	for t.shown.Next() && t.stored.Next() {
		t.line++
		shown, shownErr := t.shown.Columns()
		stored, storedErr := t.stored.Columns(excelize.Options{RawCellValue: true})
		if err := cmp.Or(shownErr, storedErr); err != nil {
			return sheet.Row{}, damaged(fmt.Errorf("row %d: %w", t.line, err))
		}
		for i, value := range stored {
			if i < len(shown) {
				stored[i] = cell(shown[i], value)
			}
		}
		row := sheet.Row{Line: t.line, Cells: stored}
		empty := row.Empty()
		if row.Cells = t.merged.fill(t.line, row.Cells); !empty {
			return row, nil
		}
	}
	if err := t.shown.Error(); err != nil {
		return sheet.Row{}, damaged(err)
	}
	return sheet.Row{}, io.EOF
}

// cell returns what a cell shows, unless that changes the digits of a long number.
func cell(shown, stored string) string {
	const shortest = 1e6 // dates are stored as smaller numbers
	value, err := strconv.ParseFloat(stored, 64)
	if shown == stored || err != nil || !(math.Abs(value) >= shortest && math.Abs(value) < 1e20) {
		return cmp.Or(shown, stored)
	}
	whole := strconv.FormatFloat(value, 'f', -1, 64)
	digits := strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, shown)
	// A plus is the format's calling code, without which the digits are another number.
	if !exponent.MatchString(shown) && (strings.HasSuffix(digits, whole) || strings.Contains(shown, "+") && strings.Contains(shown, whole)) {
		return shown
	}
	return whole
}

var exponent = regexp.MustCompile(`\d[.,]?[eE][+-]?\d`)
