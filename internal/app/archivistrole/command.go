package archivistrole

import (
	"context"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/program"
)

// Program is the archivist binary.
var Program = program.Program{
	Name:        "archivist",
	Description: "Keeps Fuseline's history of verdicts.",
	Grammar:     func() any { return &command{} },
}

type command struct {
	program.RoleFlags
}

func (c *command) Run(ctx context.Context, s *program.Stdio) error {
	return c.ServeRole(ctx, s, app.Options{Name: "archivist", Roles: []app.Role{Role(false)}})
}
