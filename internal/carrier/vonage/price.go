package vonage

import "slices"

// Asks reports whether a lookup of Identity Insights with these packages asks for
// the named one. It always asks for the format.
func Asks(packages []string, name string) bool {
	return name == "format" || slices.Contains(packages, name)
}
