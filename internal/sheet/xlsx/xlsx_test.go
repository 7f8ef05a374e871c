package xlsx_test

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	"github.com/fuseline/fuseline/internal/phonelist"
	"github.com/fuseline/fuseline/internal/sheet/xlsx"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func save(t testing.TB, f *excelize.File) []byte {
	t.Helper()
	packed, err := f.WriteToBuffer()
	must(t, err, f.Close())
	return packed.Bytes()
}

// read returns the list's description, and each row's line and number.
func read(file []byte, country string) (description, rows string, err error) {
	list, err := phonelist.Open(bytes.NewReader(file), phonelist.Options{Country: country, OpenWorkbook: xlsx.Open})
	if err != nil {
		return "", "", err
	}
	defer list.Close()
	for {
		entry, err := list.Next()
		if errors.Is(err, io.EOF) {
			return list.Describe(), strings.TrimSpace(rows), nil
		}
		if err != nil {
			return "", "", err
		}
		rows += fmt.Sprintf("%d:%s ", entry.Row.Line, cmp.Or(entry.Number.E164, "!"))
	}
}

func customers(t testing.TB) []byte {
	f := excelize.NewFile()
	must(t, f.SetSheetRow("Sheet1", "A1", &[]any{"phone"}), f.SetCellValue("Sheet1", "A2", "+447400123456"), f.SetCellValue("Sheet1", "A4", 4915123456789))
	return save(t, f)
}

// repack changes the sheet's XML.
func repack(t testing.TB, file []byte, change func(string) string) []byte {
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	must(t, err)
	var packed bytes.Buffer
	out := zip.NewWriter(&packed)
	for _, part := range archive.File {
		if part.Name != "xl/worksheets/sheet1.xml" {
			must(t, out.Copy(part))
			continue
		}
		r, err := part.Open()
		must(t, err)
		text, readErr := io.ReadAll(r)
		w, err := out.Create(part.Name)
		must(t, readErr, err)
		_, err = io.WriteString(w, change(string(text)))
		must(t, err)
	}
	must(t, out.Close())
	return packed.Bytes()
}

func TestAFormatMayAddDigitsButNotHideThem(t *testing.T) {
	for _, tc := range []struct {
		value        any
		format, want string
	}{
		{447400123456, "General", "+447400123456"},
		{447400123456, "0.00E+00", "+447400123456"},
		{447400123456, "#,##0.00", "+447400123456"},
		{447400123456, "#,##0,", "+447400123456"},
		{7402123456, `"+44 "0000\ 000000`, "+447402123456"}, // also valid in the US
		{7402123456, `"+44"General`, "+447402123456"},
		{7402123456, `\+\4\4\ @`, "+447402123456"},
		{"7402123456", `"+44"@`, "+447402123456"},
		{7402123456, `"0044"General`, "+447402123456"},
		{7402123456, `"Tel. +44 "0`, "+447402123456"},
		{7402123456, `"+44"0.00`, "+447402123456"},
		{2125550123, `[<=9999999]###\-####;\(###\)\ ###\-####`, "+12125550123"},
		{447400000000, "General", "!"},
		{2125550123.4, "0", "!"},
		{-2125550123, "0;0", "!"},
		{45000, "yyyy-mm-dd", "!"},
	} {
		f := excelize.NewFile()
		style, err := f.NewStyle(&excelize.Style{CustomNumFmt: &tc.format})
		must(t, err, f.SetCellValue("Sheet1", "A1", "phone"), f.SetCellValue("Sheet1", "A2", tc.value), f.SetCellStyle("Sheet1", "A2", "A2", style))
		if _, got, err := read(save(t, f), "US"); got != "2:"+tc.want {
			t.Errorf("%v as %s: got %q, %v", tc.value, tc.format, got, err)
		}
	}
}

func TestASignedAmountKeepsItsDecimals(t *testing.T) {
	f := excelize.NewFile()
	style, err := f.NewStyle(&excelize.Style{CustomNumFmt: new(`"+"General`)})
	must(t, err, f.SetSheetRow("Sheet1", "A1", &[]any{447400123456, 1.25, -2.5, 3}), f.SetCellStyle("Sheet1", "A1", "D1", style))
	workbook, err := xlsx.Open(bytes.NewReader(save(t, f)))
	must(t, err)
	defer workbook.Close()
	table, err := workbook.Open("Sheet1")
	must(t, err)
	if row, err := table.Read(); strings.Join(row.Cells, " ") != "+447400123456 +1.25 -2.5 +3" {
		t.Errorf("got %q, %v", row.Cells, err)
	}
}

func TestFindsTheSheetAndFillsMergedCells(t *testing.T) {
	f := excelize.NewFile()
	for _, name := range []string{"Old", "Customers"} {
		_, err := f.NewSheet(name)
		must(t, err, f.SetSheetRow(name, "B2", &[]any{"country", "mobile"}), f.SetSheetRow(name, "B3", &[]any{"NL", "0623456789"}))
	}
	must(t, f.SetCellValue("Sheet1", "A1", "Notes"), f.SetSheetVisible("Old", false), f.MergeCell("Customers", "B3", "B5"),
		f.SetCellValue("Customers", "C5", 623456780), f.SetCellValue("Customers", "C6", 623456780))
	description, rows, err := read(save(t, f), "FR")
	if rows != "3:+31623456789 5:+31623456780 6:+33623456780" || !strings.Contains(description, `of sheet "Customers"`) || !strings.HasSuffix(description, `["Sheet1"].`) {
		t.Errorf("got %q, %q, %v", description, rows, err)
	}
}

func TestALargeSheetLeavesNoTemporaryFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	file := repack(t, customers(t), func(text string) string { return text + strings.Repeat(" ", 5<<20) })
	list, err := phonelist.Open(bytes.NewReader(file), phonelist.Options{OpenWorkbook: xlsx.Open})
	must(t, err)
	during, _ := os.ReadDir(dir)
	must(t, list.Close())
	if after, _ := os.ReadDir(dir); len(during) != 1 || len(after) != 0 {
		t.Errorf("there were %d files, and then %d", len(during), len(after))
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	archive := func(name string, size uint64) []byte {
		var packed bytes.Buffer
		out := zip.NewWriter(&packed)
		_, err := out.CreateRaw(&zip.FileHeader{Name: name, UncompressedSize64: size})
		must(t, err, out.Close())
		return packed.Bytes()
	}
	whole := customers(t)
	for want, file := range map[string][]byte{
		"more than 256 MiB": archive("xl/workbook.xml", 256<<20+1),
		"another kind":      archive("content.xml", 0),
		"damaged: zip":      whole[:len(whole)/2],
		"damaged: sheet":    repack(t, whole, func(text string) string { return strings.Split(text, `<row r="4"`)[0] }),
		"empty":             save(t, excelize.NewFile()),
	} {
		if _, rows, err := read(file, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, %v; want an error about %q", rows, err, want)
		}
	}
}

// FuzzSheet changes the XML, since changed bytes of an archive only fail its checksum.
func FuzzSheet(f *testing.F) {
	file := customers(f)
	repack(f, file, func(text string) string { f.Add(text); return text })
	f.Add(`<worksheet><sheetData><row><c s="9"><v>4.47400123456E+11</v></c></row><row r="3"/></sheetData><mergeCell ref="A1:B3"/></worksheet>`)
	f.Fuzz(func(t *testing.T, text string) {
		_, rows, err := read(repack(t, file, func(string) string { return text }), "")
		if err == nil && strings.HasPrefix(rows, "0:") {
			t.Fatalf("got %q", rows)
		}
	})
}
