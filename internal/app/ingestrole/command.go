package ingestrole

import (
	"context"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/program"
)

// Program is the ingest binary.
var Program = program.Program{
	Name:        "ingest",
	Description: "Takes Fuseline's requests over HTTP and NATS.",
	Grammar:     func() any { return &command{} },
}

type command struct {
	program.RoleFlags
	program.PublicFlags
}

func (c *command) Run(ctx context.Context, s *program.Stdio) error {
	return c.ServeRole(ctx, s, app.Options{Name: "ingest", Roles: []app.Role{Role()}, Listen: c.Listen})
}
