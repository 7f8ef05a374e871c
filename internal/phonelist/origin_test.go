package phonelist

import (
	"slices"
	"strings"
	"testing"

	"github.com/nyaruka/phonenumbers"
	"golang.org/x/text/language"
	"golang.org/x/text/language/display"
)

func TestRowsTakeTheirCountries(t *testing.T) {
	// Each of these is valid in national form in two countries.
	numbers := strings.NewReplacer("<fr>", "+33623456789", "<nl>", "+31623456789", "<in>", "+918122345678", "<indiana>", "+18122345678")
	for _, tc := range []struct{ name, file, country, want string }{
		{"longer header", "ShipCountry,tel/FR,0623456789/NL,0623456789", "FR", "<fr> <nl>"},
		{"row beats flag", "country,tel/NL,0623456789/,0623456789/-,0623456789", "FR", "<nl> <fr> <fr>"},
		{"names", "tel,Land/0623456789,Niederlande/0623456789,The Netherlands/0623456789,法国/8122345678,U.S.A.", "", "<nl> <nl> <fr> <indiana>"},
		{"the phone's own address", "billing_country,shipping_country,shipping_phone/FR,NL,0623456789/FR,,0623456789", "", "<nl> <fr>"},
		{"two addresses", "billing_country,shipping_country,phone/FR,NL,0623456789/FR,FR,0623456789/US,NL,0623456789", "", "! <fr> <nl>"},
		{"address abroad", "ship_country,phone/FR,07400 123456/FR,0623456789", "GB", "<gb> <fr>"},
		{"codes by content", "market,phone/FR,0623456789/NL,0623456789", "FR", "<fr> <nl>"},
		{"names by content, no header", "Ann,India,8122345678/Bo,United States,8122345678", "", "<in> <indiana>"},
		{"neither header helps", "who,where,contact/Ann,India,8122345678/Bo,France,0623456789", "", "<in> <fr>"},
		{"calling codes", "ISD,mobile/91,8122345678/1.0,8122345678/0031,0623456789/France (+33),623456789/'+91,918122345678/+91,<gb>", "US", "<in> <indiana> <nl> <fr> <in> <gb>"},
		{"calling codes called countries", "Country Code,mobile/91,8122345678/44,7400123456", "US", "<in> <gb>"},
		{"calling codes by content", "x,mobile/+91,8122345678/+1,8122345678", "US", "<in> <indiana>"},
		{"bare calling codes by content", "91,8122345678/31,623456789", "US", "<in> <nl>"},
		{"calling code beats country", "country,cc,mobile/US,+91,8122345678/US,,8122345678", "", "<in> <indiana>"},
		{"calling code with an area code", "dial,mobile/+1-876,2101234/+1876,8762101234", "", "+18762101234 +18762101234"},
		{"unreadable calling code", "dial,mobile/+999,8122345678/+91,8122345678", "US", "! <in>"},
		{"area codes", "Vorwahl,Rufnummer/0151,23456789/151,23456789/0151,015123456789", "DE", "<de> <de> <de>"},
		{"area codes said twice", "area_code,phone/212,2125550123/212,555-0123", "US", "<us> <us>"},
		{"area codes that pass for calling codes", "ddd,celular/51,987654321/98,987654321", "BR", "+5551987654321 +5598987654321"},
		{"a prefix that is an area code", "phone_prefix,phone/0151,23456789", "DE", "<de>"},
		{"an area code that is a calling code", "area code,phone/91,8122345678/44,7400123456", "US", "<in> <gb>"},
		{"a prefix that is a title", "prefix,phone/MR,22123456/MS,22123457", "NO", "+4722123456 +4722123457"},
		{"a misspelt country", "billing_country,phone/Inida,8122345678/Inida,918122345678", "US", "! <in>"},
		{"one row that may have a calling code", "x,phone/91,8122345678", "US", "!"},
		{"states", "state,phone/IN,8122345678/CA,2125550123", "US", "<indiana> <us>"},
		{"states or countries", "IN,8122345678/CA,2125550123", "US", "! <us>"},
		{"states, no flag", "x,phone/DE,3025550123", "", "!"},
		{"languages", "language,nationality,phone/fr,FR,0623456789", "NL", "<nl>"},
		{"languages or countries", "x,phone/fr,0623456789/nl,0623456789", "NL", "! <nl>"},
		{"ages and ids", "age,country_id,active,phone/91,91,1,8122345678/44,44,1,7402345678", "US", "<indiana> +17402345678"},
		{"a flag of ones", "active,phone/1,8122345678/1,8122345678", "IN", "<in> <in>"},
		{"ISO numbers", "country,phone/250,0623456789/528,0623456789", "FR", "! !"},
		{"Namibia or nothing", "country,phone/NA,0811234567/ZA,0811234567", "ZA", "! +27811234567"},
		{"shifted country", "phone,name,country/0623456789,Doe, Jo,NL/0623456789,Al,NL", "FR", "! <nl>"},
	} {
		if got, err := numbersOf(expand(tc.file), "", tc.country); err != nil || got != numbers.Replace(expand(tc.want)) {
			t.Errorf("%s: got %q, %v; want %q", tc.name, got, err, tc.want)
		}
	}
}

