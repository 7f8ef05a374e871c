package fuserrole

import (
	"context"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/lanes"
)

// Program is the fuser binary.
var Program = program.Program{
	Name:        "fuser",
	Description: "Asks the providers and decides Fuseline's verdicts.",
	Grammar:     func() any { return &command{} },
}

type command struct {
	program.RoleFlags
	Lanes []lanes.Class `default:"p0,p1,p2,p3" help:"The lanes to serve."`
}

func (c *command) Run(ctx context.Context, s *program.Stdio) error {
	return c.ServeRole(ctx, s, app.Options{Name: "fuser", Roles: []app.Role{Role(c.Lanes...)}})
}
