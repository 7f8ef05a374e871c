package sim

import (
	"net/http"
	"slices"
)

// Bill is what a provider would charge for.
type Bill struct {
	// Calls counts the requests that it did the work for.
	Calls int
	// Packages counts what those requests named, where the vendor sells packages.
	Packages map[string]int
}

// Billed gives a provider's bill so far.
func (s *Sim) Billed(provider string) Bill {
	s.mu.Lock()
	defer s.mu.Unlock()
	bill := Bill{Calls: s.billed[billedKey{provider, ""}], Packages: map[string]int{}}
	for k, count := range s.billed {
		if k.provider == provider && k.name != "" {
			bill.Packages[k.name] = count
		}
	}
	return bill
}

// billedKey names a provider's package, or with no name its calls.
type billedKey struct{ provider, name string }

// billable goes by the charge that a reply states. Where a vendor's replies state none,
// one package that was looked up is enough, even if it had no data.
func (l *lookup) billable(status int, body any) bool {
	switch body.(type) {
	case *hlrLookup, *legacyInsight:
		return true
	case legacyStatus:
		return false
	}
	lookedUp := func(name string) bool { return name != "format" && !l.refuses(name) && !l.fails(name) }
	return status == http.StatusOK && (l.packages == nil || slices.ContainsFunc(l.packages, lookedUp))
}

// bill is called with each reply. A call whose caller left has none, and is free.
func (s *Sim) bill(provider string, l *lookup, status int, body any) {
	if !l.billable(status, body) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range append([]string{""}, l.packages...) {
		s.billed[billedKey{provider, name}]++
	}
}
