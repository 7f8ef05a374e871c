package auditorrole

import (
	"context"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/program"
)

// Program is the auditor binary.
var Program = program.Program{
	Name:        "auditor",
	Description: "Keeps Fuseline's audit log.",
	Grammar:     func() any { return &command{} },
}

type command struct {
	program.RoleFlags
}

func (c *command) Run(ctx context.Context, s *program.Stdio) error {
	return c.ServeRole(ctx, s, app.Options{Name: "auditor", Roles: []app.Role{Role(false)}})
}
