package phone

import (
	"regexp"
	"strings"
)

var (
	sandboxNumber = regexp.MustCompile(`^\+990\d{4,12}$`)
	sandboxMarks  = strings.NewReplacer(" ", "", "-", "")
)

// Sandbox reads a vendor's test number, which Parse refuses: its calling code,
// +990, belongs to no country.
func Sandbox(text string) (e164 string, ok bool) {
	e164 = sandboxMarks.Replace(text)
	return e164, sandboxNumber.MatchString(e164)
}
