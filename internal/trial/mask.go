package trial

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/nyaruka/phonenumbers"
)

const (
	maskedSecret = "<secret>"
	maskedNumber = "<number>"
	// A value that only looks like a secret is masked elsewhere too if it has this
	// many characters. A shorter one would match by chance.
	minGuessedSecret = 6
	// No server takes a longer header. A pattern for every spelling of one would be too large to compile.
	maxSpelledSecret = 16 << 10
	// localDigits is how much of a number is left when it is written for local dialling.
	localDigits = 6
)

// secretName ends the name of a field or parameter that holds a secret, or that identifies the subscriber.
const secretName = `(?:token|secret|pass(?:word|wd)?|pwd|auth|key|assertion|signature|credentials?|authorization|jwt|auth_req_id|imsi|msin|iccid|imei|email)`

var (
	// Each of these has the secret as its group.
	labelled = []*regexp.Regexp{
		regexp.MustCompile(`(?i)` + secretName + `"\s*:\s*"((?:[^"\\]|\\.)+)"`),
		regexp.MustCompile(`(?i)` + secretName + `"\s*:\s*(\d+)`),
		regexp.MustCompile(`(?i)` + secretName + `\\"\s*:\s*\\"([^"\\]+)`), // JSON quoted inside JSON
		regexp.MustCompile(`(?i)` + secretName + `=([^&\s"'<\\]+)`),
		regexp.MustCompile(`(?i)` + secretName + `>([^<]+)</`),
		regexp.MustCompile(`\b(?:Bearer|Basic) ([\w.~+/-]{16,}=*)`),
		regexp.MustCompile(`(eyJ[\w-]{4,}\.[\w-]*\.[\w.-]*)`), // a JWT
	}
	// encodedRun may be base64 or hex, with its symbols escaped for a URL or for JSON.
	encodedRun = regexp.MustCompile(`(?:[\w+/-]|\\/|%2[BFbf]|\\u002[BFbf]){8,}(?:=|%3[Dd])*`)
	toBase64   = strings.NewReplacer(`\/`, "/", "-", "+", "_", "/", "=", "", `\u002B`, "+", `\u002b`, "+", `\u002F`, "/", `\u002f`, "/")
)

// mask hides secrets and a number in text, however they are written there.
type mask struct {
	number  *regexp.Regexp
	secrets []*regexp.Regexp
}

// newMask also learns the secrets that the calls carry, such as tokens, since a response may quote them.
func newMask(e164 string, secrets []string, calls []rawExchange) *mask {
	m := &mask{number: numberPattern(e164)}
	learn := func(value string) {
		if len(value) >= minGuessedSecret {
			secrets = append(secrets, value)
		}
	}
	for _, c := range calls {
		for name := range c.requestHeader {
			if !slices.Contains(plainRequestHeaders, name) {
				_, credential := splitScheme(name, c.requestHeader.Get(name))
				learn(credential)
			}
		}
		texts := []string{c.url, string(c.requestBody)}
		if c.isLogin() {
			texts = append(texts, string(c.body))
		}
		for _, pattern := range labelled {
			for _, match := range pattern.FindAllStringSubmatch(strings.Join(texts, "\n"), maxFields) {
				unescaped, _ := url.QueryUnescape(match[1])
				learn(match[1])
				learn(unescaped)
			}
		}
	}
	slices.Sort(secrets)
	for _, secret := range slices.Compact(secrets) {
		switch characters := []rune(secret); {
		case len(characters) > maxSpelledSecret:
			m.secrets = append(m.secrets, regexp.MustCompile(regexp.QuoteMeta(string(characters[:min(len(characters), maxShownBytes)]))))
		case secret != "":
			m.secrets = append(m.secrets, regexp.MustCompile(spellings(characters...)))
		}
	}
	return m
}

