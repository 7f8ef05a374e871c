package cli

import (
	"context"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/serve"
	"github.com/fuseline/fuseline/internal/program"
)

type serveCmd struct {
	program.ServerFlags
	program.PublicFlags
	NATSListen string `name:"nats-listen" default:"127.0.0.1:4222" help:"The address of the embedded NATS server."`
	NATSURL    string `name:"nats-url" placeholder:"URL" help:"An external NATS server to use instead."`
}

func (c *serveCmd) Run(ctx context.Context, s *program.Stdio) error {
	return c.Serve(ctx, s, serve.Open, app.Options{Listen: c.Listen, NATSListen: c.NATSListen, NATSURL: c.NATSURL})
}
