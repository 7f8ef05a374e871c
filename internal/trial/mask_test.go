package trial

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/nyaruka/phonenumbers"
)

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded[1 : len(encoded)-1])
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

var encodings = map[string]func(string) string{
	"plain": func(s string) string { return s }, "query": url.QueryEscape, "path": url.PathEscape, "JSON": quoted, "HTML": html.EscapeString,
	"query twice":      func(s string) string { return url.QueryEscape(url.QueryEscape(s)) },
	"lower case":       func(s string) string { return strings.ToLower(url.QueryEscape(s)) },
	"JSON twice":       func(s string) string { return quoted(quoted(s)) },
	"PHP's JSON":       func(s string) string { return strings.ReplaceAll(quoted(s), "/", `\/`) },
	".NET's JSON":      func(s string) string { return strings.ReplaceAll(quoted(s), "+", `\u002B`) },
	"hex":              func(s string) string { return hex.EncodeToString([]byte(s)) },
	"base64":           inBase64,
	"basic auth":       func(s string) string { return inBase64("u:" + s) },
	"base64, offset":   func(s string) string { return inBase64("use:" + s + ":") },
	"base64 in a URL":  func(s string) string { return url.QueryEscape(inBase64(s)) },
	"base64 for a URL": func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) },
}

func expectMasked(t *testing.T, m *mask, private string) {
	t.Helper()
	for name, encode := range encodings {
		got := m.text("[ " + encode(private) + " ]")
		if got != "[ "+maskedSecret+" ]" && !strings.HasSuffix(got, maskedNumber+" ]") || len(got) > len("[ %252B<number> ]") {
			t.Errorf("%q in %s became %s", private, name, got)
		}
	}
}

func TestASecretIsMaskedInEveryEncoding(t *testing.T) {
	for _, secret := range []string{"sesame", `p/w+d=?&"<é> ~%41\😀`, "???>>>~~~", strings.Repeat("0123456789abcdefg", 40)} {
		expectMasked(t, newMask("+447400123456", []string{secret, ""}, nil), secret)
	}
}

func TestTheNumberIsMaskedInEveryForm(t *testing.T) {
	for _, e164 := range []string{"+447400123456", "+12025550134", "+5491123456789", "+33612345678", "+390236618300", "+6834002"} {
		number, _ := phonenumbers.Parse(e164, "")
		m := newMask(e164, nil, nil)
		for _, form := range []string{
			e164, e164[1:], "00" + e164[1:], phonenumbers.GetNationalSignificantNumber(number),
			phonenumbers.Format(number, phonenumbers.NATIONAL), phonenumbers.Format(number, phonenumbers.INTERNATIONAL),
			strings.ReplaceAll(phonenumbers.Format(number, phonenumbers.NATIONAL), " ", "\u00a0"),
			strings.TrimPrefix(phonenumbers.Format(number, phonenumbers.RFC3966), "tel:"),
		} {
			if len(form) >= localDigits { // a shorter run is too short to pass for base64
				expectMasked(t, m, form)
			} else if got := m.text(form); got != maskedNumber {
				t.Errorf("%s became %s", form, got)
			}
		}
	}
}

func TestWhatIsLabelledASecretIsMaskedAndTheRestIsKept(t *testing.T) {
	login := rawExchange{
		url: "https://vendor.example/token?apikey=written-in", body: []byte(`{"access_token": "fresh-token"}`),
		requestHeader: http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "X-Own": {"in-a-header"}},
	}
	m := newMask("+447400123456", nil, []rawExchange{login})
	for text, want := range map[string]string{
		`no such fresh-token, written-in or in-a-header`:          `no such <secret>, <secret> or <secret>`,
		`{"refresh_token": "a\"b", "token_type": "Bearer"}`:       `{"refresh_token": "<secret>", "token_type": "Bearer"}`,
		`{"imsi": 234100000000001, "echo": "{\"apiKey\":\"k\"}"}`: `{"imsi": <secret>, "echo": "{\"apiKey\":\"<secret>\"}"}`,
		`client_assertion=abc&scope=sim-swap`:                     `client_assertion=<secret>&scope=sim-swap`,
		`?user=u&pass=a&pwd=b&auth=c`:                             `?user=u&pass=<secret>&pwd=<secret>&auth=<secret>`,
		`<Token>abc</Token> eyJhbGciOi.eyJzdWIi.c2ln`:             `<Token><secret></Token> <secret>`,
		`{"at": "2026-03-02T12:34:00Z", "mccmnc": "23410"}`:       `{"at": "2026-03-02T12:34:00Z", "mccmnc": "23410"}`,
	} {
		if got := m.text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func FuzzMask(f *testing.F) {
	f.Add("before ", `a/b+c%d\e`, " after")
	f.Add("%2", "aaaaaa", "aaa\xff")
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		if len(secret) < minGuessedSecret || len(secret) > 100 || !utf8.ValidString(secret) {
			return
		}
		m := newMask("+447400123456", []string{secret}, nil)
		for _, encode := range []func(string) string{encodings["plain"], url.QueryEscape} {
			got := m.text(before + encode(secret) + after + "07400 123456")
			for _, rest := range strings.Split(strings.ReplaceAll(got, maskedNumber, maskedSecret), maskedSecret) {
				if strings.Contains(rest, encode(secret)) || strings.Contains(rest, "7400 123456") {
					t.Errorf("got %q", got)
				}
			}
		}
	})
}
