package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/program"
)

type shrinkCmd struct {
	adminFlags
	outputFlag
	Reason string `help:"Why, for the audit log."`
	DryRun bool   `help:"Only list the limits that would be lowered."`
}

func (c *shrinkCmd) Run(ctx context.Context, s *program.Stdio) error {
	if c.Reason == "" && !c.DryRun {
		return program.UsageError(errors.New("give --reason, or --dry-run"))
	}
	var answer admin.Shrunk
	if err := c.request(ctx, http.MethodPost, admin.ShrinkPath, nil, admin.ShrinkOrder{Reason: c.Reason, DryRun: c.DryRun}, &answer); err != nil {
		return err
	}
	return c.print(s.Stdout, answer, func() error {
		heading := "Lowered:"
		if len(answer.Changes) == 0 {
			heading = "The fleet keeps no more than this process's config asks for."
		} else if c.DryRun {
			heading = "This would lower:"
		}
		_, err := fmt.Fprintln(s.Stdout, strings.Join(append([]string{heading}, answer.Changes...), "\n  "))
		return err
	})
}
