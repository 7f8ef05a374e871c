package camara

import (
	"slices"

	"github.com/fuseline/fuseline/internal/carrier"
)

// Asks reports whether a lookup with these packages calls the named one. It calls
// only one of the two operations of SIM Swap.
func Asks(packages []string, q carrier.Query, name string) bool {
	a := Adapter{mayCheck: slices.Contains(packages, packageCheck), mayDate: slices.Contains(packages, packageDate)}
	switch name {
	case packageCheck:
		return !a.asksDate(q)
	case packageDate:
		return a.mayDate && a.asksDate(q)
	case packageRecycling:
		return slices.Contains(packages, name) && !q.LastVerified.IsZero()
	default:
		return slices.Contains(packages, name)
	}
}
