package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/program"
)

type backtestCmd struct {
	adminFlags
	outputFlag
	Config string `required:"" placeholder:"FILE" help:"The config to try. Its policy, prices and lists are sent, and none of its secrets."`
	From   string `placeholder:"TIME" help:"A time, a date, or an age such as 7d. Without it, as far back as verdicts are kept."`
	To     string `placeholder:"TIME" help:"Without it, now."`
	Tenant string `placeholder:"NAME" help:"Only this tenant's verdicts."`
}

func (c *backtestCmd) Run(ctx context.Context, s *program.Stdio) error {
	cfg, err := config.Load(c.Config, vendors.Types())
	if err != nil {
		return program.UsageError(err)
	}
	var result backtest.Result
	body := backtest.Request{From: c.From, To: c.To, Tenant: c.Tenant, Policy: backtest.PolicyOf(cfg)}
	if err := c.request(ctx, http.MethodPost, backtest.Path, nil, body, &result); err != nil {
		return c.needsRole("archivist", err)
	}
	return c.print(s.Stdout, result, func() error { return printBacktest(s.Stdout, &result) })
}

func printBacktest(w io.Writer, r *backtest.Result) error {
	if r.Verdicts == 0 {
		_, err := fmt.Fprintln(w, "No verdict of that period is kept.")
		return err
	}
	fmt.Fprintf(w, "Verdicts from %s to %s: %d, of which %d changed and %d unknowable.\n",
		r.From.Format(time.RFC3339), r.To.Format(time.RFC3339), r.Verdicts, r.Changed, r.Unknowable)
	var changes, rules [][]string
	for _, c := range r.Changes {
		changes = append(changes, groupRow(c.From, c.To, c.Group))
	}
	if r.MissedLateVetoes.Count > 0 {
		changes = append(changes, groupRow("late veto", "missed", r.MissedLateVetoes))
	}
	for _, rule := range r.Rules {
		rules = append(rules, groupRow(rule.Feature, rule.Name, rule.Group))
	}
	if err := printGroups(w, changes, "THEN", "NOW"); err != nil {
		return err
	}
	if err := printGroups(w, rules, "FEATURE", "RULE THAT HOLDS"); err != nil {
		return err
	}
	if cost := r.Cost; cost.Then > 0 || cost.Now > 0 || cost.Repriced > 0 {
		amount := func(a money.Amount) string { return strings.TrimSpace(a.Padded(2) + " " + cost.Currency) }
		fmt.Fprintf(w, "\nCost: %s then, %s now.", amount(cost.Then), amount(cost.Now))
		if cost.Repriced != cost.Then {
			fmt.Fprintf(w, " With this config's prices and packages, the lookups that were made come to %s.", amount(cost.Repriced))
		}
		fmt.Fprintln(w)
	}
	_, err := fmt.Fprintf(w, "\n%s\n", strings.Join(r.Notes, "\n"))
	return err
}

func groupRow(first, second string, g backtest.Group) []string {
	var examples []string
	for _, e := range g.Examples[:min(len(g.Examples), 3)] {
		examples = append(examples, e.Tenant+"/"+e.ID)
	}
	return []string{first, second, strconv.Itoa(g.Count), strconv.Itoa(g.Fraud), strconv.Itoa(g.Genuine), strings.Join(examples, " ")}
}

func printGroups(w io.Writer, rows [][]string, headings ...string) error {
	if len(rows) == 0 {
		return nil
	}
	fmt.Fprintln(w)
	return printTable(w, slices.Concat(headings, []string{"VERDICTS", "FRAUD", "GENUINE", "EXAMPLES"}), rows)
}
