package phone

import (
	"regexp"
	"strings"
	"testing"
)

func TestNumbersAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{
		"+447400123456", " +44 7400 123456\n", "+44.7400.123.456", "+44-7400-123456", "(+44) 7400 123456", "+44 (7400) 123456",
		"+44 (0)7400 123456", "+44 (0) 7400 123456", "+44 07400 123456", "00447400123456", "0044 (0)7400 123456", "00 44 7400 123456",
		"tel:+44-7400-123456", "TEL:00447400123456", "＋４４　７４００　１２３４５６", "（＋４４）７４００－１２３４５６",
		"\u202a+44 7400 123456\u202c", "\u200e+44\u00a07400\u202f123456\u200f", "\u2066+44 7400\u2011123456\u2069", "\ufeff+44 7400–123456",
		"+٤٤٧٤٠٠١٢٣٤٥٦", "+۴۴۷۴۰۰۱۲۳۴۵۶", "+४४७४००१२३४५६", "+๔๔๗๔๐๐๑๒๓๔๕๖", "+௪௪௭௪௦௦௧௨௩௪௫௬", "+𝟒𝟒𝟟𝟜𝟘𝟘𝟷𝟸𝟹𝟺𝟻𝟼", "➕\ufe0f44 7\ufe0f\u20e3400 123456",
		"WhatsApp:+447400123456", "sms:+447400123456", "p:+447400123456", "Tel. +44 7400 123456", "Mobile: +44 7400 123456", "+44 7400 123456 (mobile)",
		"https://wa.me/447400123456", "447400123456@s.whatsapp.net", "%2B447400123456", "'+447400123456", "“+447400123456”", "+0044 7400 123456",
		"+44/7400/123456", "+44\t7400\t123456",
	} {
		for _, country := range []string{"", "US", "gb"} {
			if got, problem := Parse(text, country); got != (Number{"+447400123456", "GB"}) {
				t.Errorf("%q in %q: %v, %v", text, country, got, problem)
			}
		}
	}
}

func TestCountry(t *testing.T) {
	for _, test := range []struct{ text, country, e164, want string }{
		{"07400 123456", "GB", "+447400123456", "GB"},
		{"(0)7400 123456", "GB", "+447400123456", "GB"},
		{"(201) 555-0123", "us", "+12015550123", "US"},
		{"011 44 7400 123456", "US", "+447400123456", "GB"},
		{"0011 44 7400 123456", "AU", "+447400123456", "GB"},
		{"+1 876 210 1234", "", "+18762101234", "JM"},
		{"+44 7781 123456", "", "+447781123456", "GG"},
		{"+39 02 1234 5678", "", "+390212345678", "IT"},
		{"+39 (0)2 1234 5678", "", "+390212345678", "IT"}, // Italy's 0 is part of the number
		{"+49 (0)151 23456789", "", "+4915123456789", "DE"},
		{"+1 999 555 0123", "", "+19995550123", "US"}, // a range that the library does not know
		{"+44 7700 900123", "", "+447700900123", "GB"},
		{"+800 1234 5678", "", "+80012345678", "001"},
	} {
		if got, problem := Parse(test.text, test.country); got != (Number{test.e164, test.want}) {
			t.Errorf("%q in %q: %v, %v", test.text, test.country, got, problem)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for _, test := range []struct{ text, country, want string }{
		{"", "", "invalid_request: phone is required"},
		{"07400123456", "", "invalid_phone: phone is ambiguous"},
		{"447400123456", "", "invalid_phone: phone is ambiguous"},
		{"07400123456", "UK", "invalid_request: country must be"},
		{"+44 7400", "", "invalid_phone: phone is too short"},
		{"+1 555 0123", "", "invalid_phone: phone is too short"},
		{"+44 7400 123456 789", "", "invalid_phone: phone is too long"},
		{"+999 7400 123456", "", "invalid_phone: phone has a country code"},
		{"+44 7400 12345O", "", "invalid_phone: phone may have only"},
		{"+1 800 FLOWERS", "", "invalid_phone: phone may have only"},
		{"4.474E+11", "GB", "invalid_phone: phone is in a spreadsheet's scientific"},
		{"+447400123456 +447400123457", "", "invalid_phone: phone holds two numbers"},
		{"+", "", "invalid_phone: phone has no digits"},
		{"00", "", "invalid_phone: phone is too short"},
	} {
		if got, problem := Parse(test.text, test.country); problem == nil || !strings.HasPrefix(problem.Error(), test.want) {
			t.Errorf("%q in %q: %v, %v", test.text, test.country, got, problem)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("+44 (0)7400 123456", "")
	f.Add("tel:0011 44 7400 123456", "AU")
	f.Add("\u202a０７４００", "gb")
	e164 := regexp.MustCompile(`^\+[1-9][0-9]{4,18}$`)
	f.Fuzz(func(t *testing.T, text, country string) {
		if number, problem := Parse(text, country); problem == nil && (!e164.MatchString(number.E164) || len(number.Country) < 2 || number.Country == "ZZ") {
			t.Fatalf("got %v", number)
		}
	})
}
