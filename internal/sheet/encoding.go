package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// sampleBytes is how much of a file decides its encoding and separator.
const sampleBytes = 64 << 10

// In order: UTF-32's little-endian mark starts with UTF-16's.
var marks = []struct {
	prefix   string
	encoding encoding.Encoding
}{
	{byteOrderMark, encoding.Nop},
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
}

// ZipMark starts a zip archive, which is what an .xlsx workbook is.
const ZipMark = "PK\x03\x04"

var otherFormats = []struct{ prefix, advice string }{
	{ZipMark, "a workbook (.xlsx, .ods) or a zip archive: save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "an old Excel workbook (.xls), or one with a password: save the sheet as CSV"},
	{"\x1f\x8b", "compressed with gzip: unpack it first"},
	{"%PDF-", "a PDF: export the list as CSV"},
	{`{\rtf`, "rich text: save it as plain text"},
}

// decode returns the file's text, and whether the file was plain UTF-8.
// Bytes in a one-byte code page pass through, for repair to convert.
func decode(r io.Reader) (text io.Reader, plain bool, err error) {
	buffered := bufio.NewReaderSize(r, sampleBytes)
	sample, err := peek(buffered)
	if err != nil {
		return nil, false, err
	}
	for _, format := range otherFormats {
		if bytes.HasPrefix(sample, []byte(format.prefix)) {
			return nil, false, fmt.Errorf("the file is %s", format.advice)
		}
	}
	for _, mark := range marks {
		if bytes.HasPrefix(sample, []byte(mark.prefix)) {
			return mark.encoding.NewDecoder().Reader(buffered), false, nil
		}
	}

	// UTF-16 without a mark shows as a zero beside each ASCII character.
	var zeros [2]int
	for i, b := range bytes.TrimRight(sample, "\x00") {
		if b == 0 {
			zeros[i%2]++
		}
	}
	switch even, odd, many := zeros[0], zeros[1], len(sample)/8; {
	case odd > many && odd > 8*even:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder().Reader(buffered), false, nil
	case even > many && even > 8*odd:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder().Reader(buffered), false, nil
	case even+odd > 2+len(sample)/500:
		return nil, false, errors.New("the file is not text: save it as CSV")
	}
	return buffered, utf8.Valid(wholeLines(sample)), nil
}

func peek(r *bufio.Reader) ([]byte, error) {
	sample, err := r.Peek(sampleBytes)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return sample, err
}

// wholeLines drops the line that the end of a full sample cut short.
func wholeLines(sample []byte) []byte {
	if end := bytes.LastIndexAny(sample, "\r\n"); len(sample) == sampleBytes && end >= 0 {
		return sample[:end]
	}
	return sample
}

// toUTF8 reads a line that is not UTF-8 as Windows-1252. Deciding by line
// also suits a file whose first accent comes late, and two files joined.
func toUTF8(line []byte) string {
	if !utf8.Valid(line) {
		line, _ = charmap.Windows1252.NewDecoder().Bytes(line) // every byte has a reading
	}
	// Joined files keep their marks, and DOS tools end a file with Ctrl-Z.
	return strings.TrimRight(strings.TrimLeft(string(line), byteOrderMark), "\x1a\x00")
}
