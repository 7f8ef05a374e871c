package phonelist

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"github.com/nyaruka/phonenumbers"
	"golang.org/x/text/language"
	"golang.org/x/text/language/display"
	"golang.org/x/text/unicode/norm"
)

// Country returns the ISO 3166 alpha-2 code for a two- or three-letter code or
// a country's name, or "" if it names no country with phone numbers.
func Country(text string) string {
	if len(text) > 100 || strings.ContainsFunc(text, unicode.IsDigit) { // a calling code would pass for a UN area code
		return ""
	}
	if code := isoCode(text); code != "" && (text == strings.ToUpper(text) || text == strings.ToLower(text)) {
		return code
	}
	if code := cmp.Or(countryNames()[nameKey(text)], isoCode(text)); code != "" { // Nga is Russia, and NGA Nigeria
		return code
	}
	// "United States (US)" and "DE - Germany" say it twice.
	if m := saidTwice.FindStringSubmatch(text); m != nil {
		if code := isoCode(m[2] + m[3]); code == countryNames()[nameKey(m[1]+m[4])] {
			return code
		}
	}
	return ""
}

var saidTwice = regexp.MustCompile(`^(.+)\((\w{2,3})\)$|^(\w{2,3}) ?[-–:] ?(.+)$`)

func isoCode(text string) string {
	region, err := language.ParseRegion(strings.TrimSpace(text))
	code := region.Canonicalize().String() // turns UK into GB
	if err != nil || phonenumbers.GetCountryCodeForRegion(code) == 0 {
		return ""
	}
	return code
}

// nameKey is a name without the small words and the order that vary between
// lists: "Korea, Republic of" and "The Republic of Korea" have one key.
func nameKey(name string) string {
	words := strings.Fields(fold(strings.NewReplacer(".", "", "'", "", "’", "").Replace(name)))
	words = slices.DeleteFunc(words, func(word string) bool { return word == "the" || word == "of" || word == "and" })
	if i := slices.Index(words, "st"); i >= 0 {
		words[i] = "saint"
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

const nameLanguages = "ar bg cs da de el es fi fr he hi hr hu id it ja ko nl no pl pt pt-PT ro ru sk sv th tr uk vi zh zh-Hant"

// otherNames are the official and everyday English names that Unicode's tables
// lack. A bare "Congo" or "Virgin Islands" is left out, since there are two.
var otherNames = map[string]string{
	"AE": "UAE", "BN": "Brunei Darussalam", "BO": "Plurinational State of Bolivia", "CD": "Democratic Republic of the Congo|DR Congo|DRC",
	"CG": "Republic of the Congo", "CI": "Ivory Coast", "CN": "People's Republic of China|Mainland China|PRC", "CV": "Cabo Verde|Cape Verde",
	"CZ": "Czech Republic", "FM": "Federated States of Micronesia", "HK": "Hong Kong|Hong Kong SAR", "IE": "Republic of Ireland",
	"GB": "UK|Great Britain|England|Scotland|Wales|Northern Ireland|United Kingdom of Great Britain and Northern Ireland|Großbritannien",
	"IR": "Islamic Republic of Iran", "KP": "Democratic People's Republic of Korea", "KR": "Korea|Republic of Korea",
	"LA": "Lao People's Democratic Republic", "MD": "Republic of Moldova", "MK": "North Macedonia|Macedonia", "MM": "Myanmar|Burma",
	"MO": "Macao|Macau|Macao SAR", "NL": "Holland|Kingdom of the Netherlands", "PS": "Palestine|State of Palestine", "RU": "Russian Federation",
	"SA": "KSA", "SY": "Syrian Arab Republic", "SZ": "Eswatini|Swaziland", "TL": "East Timor", "TR": "Türkiye|Turkey",
	"TW": "Taiwan, Province of China", "TZ": "United Republic of Tanzania", "US": "US|USA|United States of America|EEUU|EUA",
	"VA": "Holy See|Vatican", "VE": "Bolivarian Republic of Venezuela", "VN": "Viet Nam",
}

// countryNames gives the code for each nameKey. English comes first, and a name
// on which other languages disagree stands for no country.
var countryNames = sync.OnceValue(func() map[string]string {
	names := map[string]string{}
	regions := phonenumbers.GetSupportedRegions()
	for tag := range strings.FieldsSeq(nameLanguages) {
		namer := display.Regions(language.MustParse(tag))
		for code := range regions {
			key := nameKey(namer.Name(language.MustParseRegion(code)))
			if other, taken := names[key]; taken && other != code {
				code = ""
			}
			names[key] = code
		}
	}
	for code := range regions {
		names[nameKey(display.English.Regions().Name(language.MustParseRegion(code)))] = code
		for name := range strings.SplitSeq(otherNames[code], "|") {
			names[nameKey(name)] = code
		}
	}
	delete(names, "")
	delete(names, "congo")
	return names
})

// place is what a cell says about where its row's number is from.
type place struct {
	country string
	// areaCode is set by a calling code such as +1 876.
	areaCode string
	kind     placeKind
}

type placeKind int

const (
	noPlace    placeKind = iota // the cell is empty, or says that it is
	unreadable                  // it holds something else
	byISOCode
	byName
	byPlusCode // +44, 0044, "India (+91)"
	byBareCode // 44, which could as well be an age or an id
)

var (
	missing  = regexp.MustCompile(`^(?i:|-+|\?+|0|n/a|#n/a|n\.a\.|nan|nil|none|null|\\n|unknown|undefined)$`)
	plusCode = regexp.MustCompile(`^(?:[^\d+]*\+ ?|00 ?)(\d{1,3}|1\d{3})(?:[ (-]+(\d{3,4}))?[^\d+]*$`)
	bareCode = regexp.MustCompile(`^=?([1-9]\d{0,2}|1\d{3})(?:[ -](\d{3,4})|[.,]0+)?$`)
)

func readPlace(text string) place {
	if missing.MatchString(text) {
		return place{}
	}
	if country := Country(text); country != "" {
		if len(text) <= 3 && isoCode(text) != "" {
			return place{country: country, kind: byISOCode}
		}
		return place{country: country, kind: byName}
	}
	text = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, norm.NFKC.String(text))
	kind, m := byPlusCode, plusCode.FindStringSubmatch(text)
	if m == nil {
		kind, m = byBareCode, bareCode.FindStringSubmatch(text)
	}
	if m == nil {
		return place{kind: unreadable}
	}
	digits, areaCode := m[1], m[2]
	if len(digits) == 4 {
		digits, areaCode = digits[:1], digits[1:]
	}
	code, _ := strconv.Atoi(digits) // the patterns admit only numbers
	country := phonenumbers.GetRegionCodeForCountryCode(code)
	if phonenumbers.GetCountryCodeForRegion(country) == 0 {
		return place{kind: unreadable}
	}
	return place{country: country, areaCode: areaCode, kind: kind}
}
