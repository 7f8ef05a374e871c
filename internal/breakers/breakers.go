// Package breakers runs the health state machine for a fleet.
//
// Fusers report each attempt to use a provider, a lookup or a dial, to the
// outcome stream. One [Consumer] at a time feeds that stream to a
// health.Machine and publishes each transition, by compare-and-set, on its
// breaker's subject in the record stream. Every process follows those subjects
// with a [View], which answers from memory.
package breakers

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

// Deps are what a [View] and a [Consumer] use.
type Deps struct {
	// ID is unique to this run of this process.
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Agreed reports whether the whole fleet runs this process's config. Only a Consumer
	// uses it. Without it, the settings that were loaded last hold as they are.
	Agreed func() bool
}
