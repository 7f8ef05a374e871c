package cli

import (
	"context"
	"log/slog"
	"os/signal"
	"syscall"

	"github.com/fuseline/fuseline/internal/demo"
	"github.com/fuseline/fuseline/internal/program"
)

type demoCmd struct {
	program.PublicFlags
	AdminListen string     `default:"127.0.0.1:8081" help:"The address of the console, the operator API and the metrics."`
	NATSListen  string     `name:"nats-listen" default:"127.0.0.1:4222" help:"The address of the embedded NATS server."`
	DataDir     string     `placeholder:"DIR" help:"A folder to keep the data in. Without it, a temporary one is used and removed."`
	LogLevel    slog.Level `name:"log.level" aliases:"log-level" default:"error" help:"debug, info, warn or error."`
}

func (c *demoCmd) Run(ctx context.Context, s *program.Stdio) error {
	// Closing the terminal should remove the temporary folder too.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	return demo.Run(ctx, demo.Options{
		DataDir: c.DataDir, Listen: c.Listen, AdminListen: c.AdminListen, NATSListen: c.NATSListen,
		Out: s.Stdout, Log: program.LogFlags{LogLevel: c.LogLevel}.Logger(s.Stderr),
	})
}
