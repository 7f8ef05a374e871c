package voice

import (
	"slices"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

// RouteOf finds the route that carries a leg, or nil. If a reload has removed
// that route, any other on the same carrier account can finish the conversation.
func RouteOf(cfg *config.Config, name, account string) *config.Route {
	routes := cfg.Voice.Routes
	i := slices.IndexFunc(routes, func(r config.Route) bool { return r.Name == name })
	if i < 0 {
		i = slices.IndexFunc(routes, func(r config.Route) bool { return AccountOf(r) == account })
	}
	if i < 0 {
		return nil
	}
	return &routes[i]
}

// AccountOf names a route's carrier account without revealing its credentials.
func AccountOf(r config.Route) string { return bus.Hash(r.Credentials.PublicKey.Reveal()) }
