// Package nodetest runs one part of a process in a test.
package nodetest

import (
	"crypto/rand"
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/node"
)

// Env makes a new process's surroundings on server. Its Metrics is a
// *prometheus.Registry.
func Env(t testing.TB, server *bustest.Server, cfg *config.Config) *node.Env {
	t.Helper()
	return &node.Env{
		ID:      rand.Text()[:12],
		Bus:     server.Connect(),
		Config:  config.NewLive(cfg),
		Log:     slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		Metrics: prometheus.NewRegistry(),
		Ready:   &app.Readiness{},
		DataDir: t.TempDir(),
	}
}
