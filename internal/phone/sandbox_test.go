package phone

import (
	"strings"
	"testing"
)

// A number that passed for both would be checked against made-up data.
func FuzzNoRealNumberIsATestNumber(f *testing.F) {
	for _, seed := range []string{"+990123400", "+990 1234-00", "990123400", "+99312345678", "+990"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e164, ok := Sandbox(text)
		if !ok {
			return
		}
		if _, problem := Parse(text, ""); problem == nil || !strings.HasPrefix(e164, "+990") || strings.Trim(e164[1:], "0123456789") != "" {
			t.Errorf("%q was read as the test number %q", text, e164)
		}
	})
}
