package phonelist

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/sheet"
)

// These match a name as words leaves it.
var (
	plainCountryName   = regexp.MustCompile(`^((phone )?country ?(code|iso)?|iso|land|pays|pais)$`)
	countryName        = regexp.MustCompile(`country|国家|國家|국가|страна|^国$|\b(iso ?\d*|ctry|cntry|\w*land|lander\w*|pays|pais|paese|nazione|kraj|ulke|negara)\b`)
	callingCodeName    = regexp.MustCompile(`\b(dial\w*|calling|isd|idd|ddi|lande\w*vorwahl|cc)\b|(phone|mobile|tel) ?(country ?)?code\b`)
	addressCountryName = regexp.MustCompile(`(bill|ship|address|home|mailing|customer|residen)\w* (to )?country$`)
	// These may name a calling code, an area code, or Mr and Ms.
	prefixName   = regexp.MustCompile(`\b(area ?code|vorwahl|prefi\w+|indicati\w+)\b`)
	areaCodeName = regexp.MustCompile(`\b(std( code)?|ddd|ortsvorwahl|netnummer)\b`)
	// Columns that may hold countries or small numbers, but not the phone's.
	notOriginName = regexp.MustCompile(`birth|nationali|citizen|passport|currency|timezone|\b(ip|issu\w+|card|bank|lang\w*|locale|sprache|` +
		`idioma|lingua|taal|bundesland|time zone|tz|utc|offset)\b`)
	notCountryName = regexp.MustCompile(`\b(state|province|county|canton|kanton|uf|estado|provincia|city|name|title|salutation|initials|id|no|nr|age|qty|quantity|count|` +
		`amount|total|price|score|points|size|ext|extension|area|floor|department|departement)\b`)
	camelCase = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
)

// subdivisions are the states and provinces of the US, Canada, Brazil, India and
// Australia whose short forms are also countries' codes.
var subdivisions = strings.Fields("AL AR AS AZ CA CO DE GA GU ID IL IN KY LA MA MD ME MN MO MP MS MT NC NE PA PR SC SD TN VA VI " +
	"NL NU PE SK YT AC AM BA ES RO RS SE TO BR CG CH HR MH ML MZ TG TR UK NT SA Georgia")

func isSubdivision(text string) bool { return slices.Contains(subdivisions, text) }

func words(name string) string { return fold(camelCase.ReplaceAllString(name, "$1 $2")) }

// originColumn is a column of countries or calling codes.
type originColumn struct {
	index int
	// rank orders the columns: a row's country comes from the highest that it
	// fills. Those of one rank must agree on the number.
	rank int
	// plain is set for a column that is named just "country".
	plain bool
	// codes is set if it holds calling codes, and bareCodes if 44 stands for +44.
	codes, bareCodes bool
	// doubtful is set if it may hold something else, such as US states. Such a
	// column gives no country, but a number that it would change is refused.
	doubtful bool
}

// The parts of a rank. A word shared with the phone column's name adds rankShared.
const (
	rankNamed  = 1
	rankPlain  = 2
	rankShared = 4
	rankCodes  = 1000
)

// findOrigins finds the columns that say where the numbers are from.
func (s sample) findOrigins(at layout, country string) (origins []originColumn, areaColumn int) {
	areaColumn = none
	data, phoneWords := s[at.first:], strings.Fields(words(s.at(at.header, at.column)))
	width := data.widest()
	if at.header != none {
		width = max(width, sheet.Extent(s[at.header].Cells))
	}
	for column := range width {
		name := words(s.at(at.header, column))
		if column == at.column || notOriginName.MatchString(name) {
			continue
		}
		content := data.survey(column)
		origin, ok := data.judge(content, name, at.column, country)
		if !ok {
			// In a longer file, the area codes may come after the sample.
			mayFollow := len(s) == sampleRows && areaColumn == none
			if (areaCodeName.MatchString(name) || prefixName.MatchString(name)) && (2*content.digits > content.filled || mayFollow) {
				areaColumn = column
			}
			continue
		}
		for word := range strings.FieldsSeq(name) {
			if slices.Contains(phoneWords, word) {
				origin.rank += rankShared
			}
		}
		origins = append(origins, origin)
	}
	slices.SortStableFunc(origins, func(a, b originColumn) int { return cmp.Compare(b.rank, a.rank) })
	return origins, areaColumn
}

// content is what a column's cells hold.
type content struct {
	column  int
	places  []place
	kinds   map[placeKind]int
	filled  int
	unusual int // cells that are not in capitals though they are ISO codes, or are a bare 1
	states  int
	ones    int
	digits  int // cells with no letter
}

