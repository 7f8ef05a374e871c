package vendors

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/generic"
	"github.com/fuseline/fuseline/internal/config"
)

// Sees is what the adapter's own Sees would give with these packages in force, for a
// caller that makes no adapter.
func Sees(p *config.Provider, packages []string, q carrier.Query) fusion.Facts {
	facts, needsDate := p.Response.Sees(), p.Request.WithLastVerified != config.Target{}
	if p.Type != generic.Type.Name {
		facts, needsDate = typeOf(p).Sees(&config.Site{Packages: packages}), true
	}
	if needsDate && q.LastVerified.IsZero() {
		facts &^= fusion.Reassigned
	}
	return facts
}

// Buys names the packages that a lookup asks for, with these in force.
func Buys(p *config.Provider, packages []string, q carrier.Query) []string {
	return slices.DeleteFunc(slices.Clone(typeOf(p).Packages), func(name string) bool { return !asks(p.Type, packages, q, name) })
}

func typeOf(p *config.Provider) config.ProviderType {
	types := Types()
	return types[slices.IndexFunc(types, func(t config.ProviderType) bool { return t.Name == p.Type })]
}
