package phonelist

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nyaruka/phonenumbers"
	"pgregory.net/rapid"
)

const (
	gb = "+447400123456"
	de = "+4915123456789"
	us = "+12125550123"
)

// numbersOf lists what each row would be verified as, with "!" for a refusal.
func numbersOf(file, column, country string) (string, error) {
	list, err := Open(strings.NewReader(file), Options{Column: column, Country: country})
	if err != nil {
		return "", err
	}
	var numbers []string
	for {
		entry, err := list.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(numbers, " "), nil
		}
		if err != nil {
			return "", err
		}
		number := entry.Number.E164
		if entry.Problem != nil {
			number = "!"
		}
		numbers = append(numbers, number)
	}
}

func TestSavedFilesHoldTheSameNumbers(t *testing.T) {
	for _, name := range []string{"plain.csv", "excel-german.csv", "excel-unicode.txt", "list.txt"} {
		file, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := numbersOf(string(file), "", ""); err != nil || got != gb+" "+de+" "+us {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

// expand spells out the three numbers, and takes "/" for a line's end.
var expand = strings.NewReplacer("<gb>", gb, "<de>", de, "<us>", us, "/", "\n").Replace

func TestFindsTheNumbers(t *testing.T) {
	for _, tc := range []struct{ name, file, column, country, want string }{
		{name: "title that mentions phones", file: "Phone list/phone/<gb>/<de>", want: "<gb> <de>"},
		{name: "number in a title row", file: "Contact,<us>/id,name,phone,city/1,A,<gb>,X/2,B,<de>,Y", want: "<gb> <de>"},
		{name: "column about phones", file: "phone_type,Phone #,fax/mobile,<gb>,<us>/mobile,,<us>/mobile,<de>,<us>", want: "<gb> ! <de>"},
		{name: "empty second phone column", file: "home phone,mobile/,<gb>", want: "<gb>"},
		{name: "unhelpful header", file: "who,contact,since/A,n.a.,2024-01-02/B,<gb>,2024-01-03", want: "! <gb>"},
		{name: "no header", file: "1001,A,<gb>/1002,B,<de>", want: "<gb> <de>"},
		{name: "no header, bad first row", file: "1001,A,none/1002,B,<de>", want: "! <de>"},
		{name: "no header, a cell says mobile", file: "A,<gb>,x/B,no phone,mobile/C,<de>,x", want: "<gb> ! <de>"},
		{name: "list under comments", file: "# Exported: 2024-01-02/# Source: shop/<gb>", want: "<gb>"},
		{name: "list with a bad first line", file: "+44oops/<gb>", want: "! <gb>"},
		{name: "list with a mangled first line", file: "4,474E+11/<gb>/<de>", want: "! <gb> <de>"},
		{name: "two numbers on a line", file: "<gb>/<de>;<us>/<us>", want: "<gb> ! <us>"},
		{name: "bad first row under the header", file: "name,phone/A,no phone/B,<gb>", want: "! <gb>"},
		{name: "first row mentions phones", file: "name,contact/Ann,no phone/Bob,<gb>", want: "! <gb>"},
		{name: "title as full as the header", file: "Customers,March/name,phone/Bob,<gb>", want: "<gb>"},
		{name: "ragged rows", file: "name,phone,note/A/B,<gb>/C,<de>,x,y", want: "! <gb> <de>"},
		{name: "shifted row", file: "name,ref,phone/A,1,2125550123/B, Jr,2125550199,2125550123", country: "US", want: "<us> !"},
		{name: "test numbers", file: "phone,country/+990123400,GB/'+990 123411,/+99012,GB/<gb>,GB", want: "+990123400 +990123411 ! <gb>"},
		{name: "test numbers, no header", file: "A,+990123400/B,+990123411", country: "DE", want: "+990123400 +990123411"},
		{name: "only a header", file: "name,phone", want: ""},
		{name: "nothing but bad numbers", file: "name,phone/A,x/B,", want: "! !"},
		{name: "column by name", file: "home,Work Phone/<gb>,<de>", column: "work_phone", want: "<de>"},
		{name: "column by position", file: "home,work/<gb>,<de>", column: "2", want: "<de>"},
		{name: "column by position, no header", file: "<gb>,<de>", column: "2", want: "<de>"},
		{name: "national form", file: "A,07400 123456/B,7400123456/C,447400123456/D,4915123456789", country: "GB", want: "<gb> <gb> <gb> <de>"},
		{name: "national form, no country", file: "phone/07400 123456/<de>", want: "! <de>"},
		{name: "country column", file: "phone,country/07400123456,UK/015123456789,deu/2125550123,", country: "US", want: "<gb> <de> <us>"},
		{name: "country column disagrees", file: "phone,country/07400123456,DE", country: "GB", want: "!"},
		{name: "country cell unreadable", file: "phone,country/0612345678,Frankland/0612345678,86/<gb>,Frankland/0612345678,NA", country: "NL", want: "! ! <gb> +31612345678"},
		{name: "valid only by the flag", file: "phone,country/07400123456,FR/0612345678,FR/07400123456,GB", country: "GB", want: "! +33612345678 <gb>"},
		{name: "lost plus, short number", file: "447400123456/4740612345", want: "<gb> +4740612345"},
		{name: "American, or New Zealand with no plus", file: "phone/447400123456/6469234567", want: "<gb> !"},
		{name: "American by the flag", file: "phone/6469234567", country: "US", want: "+16469234567"},
		{name: "American by the flag, among lost pluses", file: "phone/447400123456/6469234567", country: "US", want: "<gb> !"},
		{name: "German list that lost its zeros", file: "phone/17612345678/1601234567/17011345678/15123456789", want: "! ! ! !"},
	} {
		if got, err := numbersOf(expand(tc.file), tc.column, tc.country); err != nil || got != expand(tc.want) {
			t.Errorf("%s: got %q, %v; want %q", tc.name, got, err, expand(tc.want))
		}
	}
}

func TestSaysWhyItCannotFindTheNumbers(t *testing.T) {
	for _, tc := range []struct{ file, column, want string }{
		{file: "/ /", want: "empty"},
		{file: "name,city/A,Leeds", want: `the columns are 1 "name", 2 "city"`},
		{file: "name,account/A,447400123456", want: "no column looks like"},
		{file: "A,4.474E+11/B,4.915E+12", want: "in column 2, the phone is in a spreadsheet's scientific"},
		{file: "A,07400123456/B,07400123457", want: "--country"},
		{file: "home phone,mobile/<gb>,<de>", want: `(1 "home phone", 2 "mobile")`},
		{file: "<gb>,<de>", want: "more than one column"},
		{file: "phone,phone/<gb>,<de>", column: "phone", want: "more than one column"},
		{file: "name,phone/A,<gb>", column: "cell", want: `no column "cell"; the columns are 1 "name", 2 "phone"`},
		{file: "A,<gb>", column: "3", want: "from 1 to 2"},
	} {
		if _, err := numbersOf(expand(tc.file), tc.column, ""); err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "7400") {
			t.Errorf("%s: got %v, want an error with %q", tc.file, err, tc.want)
		}
	}
}

func TestReadNumber(t *testing.T) {
	for _, text := range []string{
		"447400123456", "447400123456.0", "447400123456,00", "447,400,123,456", "447,400,123,456.00", "447.400.123.456",
		"'+447400123456", "=+447400123456", "0044 7400 123456", "＋４４７４００１２３４５６", "tel:+44-7400-123456",
		"4.47400123456e+11", "4,47400123456E+11", "4.474001234560000000e+11", "447400123456.000000", "4,47,40,01,23,456", "447 400 123 456,00",
	} {
		if got, problem := ReadNumber(text, ""); got.E164 != gb {
			t.Errorf("%q: got %q, %v", text, got, problem)
		}
	}
	for text, want := range map[string]string{
		"4.474E+11":        "scientific",
		"4,474E+11":        "scientific",
		"4.4740012345e+11": "scientific",
		"+4.474E+11":       "scientific",
		"447400000000":     "rounded",
		"-447400123456":    "sum",
		"49151234567.8":    "sum",
		"02.01.2024":       "date",
		"33612345678":      "could be +4933612345678 (DE) or +33612345678 (FR)",
		"+44 7400 CALLME":  "only digits",
		"":                 "no phone number",
	} {
		if got, problem := ReadNumber(text, "DE"); problem == nil || !strings.Contains(problem.Detail, want) {
			t.Errorf("%q: got %q, %v; want a problem with %q", text, got, problem, want)
		}
	}
}

func TestLostPlusNeverBecomesAnotherNumber(t *testing.T) {
	for region := range phonenumbers.GetSupportedRegions() {
		example := phonenumbers.GetExampleNumberForType(region, phonenumbers.MOBILE)
		if example == nil {
			continue
		}
		want := phonenumbers.Format(example, phonenumbers.E164)
		for _, country := range []string{"", region, "GB", "DE"} {
			if got, problem := ReadNumber(want[1:], country); problem == nil && got.E164 != want {
				t.Errorf("%s without its plus, with country %q, was read as %s", want, country, got)
			}
		}
	}
}

func TestNoFileLosesANumberOrPanics(t *testing.T) {
	value := rapid.SampledFrom([]string{"", gb, "447400123456", "phone", "Phone list", "name", "17", "4.474E+11", "country", "GB", " ", "-"})
	rapid.Check(t, func(t *rapid.T) {
		var file strings.Builder
		width := rapid.IntRange(1, 4).Draw(t, "width")
		for _, row := range rapid.SliceOfN(rapid.SliceOfN(value, width, width), 1, 6).Draw(t, "rows") {
			file.WriteString(strings.Join(row, ",") + "\n")
		}
		column := rapid.SampledFrom([]string{"", "phone", "2"}).Draw(t, "column")
		list, err := Open(strings.NewReader(file.String()), Options{Column: column})
		if err != nil {
			return
		}
		got, _ := numbersOf(file.String(), column, "")
		if want := strings.Count(file.String(), gb); width == 1 && strings.Count(got, gb) < want {
			t.Fatalf("%s found %q in %q", list.Describe(), got, file.String())
		}
	})
}
