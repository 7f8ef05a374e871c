package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/trial"
)

type providersCmd struct {
	Try providersTryCmd `cmd:"" help:"Ask each provider about one number, and explain its answer. The calls are billed."`
}

type providersTryCmd struct {
	Number []string `arg:"" help:"The phone number."`

	Config       string   `default:"fuseline.yaml" placeholder:"FILE" help:"The config file (${default}). - is standard input."`
	Providers    []string `name:"provider" placeholder:"NAME" help:"Ask only this provider; separate several with commas."`
	Country      string   `placeholder:"CC" help:"The country of a number in national form, such as GB."`
	Feature      string   `default:"default" placeholder:"NAME" help:"The feature whose swap_window is asked about."`
	LastVerified string   `placeholder:"DATE" help:"Also ask whether the number was reassigned since this day, such as 2026-01-31."`
	Raw          bool     `help:"Also print each HTTP exchange, with secrets and the number masked."`
	outputFlag
}

// question checks every argument, so that a mistake costs nothing.
func (c *providersTryCmd) question(cfg *config.Config) (q carrier.Query, country string, err error) {
	text := strings.Join(c.Number, " ")
	number, problem := phone.Parse(text, c.Country)
	e164, sandbox := phone.Sandbox(text)
	if sandbox {
		number = phone.Number{E164: e164, Country: config.SandboxCountry}
	} else if problem != nil {
		return q, "", errors.New(problem.Detail)
	}
	feature := cfg.Features[c.Feature]
	if feature == nil {
		return q, "", fmt.Errorf("--feature must be one of %s", strings.Join(slices.Sorted(maps.Keys(cfg.Features)), ", "))
	}
	q = carrier.Query{Phone: number.E164, SwapWindow: feature.SwapWindow}
	if c.LastVerified != "" {
		if q.LastVerified, err = time.Parse(time.DateOnly, c.LastVerified); err != nil || q.LastVerified.After(time.Now()) {
			return q, "", errors.New("--last-verified must be a day in the past, such as 2026-01-31")
		}
	}
	all := slices.Sorted(maps.Keys(cfg.Providers))
	if slices.ContainsFunc(c.Providers, func(name string) bool { return cfg.Providers[name] == nil }) {
		return q, "", fmt.Errorf("--provider must be one of %s", strings.Join(all, ", "))
	}
	// An empty --provider, as from a script's unset variable, must not pay every provider.
	if c.Providers != nil && len(c.Providers) == 0 {
		return q, "", errors.New("--provider is empty")
	}
	c.Providers = slices.DeleteFunc(all, func(name string) bool { return c.Providers != nil && !slices.Contains(c.Providers, name) })
	if c.Providers = slices.DeleteFunc(c.Providers, func(name string) bool { return sandbox && !cfg.Providers[name].Sandbox }); len(c.Providers) == 0 {
		return q, "", errors.New("a +990 test number needs a provider with sandbox: true")
	}
	return q, number.Country, nil
}

func (c *providersTryCmd) Run(ctx context.Context, s *program.Stdio) error {
	cfg, err := readConfig(c.Config, s.Stdin)
	if err != nil {
		return program.UsageError(err)
	}
	q, country, err := c.question(cfg)
	if err != nil {
		return program.UsageError(err)
	}
	// It asks for no confirmation, which would hang a script.
	fmt.Fprintf(s.Stderr, "Making one real call to each of these, which is billed like any other lookup: %s.\n", strings.Join(c.Providers, ", "))

	reports := make([]trial.Report, len(c.Providers))
	var calls errgroup.Group
	for i, name := range c.Providers {
		calls.Go(func() (err error) {
			if reports[i], err = trial.Run(ctx, cfg.Providers[name], country, q); !c.Raw {
				reports[i].Exchanges = nil
			}
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return errors.New("interrupted; the calls that were under way may still be billed")
	}

	answer := struct {
		Country   string         `json:"country"`
		Providers []trial.Report `json:"providers"`
	}{country, reports}
	if err := c.print(s.Stdout, answer, func() error { return printTrials(s.Stdout, reports) }); err != nil {
		return err
	}
	var failed []string
	for _, report := range reports {
		if !report.OK {
			failed = append(failed, report.Provider)
		}
	}
	if failed != nil {
		return fmt.Errorf("no whole answer from %s", strings.Join(failed, ", "))
	}
	return nil
}

func printTrials(w io.Writer, reports []trial.Report) error {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "  %-16s %s\n", label, value)
		}
	}
	for i, r := range reports {
		if i > 0 {
			text.WriteString("\n")
		}
		fmt.Fprintf(&text, "%s (%s): %s in %d ms\n", r.Provider, r.Type, r.Result, r.LatencyMS)
		for _, fact := range slices.Sorted(maps.Keys(r.Facts)) {
			line(fact, r.Facts[fact])
		}
		if !r.SwappedAt.IsZero() {
			line("swapped_at", r.SwappedAt.Format(time.RFC3339))
		}
		line("carrier", r.Carrier)
		line("line_type", r.LineType)
		line("detail", r.Detail)
		for _, meaning := range r.Meaning {
			line("meaning", meaning)
		}
		line("not understood", strings.Join(r.NotUnderstood, ", "))
		for _, e := range r.Exchanges {
			printMessage(&text, ">", e.Method+" "+e.URL, e.Request)
			if e.Status == 0 {
				printMessage(&text, "<", "(no response)", e.Response)
			} else {
				printMessage(&text, "<", fmt.Sprint(e.Status, " ", http.StatusText(e.Status)), e.Response)
			}
		}
	}
	lines := strings.Split(text.String(), "\n")
	for i := range lines {
		lines[i] = oneLine(lines[i])
	}
	_, err := io.WriteString(w, strings.Join(lines, "\n"))
	return err
}

func printMessage(w io.Writer, direction, first string, m trial.Message) {
	lines := append([]string{first}, m.Headers...)
	if m.Body != "" {
		lines = append(lines, strings.Split("\n"+m.Body, "\n")...)
	}
	fmt.Fprintln(w)
	for _, line := range lines {
		fmt.Fprintln(w, " ", strings.TrimSpace(direction+" "+line))
	}
}
