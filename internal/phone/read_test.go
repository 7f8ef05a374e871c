package phone

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nyaruka/phonenumbers"
)

func TestSettlesWhatDigitsMean(t *testing.T) {
	for _, test := range []struct{ text, country, want string }{
		{"4917612345678", "DE", "+4917612345678"},
		{"49 211 234567", "DE", "+49211234567"},
		{"493012345678", "DE", "+493012345678"},
		{"436641234567", "AT", "+436641234567"},
		{"628123456789", "ID", "+628123456789"},
		{"17611234567", "DE", "+4917611234567"},
		{"13124567890", "CN", "+8613124567890"}, // also +1 312 456 7890
		{"(51) 98765-4321", "BR", "+5551987654321"},
		{"55991234567", "BR", "+5555991234567"},
		{"9123456789", "IN", "+919123456789"},
		{"212345678", "IT", "+390212345678"},
		{"498452804", "AU", "+61498452804"}, // also a short German landline
		{"3931234567", "IT", "+393931234567"},
		{"6469234567", "US", "+16469234567"},
		{"8 (912) 345-67-89", "RU", "+79123456789"},
		{"+49 1711234567.0", "", "+491711234567"},
		{"0812 3456 7890 1", "ID", "+62812345678901"},
		{"1711234567.0", "DE", "+491711234567"},
		{"2.125550123E9", "US", "+12125550123"},
		{"+52 1 33 1234 5678", "", "+523312345678"},
		{"5213312345678", "MX", "+523312345678"},
		{"044 33 1234 5678", "MX", "+523312345678"},
		{"+39 (0)347 123 4567 ", "", "+393471234567"},
		{"+34 (0)612 345 678", "", "+34612345678"},
		{"001 65 9876 5432", "HK", "+6598765432"},
		{"001 212 555 0123", "SG", "+12125550123"},
		{"010 44 7400 123456", "JP", "+447400123456"},
		{"0172/7654321", "DE", "+491727654321"},
		{"0172 / 765 43 21", "DE", "+491727654321"},
		{"0172/765/4321", "DE", "+491727654321"},
		{"+49 (0)33203/12345", "", "+493320312345"},
		{"089 7654321-12", "DE", "+4989765432112"},
		{"06/12/34/56/78", "FR", "+33612345678"},
		{"0475/12.34.56", "BE", "+32475123456"},
		{"20.12.2024", "DK", "+4520122024"},
	} {
		if got, problem := Parse(test.text, test.country); got.E164 != test.want {
			t.Errorf("%q in %q: got %v, %v; want %s", test.text, test.country, got, problem, test.want)
		}
	}
}

func TestRefusesWhatCouldBeAnotherNumber(t *testing.T) {
	for _, test := range []struct{ text, country, want string }{
		{"0033 6 23 45 67 89", "SG", "could be +33623456789 (FR) or +3623456789 (HU)"},
		{"33612345678", "DE", "could be +4933612345678 (DE) or +33612345678 (FR)"},
		{"15203456789", "DE", "could be +4915203456789 (DE) or +15203456789 (US)"},
		{"49211234567", "DE", "could be +4949211234567 (DE) or +49211234567 (DE)"},
		{"+49 4917612345678", "", "or +4917612345678 (DE)"},
		{"+49 0049 1711234567", "", "or +491711234567 (DE)"},
		{"+3125550123", "US", "or +13125550123 (US)"},
		{"31255501888", "US", "not a valid number in US; if it is +31255501888 (NL)"},
		{"0172 7654321/2", "DE", "holds two numbers"},
		{"0172/7654321/22", "DE", "holds two numbers"},
		{"0172 765 43 21 - 2", "DE", "holds two numbers"},
		{"0172.7654321.2", "DE", "holds two numbers"},
		{"0172 7654321 2024", "DE", "holds two numbers"},
		{"+(646) 923-4567", "US", "could be +6469234567 (NZ) or +16469234567 (US)"},
		{"0172 7654321-2", "DE", "holds two numbers"},
		{"0172 7654321 (2)", "DE", "holds two numbers"},
		{"+49 89 765432 / 33", "", "holds two numbers"},
		{"089 765432\n765433", "DE", "holds two numbers"},
		{"089 765432 765433", "DE", "holds two numbers"},
		{"089 765432 - 765433", "DE", "holds two numbers"},
		{"0812 3456 789/90", "ID", "holds two numbers"},
		{"07400 123456 07400 123457", "GB", "holds two numbers"},
		{"07400 123456 or 07400 123457", "GB", "holds two numbers"},
		{"+1 212 555 0123 ::: +1 212 555 0124", "", "holds two numbers"},
		{"+1 212 555 0123 ext. 12", "", "has an extension"},
		{"+49 89 765432²", "", "may have only"},
		{"2.12555012E9", "US", "loses digits"},
		{"1711234567.8", "DE", "has decimals"},
	} {
		if got, problem := Parse(test.text, test.country); problem == nil || !strings.Contains(problem.Detail, test.want) {
			t.Errorf("%q in %q: got %v, %v; want %q", test.text, test.country, got, problem, test.want)
		}
	}
}

