package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/internal/spend"
)

type usageCmd struct {
	adminFlags
	From   string   `placeholder:"TIME" help:"A date, an RFC 3339 time, or an age such as 7d. Its whole UTC day counts. By default, 30 days are shown."`
	To     string   `placeholder:"TIME" help:"The same, for the last day. By default, today."`
	By     []string `default:"provider" placeholder:"FIELD" help:"Any of provider, country, tenant, feature and day."`
	Tenant string   `placeholder:"NAME" help:"Only this tenant's lookups."`
	Output string   `short:"o" default:"text" enum:"text,csv,json" help:"text, csv or json."`
}

func (c *usageCmd) Run(ctx context.Context, s *program.Stdio) error {
	var usage spend.Usage
	query := url.Values{"from": {c.From}, "to": {c.To}, "by": c.By, "tenant": {c.Tenant}}
	header, err := c.exchange(ctx, http.MethodGet, spend.Path, query, nil, &usage)
	if err != nil {
		return err
	}
	if len(usage.Rows) == 0 {
		warnOfUnknownTenants(s, header)
	}
	if c.Output == "csv" {
		return writeUsageCSV(s.Stdout, &usage)
	}
	return outputFlag{c.Output}.print(s.Stdout, usage, func() error { return printUsage(s.Stdout, &usage) })
}

// writeUsageCSV has no row of totals, which a spreadsheet's sum would count twice.
func writeUsageCSV(w io.Writer, u *spend.Usage) error {
	out := sheet.NewWriter(w, sheet.Dialect{})
	_ = out.Write(slices.Concat(u.By, []string{"calls", "cost"})) // Flush reports a failure
	for _, row := range u.Rows {
		_ = out.Write(append(row.Values(u.By), strconv.FormatInt(row.Calls, 10), row.Cost.String()))
	}
	return out.Flush()
}

func printUsage(w io.Writer, u *spend.Usage) error {
	fmt.Fprintf(w, "Billed lookups from %s to %s, in whole UTC days.\n\n", u.From, u.To)
	places := 2
	for _, row := range u.Rows {
		_, fraction, _ := strings.Cut(row.Cost.String(), ".")
		places = max(places, len(fraction))
	}
	amount := func(a money.Amount) string { return strings.TrimSpace(a.Padded(places) + " " + u.Currency) }

	var rows [][]string
	for _, row := range u.Rows {
		rows = append(rows, append(row.Values(u.By), strconv.FormatInt(row.Calls, 10), amount(row.Cost)))
	}
	total := append([]string{"Total"}, make([]string, max(len(u.By)-1, 0))...)
	rows = append(rows, append(total, strconv.FormatInt(u.Total.Calls, 10), amount(u.Total.Cost)))
	if err := printTable(w, strings.Fields(strings.ToUpper(strings.Join(u.By, " "))+" CALLS COST"), rows); err != nil || len(u.Budgets) == 0 {
		return err
	}

	rows = nil
	for _, b := range u.Budgets {
		kind, name := b.Holder()
		rows = append(rows, []string{kind + " " + name, amount(b.Limit), amount(b.Spent), amount(max(b.Limit-b.Spent, 0))})
	}
	fmt.Fprintln(w)
	return printTable(w, []string{"BUDGET", "A DAY", "SPENT TODAY", "LEFT"}, rows)
}

// spentBudgets only warns if it cannot tell, since the rest of a status matters most in an outage.
func (f *adminFlags) spentBudgets(ctx context.Context, warnings io.Writer) []spend.Budget {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	var usage spend.Usage
	if err := f.request(ctx, http.MethodGet, spend.Path, url.Values{"from": {"today"}}, nil, &usage); err != nil {
		fmt.Fprintln(warnings, "The budgets could not be read:", err)
	}
	return slices.DeleteFunc(usage.Budgets, func(b spend.Budget) bool { return b.Spent < b.Limit })
}

func printSpentBudgets(w io.Writer, budgets []spend.Budget) {
	if len(budgets) > 0 {
		fmt.Fprintln(w)
	}
	for _, b := range budgets {
		kind, name := b.Holder()
		fmt.Fprintf(w, "The %s %s has spent its daily budget of %v, which starts again at 00:00 UTC.\n", kind, name, b.Limit)
	}
}
