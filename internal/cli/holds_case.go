package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/program"
)

type holdArgs struct {
	Tenant string `arg:"" help:"The tenant."`
	ID     string `arg:"" help:"The verification's id."`
}

type holdsShowCmd struct{ holdArgs }

func (c *holdsShowCmd) Run(ctx context.Context, s *program.Stdio, parent *holdsCmd) error {
	var found holds.Case
	if err := parent.request(ctx, http.MethodGet, "/admin/v1/holds/case", url.Values{"tenant": {c.Tenant}, "id": {c.ID}}, nil, &found); err != nil {
		return err
	}
	return parent.print(s.Stdout, found, func() error { return printCase(s.Stdout, found) })
}

type holdsRecheckCmd struct{ holdArgs }

func (c *holdsRecheckCmd) Run(ctx context.Context, s *program.Stdio, parent *holdsCmd) error {
	var found holds.Case
	if err := parent.request(ctx, http.MethodPost, "/admin/v1/holds/recheck", nil, holds.RecheckOrder{Tenant: c.Tenant, ID: c.ID}, &found); err != nil {
		return err
	}
	if err := parent.print(s.Stdout, found, func() error { return printCase(s.Stdout, found) }); err != nil {
		return err
	}
	if found.Recheck != nil && found.Recheck.EndedAt.IsZero() {
		return errors.New("the providers have not answered yet: fuseline holds show has their answers once they do")
	}
	return nil
}

func printCase(w io.Writer, c holds.Case) error {
	h := c.Hold
	var text strings.Builder
	line := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-10s%s\n", name, oneLine(value))
		}
	}
	line("Verdict", fmt.Sprintf("%s (%s), revision %d", h.Decision, h.Status, h.Revision))
	line("For", strings.Join([]string{h.Tenant, h.Feature, h.Country}, ", "))
	line("Number", c.Phone)
	line("Account", c.Account)
	line("Metadata", string(c.Metadata))
	line("Findings", cmp.Or(strings.Join(h.Findings, ", "), "none"))
	line("Rules", strings.Join(h.Rules, ", "))
	line("Unknown", strings.Join(h.Unknown, ", "))
	if c.Final {
		line("Ended", "it is final, and needs no settling")
	} else {
		line("Waits for", awaited(h, ", "))
		line("Ends", h.Until.Format(time.RFC3339)+", as "+h.EndsAs)
	}
	if c.Recheck != nil {
		line("Asked", c.Recheck.AskedAt.Format(time.RFC3339))
	}
	if _, err := io.WriteString(w, text.String()); err != nil || c.Recheck == nil {
		return err
	}
	if c.Recheck.EndedAt.IsZero() {
		_, err := fmt.Fprintln(w, "\nNo answers yet.")
		return err
	}
	var rows [][]string
	for _, a := range c.Recheck.Answers {
		swapped := ""
		if !a.SwappedAt.IsZero() {
			swapped = a.SwappedAt.Format(time.RFC3339)
		}
		rows = append(rows, []string{a.Provider, a.Result, a.Reason, strings.Join(a.Findings, ","), strings.Join(a.Clean, ","), swapped})
	}
	if _, err := fmt.Fprintln(w); err != nil {
		return err
	}
	return printTable(w, []string{"PROVIDER", "RESULT", "REASON", "FINDINGS", "CLEAN", "SIM CHANGED"}, rows)
}

// awaited names the providers that a hold waits for, and a person if it needs one.
func awaited(h holds.Summary, separator string) string {
	names := h.WaitingFor
	if h.NeedsOperator {
		names = append([]string{"a person"}, names...)
	}
	return strings.Join(names, separator)
}
