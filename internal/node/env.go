// Package node holds what every part of a process is given.
package node

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

// Env is one process's surroundings.
type Env struct {
	// ID is unique to this run of this process, and safe in a subject.
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Ready   *app.Readiness
	DataDir string
}