func TestAnArgentineMobileNeedsItsAreaCode(t *testing.T) {
	for _, text := range []string{"09 15-2345-6789", "15-2345-6789", "+54 9 15 2345-6789", "+54 15 2345-6789"} {
		if got, problem := Parse(text, "AR"); problem == nil || !strings.Contains(problem.Detail, "no area code") {
			t.Errorf("%q: got %v, %v", text, got, problem)
		}
	}
}

func TestEveryCountrysNumbersReadBack(t *testing.T) {
	for region := range phonenumbers.GetSupportedRegions() {
		random := rand.New(rand.NewPCG(uint64(region[0]), uint64(region[1])))
		for _, kind := range []phonenumbers.PhoneNumberType{phonenumbers.MOBILE, phonenumbers.FIXED_LINE} {
			number := phonenumbers.GetExampleNumberForType(region, kind)
			if number == nil {
				continue
			}
			if *number.NationalNumber += random.Uint64N(100); !phonenumbers.IsValidNumber(number) {
				continue
			}
			want := phonenumbers.Format(number, phonenumbers.E164)
			for _, format := range []phonenumbers.PhoneNumberFormat{phonenumbers.NATIONAL, phonenumbers.INTERNATIONAL, phonenumbers.RFC3966} {
				text := phonenumbers.Format(number, format)
				if want[:4] == "+549" && format == phonenumbers.NATIONAL {
					text = "011 15-" + want[6:] // the library leaves out the area code
				}
				if got, problem := Parse(text, region); got.E164 != want {
					t.Errorf("%q in %s: got %v, %v", text, region, got, problem)
				}
			}
			for _, text := range []string{want[1:], "00" + want[1:]} {
				if got, problem := Parse(text, region); problem == nil && got.E164 != want {
					t.Errorf("%q in %s was read as %v", text, region, got)
				}
			}
		}
	}
}

func FuzzColumn(f *testing.F) {
	f.Add("4917612345678\n1.5203456789E10\n0172 7654321/2", "DE")
	f.Add("whatsapp:+44 (0)7400 123456\n(51) 98765-4321\n४४७४००१२३४५६", "")
	f.Fuzz(func(t *testing.T, cells, country string) {
		if phonenumbers.GetCountryCodeForRegion(country) == 0 {
			country = ""
		}
		var column Column
		for cell := range strings.Lines(cells) {
			column.Add(cell, Origin{Country: country})
		}
		for cell := range strings.Lines(cells) {
			number, problem := column.Parse(cell, Origin{Country: country})
			if (problem == nil) == (number == Number{}) {
				t.Fatalf("%q gave %v and %v", cell, number, problem)
			}
			// Prefixes come and go, but a number's last digits are always the cell's.
			if problem == nil && !strings.HasSuffix(Digits(cell), number.E164[len(number.E164)-3:]) {
				t.Fatalf("%q was read as %v", cell, number)
			}
		}
	})
}