// spellings matches the characters, each as itself or escaped for a URL, JSON or
// HTML. The escapes come first, since some begin with the character itself.
func spellings(text ...rune) string {
	var pattern strings.Builder
	for _, r := range text {
		var percent, backslash string
		for _, b := range []byte(string(r)) {
			percent += fmt.Sprintf("%%(?:25)*%02x", b)
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			backslash += fmt.Sprintf(`\\+u%04x`, unit)
		}
		fmt.Fprintf(&pattern, `(?:(?i:%s|%s|&#0*%d;|&#x0*%[3]x;)|`, percent, backslash, r)
		switch {
		case r == ' ':
			pattern.WriteString(`\+|%2[Bb]|`)
		case html.EscapeString(string(r)) != string(r):
			pattern.WriteString(`(?:&|\\u0026)#?\w+;|\\*`)
		case !unicode.IsLetter(r) && !unicode.IsDigit(r):
			pattern.WriteString(`\\*`)
		}
		pattern.WriteString("(?i:" + regexp.QuoteMeta(string(r)) + "))")
	}
	return pattern.String()
}

// numberPattern matches the number's last digits, with any punctuation between
// them, and all the digits that lead up to them. That covers national forms, which
// add and drop digits at the front, and a number that is split between fields.
func numberPattern(e164 string) *regexp.Regexp {
	digits := strings.TrimPrefix(e164, "+")
	if parsed, err := phonenumbers.Parse(e164, ""); err == nil {
		digits = phonenumbers.GetNationalSignificantNumber(parsed)
	}
	const gap = `(?:[\p{Zs}\p{Pd}\p{Cf}.()/+]|%(?:25)*[[:xdigit:]]{2}|\\+u[[:xdigit:]]{4}|\\+/|&#?\w+;){0,3}`
	var last []string
	for _, digit := range digits[max(0, len(digits)-localDigits):] {
		last = append(last, spellings(digit))
	}
	return regexp.MustCompile(`(?:\(?` + spellings('+') + `)?\(?(?:\d` + gap + `){0,12}` + strings.Join(last, gap))
}

// text looks for everything in the text as it came, since one secret may overlap another.
func (m *mask) text(text string) string {
	masks := make([]string, len(text))
	cover := func(start, end int, with string) {
		for i := start; i < end; i++ {
			masks[i] = with
		}
	}
	for _, at := range m.number.FindAllStringIndex(text, -1) {
		cover(at[0], at[1], maskedNumber)
	}
	for _, at := range encodedRun.FindAllStringIndex(text, -1) {
		if m.encodes(text[at[0]:at[1]]) {
			cover(at[0], at[1], maskedSecret)
		}
	}
	for _, pattern := range labelled {
		for _, at := range pattern.FindAllStringSubmatchIndex(text, -1) {
			cover(at[2], at[3], maskedSecret)
		}
	}
	for _, pattern := range m.secrets {
		for _, at := range pattern.FindAllStringIndex(text, -1) {
			cover(at[0], at[1], maskedSecret)
		}
	}
	var masked strings.Builder
	for i, with := range masks {
		if with == "" {
			masked.WriteByte(text[i])
		} else if i == 0 || masks[i-1] != with {
			masked.WriteString(with)
		}
	}
	return masked.String()
}

// encodes reports whether a run holds a secret or the number in base64 or hex.
// The run may begin with something else, so every alignment is tried.
func (m *mask) encodes(run string) bool {
	run, _ = url.PathUnescape(run) // the pattern lets in only valid escapes
	run = toBase64.Replace(run)
	var decoded []byte
	for skip := range 4 {
		// Both decoders give what they could read before a fault.
		plain, _ := base64.RawStdEncoding.DecodeString(run[skip:])
		decoded = append(decoded, plain...)
	}
	for _, digits := range strings.FieldsFunc(run, func(r rune) bool { return !unicode.Is(unicode.ASCII_Hex_Digit, r) }) {
		for skip := range 2 {
			plain, _ := hex.DecodeString(digits[skip:])
			decoded = append(decoded, plain...)
		}
	}
	return m.number.Match(decoded) || slices.ContainsFunc(m.secrets, func(secret *regexp.Regexp) bool { return secret.Match(decoded) })
}
