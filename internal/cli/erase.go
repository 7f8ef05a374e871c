package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/streams"
)

type eraseCmd struct {
	adminFlags
	outputFlag
	personFlags
	Reason string `required:"" help:"Why, for the audit log, which keeps it for ever. Name a ticket, and not the person."`
}

func (c *eraseCmd) Run(ctx context.Context, s *program.Stdio) error {
	if (len(c.Number) == 0) == (c.Account == "") {
		return program.UsageError(errors.New("give either a phone number or --account"))
	}
	number, err := c.phone()
	if err != nil {
		return program.UsageError(err)
	}
	tenant, err := c.tenant()
	if err != nil {
		return program.UsageError(err)
	}
	ask := historyapi.OperatorErasure{Erasure: streams.Erasure{Phone: number, Account: c.Account}, Tenant: tenant, Reason: c.Reason}
	var answer streams.Erased
	if err := c.request(ctx, http.MethodPost, historyapi.ErasePath, nil, ask, &answer); err != nil {
		return err
	}
	return c.print(s.Stdout, answer, func() error {
		_, err := fmt.Fprintf(s.Stdout, "Erased %s.\n", countOf(answer.Erased, "verification"))
		return err
	})
}