func TestAColumnThatTheSampleMissesChangesNoNumber(t *testing.T) {
	const indiana, india = "+18122345678", "+918122345678"
	for _, tc := range []struct{ name, header, early, late, country, want string }{
		{"countries", "x,phone/", ",2125550123", "IN,8122345678/India,8122345678/US,8122345678/,8122345678/IN," + india, "US", "! ! " + indiana + " " + indiana + " " + india},
		{"calling codes", "x,phone/", ",2125550123", "+91,8122345678/91,8122345678/+1,8122345678/+91,918122345678", "US", "! ! " + indiana + " " + india},
		{"a calling code and a typo", "x,phone/", ",2125550123", "+33,2125550123", "US", "!"},
		{"a landline", "x,phone/", ",2125550123", "GB,2079460123", "US", "!"},
		{"a lost plus", "x,phone/", ",447400123456", "CN,13124567890", "", "!"},
		{"after placeholders", "x,phone/", "not set,2125550123", "India,8122345678", "US", "!"},
		{"after numbers with a plus", "x,phone/", "GB,<gb>", "IN,8122345678", "US", "!"},
		{"after one calling code", "x,phone/", "1,2125550123", "1,8122345678/91,8122345678", "US", indiana + " !"},
		{"after one country", "x,phone/", "CA,4165550123", "GB,2079460123", "US", "!"},
		{"beyond the header", "phone,name/", "2125550123,Al", "8122345678,Bo,India", "US", "!"},
		{"no header", "", "Al,2125550123", "Bo,8122345678,India", "US", "!"},
		{"beside a country", "country,x,phone/", "US,,2125550123", "US,+91,8122345678", "", "!"},
		{"named, beside a country", "country,dial,phone/", "US,,2125550123", "US,+91,8122345678", "", india},
		{"named as the refusal says", "calling code,phone/", ",2125550123", "91,8122345678", "US", india},
		{"a prefix", "prefix,phone/", ",2125550123", "+91,8122345678/Mr,8122345678", "US", "! " + indiana},
		{"area codes", "Vorwahl,Rufnummer/", ",015123456789", "0151,23456789", "DE", de},
		{"named for something else", "state,age,phone/", ",,2125550123", "IN,91,8122345678", "US", indiana},
		{"states", "x,phone/", "CA,2125550123/TX,2125550123", "IN,8122345678/India,8122345678", "US", indiana + " !"},
		{"a flag", "x,phone/", "1,8122345678", "1,8122345678", "IN", india},
		{"quantities", "x,phone/", "33,2125550123", "91,8122345678", "US", indiana},
	} {
		early := strings.Repeat(tc.early+"/", sampleRows)
		got, err := numbersOf(expand(tc.header+early+tc.late), "", tc.country)
		numbers, first := strings.Fields(got), strings.Count(early, "/")
		if err != nil || len(numbers) < first {
			t.Fatalf("%s: got %d rows, %v", tc.name, len(numbers), err)
		}
		if got := strings.Join(numbers[first:], " "); got != tc.want || slices.Contains(numbers[:first], "!") {
			t.Errorf("%s: got %s, and then %q; want %q", tc.name, numbers[0], got, tc.want)
		}
	}
}

func TestAStrayCountryIsExplained(t *testing.T) {
	list, err := Open(strings.NewReader("x,phone\n"+strings.Repeat(",2125550123\n", sampleRows)+"India,8122345678"), Options{Country: "US"})
	if err != nil {
		t.Fatal(err)
	}
	var last Entry
	for entry, err := list.Next(); err == nil; entry, err = list.Next() {
		last = entry
	}
	const want = `phone could be +18122345678 (US) or +918122345678 (IN): write the right one, with its +; if column 1 ("x") holds countries, name it "country"`
	if last.Problem == nil || last.Problem.Detail != want || last.Number.E164 != "" {
		t.Errorf("got %+v", last)
	}
}

