package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/program"
)

const breakersPath = "/admin/v1/breakers"

type breakerCmd struct {
	adminFlags
	outputFlag
	List    breakerListCmd   `cmd:"" default:"withargs" help:"List every breaker, and why it is as it is."`
	Open    breakerActionCmd `cmd:"" help:"Hold a breaker open until it is released, as for maintenance."`
	Release breakerActionCmd `cmd:"" help:"End a forced opening, and let probes decide."`
	Reset   breakerActionCmd `cmd:"" help:"Close a breaker now, and forget its calls and cooldowns."`
	Drill   breakerActionCmd `cmd:"" help:"Open a breaker with failures marked as a drill. It recovers by itself."`
}

type breakerListCmd struct{}

func (breakerListCmd) Run(ctx context.Context, s *program.Stdio, parent *breakerCmd) error {
	var listing breakers.Listing
	if err := parent.request(ctx, http.MethodGet, breakersPath, nil, nil, &listing); err != nil {
		return err
	}
	return parent.print(s.Stdout, listing, func() error { return printBreakers(s.Stdout, listing.Breakers) })
}

// breakerActionCmd serves open, release, reset and drill. The name under which it
// was run is the action that it asks for.
type breakerActionCmd struct {
	Provider string `arg:"" help:"A provider's name, or voice-ROUTE."`
	Country  string `arg:"" optional:"" help:"An ISO code such as DE. Without it, the whole provider."`
	Reason   string `required:"" help:"Why, for the audit log."`
}

func (c *breakerActionCmd) Run(ctx context.Context, s *program.Stdio, parent *breakerCmd, line *kong.Context) error {
	order := breakers.Order{Provider: c.Provider, Country: c.Country, Reason: c.Reason}
	if provider, country, asPrinted := strings.Cut(c.Provider, "/"); asPrinted && c.Country == "" {
		order.Provider, order.Country = provider, country
	}
	var receipt breakers.Receipt
	if err := parent.request(ctx, http.MethodPost, breakersPath+"/"+line.Selected().Name, nil, order, &receipt); err != nil {
		return err
	}
	return parent.print(s.Stdout, receipt, func() error {
		b := receipt.Breaker
		text := fmt.Sprintf("%s is %s.", b.Key, b.State)
		switch {
		case !receipt.Applied:
			text = fmt.Sprintf("The order is stored, and takes effect when a fuser runs. %s is still %s.", b.Key, b.State)
		case b.RetryAt != nil:
			text += fmt.Sprintf(" Probes begin in %s.", roundDuration(time.Until(*b.RetryAt)))
		case b.Cause == health.CauseForced:
			text += " It stays so until it is released or reset."
		case b.State == health.HalfOpen:
			text += " The next requests probe it."
		}
		_, err := fmt.Fprintln(s.Stdout, text)
		return err
	})
}

func printBreakers(w io.Writer, list []breakers.Breaker) error {
	var rows [][]string
	for _, b := range list {
		retry, calls, failed, p95 := "-", "-", "-", "-"
		if b.RetryAt != nil {
			retry = roundDuration(time.Until(*b.RetryAt))
		}
		if t := b.Traffic; t != nil && t.Calls > 0 {
			calls, failed, p95 = strconv.Itoa(t.Calls), fmt.Sprintf("%.0f%%", 100*t.FailureRate), fmt.Sprintf("%d ms", t.P95MS)
		}
		rows = append(rows, []string{b.Provider, b.Country, string(b.State), roundDuration(time.Since(b.Since)), retry, calls, failed, p95, explainBreaker(b)})
	}
	return printTable(w, []string{"PROVIDER", "COUNTRY", "STATE", "FOR", "RETRY IN", "CALLS", "FAILED", "P95", "WHY"}, rows)
}

func explainBreaker(b breakers.Breaker) string {
	var parts []string
	if !b.PausedUntil.IsZero() {
		parts = append(parts, "throttled, so paused for "+roundDuration(time.Until(b.PausedUntil)))
	}
	if b.Why != "" {
		parts = append(parts, b.Why)
	}
	if b.Origin != "" && b.Origin != b.Cause {
		parts = append(parts, "first opened by "+string(b.Origin))
	}
	return strings.Join(parts, "; ")
}
