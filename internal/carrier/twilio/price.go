package twilio

import (
	"slices"

	"github.com/fuseline/fuseline/internal/carrier"
)

// Asks reports whether a lookup with these packages asks for the named one.
func Asks(packages []string, q carrier.Query, name string) bool {
	return slices.Contains(packages, name) && (name != reassignedNumber || !q.LastVerified.IsZero())
}