func TestTheColumnSettlesTwoReadings(t *testing.T) {
	for _, tc := range []struct{ name, file, country, want string }{
		{"national", "13124567890/15054567890/13901234567", "CN", "+8613124567890 +8615054567890 +8613901234567"},
		{"national, with no flag", "13124567890/15054567890/13901234567", "", "! ! !"},
		{"grouped as a national number", "(51) 98765-4321/51 987 654 321", "", "! +51987654321"},
		{"lost zeros", "15203456789/17611234567/1711234567", "DE", "+4915203456789 +4917611234567 +491711234567"},
		{"kept zeros", "15203456789/017611234567/01711234567", "DE", "! +4917611234567 +491711234567"},
		{"lost pluses", "33612345678/4915123456789/4917611234567", "DE", "+33612345678 <de> +4917611234567"},
		{"mixed", "33612345678/4915123456789/4917611234567/1711234567", "DE", "! <de> +4917611234567 +491711234567"},
		{"typed with and without 1", "12125550123/2125550123/6469234567", "US", "<us> <us> +16469234567"},
		{"one foreign number", "447400123456/4747995104/2125550123/2125550123/2125550123/2125550123", "US", "<gb> ! <us> <us> <us> <us>"},
		{"lost Italian zeros", "212345678/383975358/3471234567", "IT", "+390212345678 ! +393471234567"},
		{"some have their own code", "62265246055/628123456789/08123456789/08123456789", "ID", "+62265246055 +628123456789 +628123456789 +628123456789"},
		{"an extra digit", "(312) 555-01888/31255501888/2125550123/2125550123/2125550123/2125550123/447400123456", "US", "! ! <us> <us> <us> <us> <gb>"},
	} {
		if got, err := numbersOf(expand("phone/"+tc.file), "", tc.country); err != nil || got != expand(tc.want) {
			t.Errorf("%s: got %q, %v; want %q", tc.name, got, err, tc.want)
		}
	}
}

func TestSaysWhichColumnsItUses(t *testing.T) {
	list, err := Open(strings.NewReader(expand("Export/cc,Home Country,Mobile/+44,France,7400123456")), Options{Country: "US"})
	const want = `Reading numbers from column 3 ("Mobile"); calling codes from column 1 ("cc"); countries from column 2 ("Home Country"); ` +
		"assuming US where a row gives no country; leaving out 1 title row at the top."
	if err != nil {
		t.Fatal(err)
	}
	if got := list.Describe(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestCountry(t *testing.T) {
	for text, want := range map[string]string{
		"uk": "GB", "DEU": "DE", "Korea, Republic of": "KR", "Korea (Democratic People's Republic of)": "KP", "COTE D'IVOIRE": "CI", "St. Kitts & Nevis": "KN",
		"United States (US)": "US", "DE - Germany": "DE", "🇧🇷 Brasil": "BR", "Österreich": "AT", "Россия": "RU", "Niger": "NE", "Nigeria": "NG",
		"Guinea": "GN", "Equatorial Guinea": "GQ", "Dominica": "DM", "Georgia (US)": "", "Congo": "", "Europe": "", "44": "", "": "", "?": "",
	} {
		if got := Country(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	for code := range phonenumbers.GetSupportedRegions() {
		for tag := range strings.FieldsSeq("en " + nameLanguages) {
			name := display.Regions(language.MustParse(tag)).Name(language.MustParseRegion(code))
			if got := Country(name); got != code && (got != "" || tag == "en") {
				t.Errorf("%s is %q in %s, which was read as %q", code, name, tag, got)
			}
		}
	}
}

func FuzzList(f *testing.F) {
	f.Add("dial,Land,Vorwahl,tel\n+1-876,United States (US),0151,2101234\n", "", "de")
	f.Add("Ann;India;8122345678\nBo;NA;4,474E+11;x\n", "3", "")
	f.Fuzz(func(t *testing.T, file, column, country string) {
		list, err := Open(strings.NewReader(file), Options{Column: column, Country: Country(country)})
		if err != nil {
			return
		}
		list.Describe()
		for entry, err := list.Next(); err == nil; entry, err = list.Next() {
			if (entry.Problem == nil) != strings.HasPrefix(entry.Number.E164, "+") {
				t.Fatalf("got %+v", entry)
			}
		}
	})
}
