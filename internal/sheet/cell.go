package sheet

import (
	"strings"
	"unicode"
)

// isBlank reports whether a character shows nothing.
func isBlank(r rune) bool {
	return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Cf, r)
}

// Text returns what a cell says: without the blanks around it, and without
// the leading apostrophe or the ="..." by which people keep a cell as text.
func Text(cell string) string {
	cell = strings.TrimFunc(cell, isBlank)
	if inner, ok := strings.CutPrefix(cell, "'"); ok {
		cell = strings.TrimSuffix(inner, "'")
	}
	if inner, ok := strings.CutPrefix(cell, `="`); ok && strings.HasSuffix(inner, `"`) {
		cell = strings.TrimSuffix(inner, `"`)
	}
	return strings.TrimFunc(cell, isBlank)
}
