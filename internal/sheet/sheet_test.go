package sheet_test

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"pgregory.net/rapid"

	"github.com/fuseline/fuseline/internal/sheet"
)

func readAll(in io.Reader) (cells [][]string, lines []int, err error) {
	reader, err := sheet.NewReader(in)
	for err == nil {
		var row sheet.Row
		if row, err = reader.Read(); err == nil {
			cells, lines = append(cells, row.Cells), append(lines, row.Line)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return cells, lines, err
}

func TestReadsEverySpellingOfOneTable(t *testing.T) {
	const plain = "name,phone\nZoë,+4474\nAl,+4915\n"
	want := [][]string{{"name", "phone"}, {"Zoë", "+4474"}, {"Al", "+4915"}}
	encoded := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(plain)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, file := range map[string]string{
		"plain":             plain,
		"no last newline":   strings.TrimSpace(plain),
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(plain, "\n", "\r"),
		"CR CR LF":          strings.ReplaceAll(plain, "\n", "\r\r\n"),
		"semicolons":        strings.ReplaceAll(plain, ",", ";"),
		"tabs":              strings.ReplaceAll(plain, ",", "\t"),
		"pipes":             strings.ReplaceAll(plain, ",", "|"),
		"separator hint":    "sep=;\n" + strings.ReplaceAll(plain, ",", ";"),
		"empty rows":        "\n,\n" + strings.ReplaceAll(plain, "\n", "\n , \n\n"),
		"quoted and padded": "\"name\", \"phone\"\n\"Zoë\" , \"+4474\"\n\"Al\",\"+4915\" \n",
		"Ctrl-Z":            plain + "\x1a",
		"UTF-8 mark":        encoded(unicode.UTF8BOM),
		"UTF-16LE":          encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":          encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-16LE, no mark": encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"UTF-16BE, no mark": encoded(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"UTF-32":            encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"Windows-1252":      encoded(charmap.Windows1252),
	} {
		got, _, err := readAll(iotest.OneByteReader(strings.NewReader(file)))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestQuotesAndSeparators(t *testing.T) {
	for _, tc := range []struct {
		name, file string
		want       [][]string
		lines      []int
	}{
		{"cell over lines", "\"a\r\n\r\nb\",1\nc,2", [][]string{{"a\n\nb", "1"}, {"c", "2"}}, []int{1, 4}},
		{"doubled quote", `"say ""hi"", ok",1`, [][]string{{`say "hi", ok`, "1"}}, []int{1}},
		{"quote never closed", "\"a,1\nb,2\n", [][]string{{`"a`, "1"}, {"b", "2"}}, []int{1, 2}},
		{"stray quote before a quoted cell", "\"a,1\nb,2\n\"c, d\",3", [][]string{{`"a`, "1"}, {"b", "2"}, {"c, d", "3"}}, []int{1, 2, 3}},
		{"nickname", `"Bob" Smith,1`, [][]string{{`"Bob" Smith`, "1"}}, []int{1}},
		{"decimal commas", "a;1,5\nb;2,5", [][]string{{"a", "1,5"}, {"b", "2,5"}}, []int{1, 2}},
		{"semicolons inside quotes", "\"a;b\",1\n\"c;d\",2", [][]string{{"a;b", "1"}, {"c;d", "2"}}, []int{1, 2}},
	} {
		got, lines, err := readAll(strings.NewReader(tc.file))
		if err != nil || !reflect.DeepEqual(got, tc.want) || !reflect.DeepEqual(lines, tc.lines) {
			t.Errorf("%s: got %q on lines %v, %v", tc.name, got, lines, err)
		}
	}
}

func TestAccentAfterTheSample(t *testing.T) {
	got, _, err := readAll(strings.NewReader(strings.Repeat("a,1\n", 20_000) + "Zo\xeb,2\n"))
	if err != nil || len(got) != 20_001 || got[20_000][0] != "Zoë" {
		t.Fatalf("got %d rows, %v", len(got), err)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for file, want := range map[string]string{
		"PK\x03\x04rest":                      "workbook",
		"\x1f\x8b\x08":                        "gzip",
		"\x7fELF\x02\x01\x00\x00\x00\x00\x03": "not text",
		"a\n" + strings.Repeat("x", 5<<20):    "line 2 is longer",
	} {
		if _, _, err := readAll(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}

func TestFailedReadYieldsNoHalfRow(t *testing.T) {
	broken := errors.New("disk failed")
	got, _, err := readAll(io.MultiReader(strings.NewReader(strings.Repeat("+4474\n", 20_000)+"+44"), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) || got[len(got)-1][0] != "+4474" {
		t.Fatalf("the last row is %q, with error %v", got[len(got)-1], err)
	}
}

func write(t rapid.TB, dialect sheet.Dialect, rows ...[]string) string {
	var out bytes.Buffer
	w := sheet.NewWriter(&out, dialect)
	for _, row := range rows {
		if err := w.Write(row); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestCellsStayText(t *testing.T) {
	for _, cell := range []string{
		"=1+1", "+447400123456", "-2+3", "@SUM(A1)", " =1", "\t1", "\u200b=1", "＝1",
		"07400123456", "447400123456", "4.474E+11", "12e3",
	} {
		if got := write(t, sheet.Dialect{}, []string{cell}); got != "'"+cell+"\n" {
			t.Errorf("%q was written as %q", cell, got)
		}
	}
	for _, cell := range []string{"", "Ann", "0", "0.615385", "-12.5", "23420", "2026-01-02T03:04:05Z", "'+44", "a=b"} {
		if got := write(t, sheet.Dialect{}, []string{cell}); got != cell+"\n" {
			t.Errorf("%q was written as %q", cell, got)
		}
	}
	if got := write(t, sheet.Dialect{Separator: ';', BOM: true}, []string{"a", "b;c"}); got != "\ufeffa;\"b;c\"\n" {
		t.Errorf("got %q", got)
	}
}

func TestText(t *testing.T) {
	for _, cell := range []string{"+44", " +44\u00a0", "'+44", "'+44'", `="+44"`, `'="+44"`, "\u202a+44\u202c"} {
		if got := sheet.Text(cell); got != "+44" {
			t.Errorf("Text(%q) = %q", cell, got)
		}
	}
}

func TestReadsWhatWasWritten(t *testing.T) {
	cell := rapid.StringMatching(`[a-zé][a-z ,;|"\t\n]{0,8}`)
	rapid.Check(t, func(t *rapid.T) {
		separator := rapid.SampledFrom([]rune(",;\t|")).Draw(t, "separator")
		rows := rapid.SliceOfN(rapid.SliceOfN(cell, 1, 4), 1, 6).Draw(t, "rows")
		file := "sep=" + string(separator) + "\n" + write(t, sheet.Dialect{Separator: separator}, rows...)
		if got, _, err := readAll(strings.NewReader(file)); err != nil || !reflect.DeepEqual(got, rows) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