func (s sample) survey(column int) content {
	c := content{column: column, kinds: map[placeKind]int{}}
	for row := range s {
		text := s.at(row, column)
		p := readPlace(text)
		c.places = append(c.places, p)
		if p.kind == noPlace {
			continue
		}
		c.kinds[p.kind]++
		c.filled++
		if !strings.ContainsFunc(text, unicode.IsLetter) {
			c.digits++
		}
		if p.kind == byISOCode && text != strings.ToUpper(text) || text == "1" {
			c.unusual++
		}
		if isSubdivision(text) {
			c.states++
		}
		if text == "1" {
			c.ones++
		}
	}
	return c
}

// judge decides from a column's name and content whether it gives the origin
// of the numbers in another.
func (s sample) judge(c content, name string, numbers int, country string) (origin originColumn, ok bool) {
	readable := c.filled - c.kinds[unreadable]
	bare := 2*c.kinds[byBareCode] > readable
	origin = originColumn{index: c.column, plain: plainCountryName.MatchString(name), codes: 2*(c.kinds[byPlusCode]+c.kinds[byBareCode]) > readable}
	namesCodes := callingCodeName.MatchString(name)
	origin.codes = origin.codes || namesCodes && c.filled == 0
	prefix := prefixName.MatchString(name)
	if areaCodeName.MatchString(name) || prefix && !origin.codes && !countryName.MatchString(name) {
		return origin, false
	}
	named := origin.plain || addressCountryName.MatchString(name) && 2*c.digits <= c.filled ||
		(namesCodes || prefix || countryName.MatchString(name)) && 2*readable >= c.filled
	if !named && (readable == 0 || 3*readable < 2*c.filled || notCountryName.MatchString(name)) {
		return origin, false
	}
	var f fit
	if !named || c.kinds[byBareCode] > 0 {
		f = s.fit(c, numbers, country)
	}
	fits := f.good()
	origin.bareCodes = fits || namesCodes
	switch {
	case origin.plain:
		origin.rank = rankPlain
	case named && bare && (!origin.bareCodes || strings.HasSuffix(name, " id")): // some table's key
		return origin, false
	case named:
		origin.rank = rankNamed
	case !fits, bare && c.unusual == readable:
		return origin, false
	default:
		// Lower-case codes are often languages, and bare numbers anything at all.
		unmistakable := !bare && c.unusual == 0 && c.kinds[unreadable] == 0
		origin.doubtful = c.states == readable || f.onlyAssumed > f.onlyHere || f.onlyHere == 0 && !unmistakable ||
			bare && f.rows < 2 || !bare && c.unusual > 0 && country == ""
	}
	if origin.codes && origin.bareCodes || origin.codes && !bare {
		origin.rank += rankCodes
	}
	return origin, true
}

// fit counts the national numbers that a column gives a country, and those that
// are then valid: at all, only so, and only in the country assumed for the list.
type fit struct{ rows, valid, onlyHere, onlyAssumed int }

func (f fit) good() bool { return f.valid > 0 && 3*f.valid >= 2*f.rows }

func (s sample) fit(c content, numbers int, country string) (f fit) {
	for row, p := range c.places {
		text := s.at(row, numbers)
		if p.country == "" || !phone.Resembles(text) || phone.International(text) {
			continue
		}
		here, _ := phone.Parse(withAreaCode(text, p.areaCode, p.country), p.country)
		assumed, _ := phone.Parse(text, country)
		f.rows++
		switch validHere, validAssumed := here.Valid(), assumed.Valid(); {
		case validHere && validAssumed:
			f.valid++
		case validHere:
			f.valid++
			f.onlyHere++
		case validAssumed:
			f.onlyAssumed++
		}
	}
	return f
}

// withAreaCode puts an area code before a number that lacks its own.
func withAreaCode(text, areaCode, country string) string {
	if areaCode == "" {
		return text
	}
	digits, area := phone.Digits(text), phone.Digits(areaCode)
	if area == "" || digits == "" || digits[0] == '0' || phone.International(text) || phone.LostDigits(text) {
		return text
	}
	const longestLocal = 9 // Brazil's
	joined := area + " " + phone.Tidy(text)
	alone, _ := phone.Parse(text, country)
	_, problem := phone.Column{}.Parse(joined, phone.Origin{Country: country, Split: true})
	if len(digits) > longestLocal || alone.Valid() && problem != nil {
		return text
	}
	return joined
}
