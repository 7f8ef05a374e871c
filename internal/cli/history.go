package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/historyapi"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/streams"
)

type historyCmd struct {
	adminFlags
	outputFlag
	Search     historySearchCmd     `cmd:"" default:"withargs" help:"Show the verdicts of a number, an account or an id. The look is audited."`
	Backup     historyBackupCmd     `cmd:"" help:"Write all of an archivist's history to one file."`
	Restore    historyRestoreCmd    `cmd:"" help:"Make a data folder's history from a backup."`
	AcceptLoss historyAcceptLossCmd `cmd:"" help:"Let an archivist serve without the verdicts that it cannot get."`
}

type historySearchCmd struct {
	personFlags
	ID    string `placeholder:"ID" help:"Show every revision of this verification, and its notes, in place of a number's verdicts."`
	From  string `placeholder:"TIME" help:"A date, an RFC 3339 time, or an age such as 7d."`
	To    string `placeholder:"TIME" help:"The same. A time is left out of the range, and a date is taken in."`
	Limit int    `placeholder:"N" help:"Stop after this many verdicts. By default, show all."`
}

func (c *historySearchCmd) request() (ask historyapi.OperatorSearch, err error) {
	ask = historyapi.OperatorSearch{Search: streams.Search{Account: c.Account}, ID: c.ID}
	given := slices.DeleteFunc([]bool{len(c.Number) > 0, c.Account != "", c.ID != ""}, func(set bool) bool { return !set })
	switch {
	case len(given) != 1:
		return ask, errors.New("give one of a phone number, --account and --id")
	case c.ID != "" && (c.From != "" || c.To != "" || c.Limit != 0):
		return ask, errors.New("--id shows every revision, so it takes no --from, --to or --limit")
	case c.Limit < 0:
		return ask, errors.New("--limit must be 1 or more")
	}
	if ask.Tenant, err = c.tenant(); err != nil {
		return ask, err
	}
	if ask.Phone, err = c.phone(); err != nil {
		return ask, err
	}
	// An age is fixed now, so that every page is of the same range.
	from, to, err := when.Range(c.From, c.To, time.Now())
	if err != nil {
		return ask, fmt.Errorf("--%w", err)
	}
	if c.From != "" {
		ask.From = from.Format(time.RFC3339Nano)
	}
	if c.To != "" && to.Year() <= 9999 { // the end of 9999-12-31 has no RFC 3339 form
		ask.To = to.Format(time.RFC3339Nano)
	}
	return ask, nil
}

func (c *historySearchCmd) Run(ctx context.Context, s *program.Stdio, parent *historyCmd) error {
	ask, err := c.request()
	if err != nil {
		return program.UsageError(err)
	}
	all := historyapi.Page{Verdicts: []json.RawMessage{}}
	for more := true; more; {
		if c.ID == "" {
			ask.Limit = streams.MaxPageLimit
		}
		if c.Limit > 0 { // one more than is shown tells whether the limit cut the list short
			ask.Limit = min(ask.Limit-1, c.Limit-len(all.Verdicts)) + 1
		}
		var page historyapi.Page
		if err := parent.request(ctx, http.MethodPost, historyapi.SearchPath, nil, ask, &page); err != nil {
			return err
		}
		all.Verdicts, ask.After = append(all.Verdicts, page.Verdicts...), page.Next
		more = page.Next != "" && (c.Limit == 0 || len(all.Verdicts) <= c.Limit)
	}
	if c.Limit > 0 && len(all.Verdicts) > c.Limit {
		all.Verdicts = all.Verdicts[:c.Limit]
		defer fmt.Fprintf(s.Stderr, "Stopped after %s. There are more: raise --limit.\n", countOf(c.Limit, "verdict"))
	}
	shown := struct {
		historyapi.Page
		Notes []tenantNote `json:"notes,omitempty"`
	}{Page: all}
	if c.ID != "" {
		if shown.Notes, err = readNotes(ctx, s, parent, all.Verdicts); err != nil {
			return err
		}
	}
	return parent.print(s.Stdout, shown, func() error {
		if err := printHistory(s, all.Verdicts); err != nil {
			return err
		}
		return printNotes(s, shown.Notes)
	})
}

func printHistory(s *program.Stdio, verdicts []json.RawMessage) error {
	if len(verdicts) == 0 {
		_, err := fmt.Fprintln(s.Stdout, "No such verdict is kept.")
		return err
	}
	rows := make([][]string, len(verdicts))
	for i, data := range verdicts {
		var v streams.Verdict
		if err := json.Unmarshal(data, &v); err != nil {
			return fmt.Errorf("read a verdict: %w", err)
		}
		rows[i] = []string{
			v.DecidedAt.UTC().Format(time.RFC3339), v.Tenant, v.ID, strconv.Itoa(v.Revision), v.Phone, cmp.Or(v.Account, "-"),
			v.Feature, v.Decision, v.Status, explainVerdict(&v),
		}
	}
	return printTable(s.Stdout, []string{"DECIDED", "TENANT", "ID", "REVISION", "PHONE", "ACCOUNT", "FEATURE", "DECISION", "STATUS", "WHY"}, rows)
}

// explainVerdict says in one cell what stands behind a decision.
func explainVerdict(v *streams.Verdict) string {
	var grounds []string
	add := func(label string, names ...string) {
		if len(names) > 0 {
			grounds = append(grounds, label+" "+strings.Join(names, ", "))
		}
	}
	if v.Revision > 1 {
		add("cause", v.Cause)
	}
	add("found", v.Findings...)
	add("rule", v.Rules...)
	add("undecided", v.UndecidedRules...)
	add("unknown", v.Unknown...)
	if v.Status == "low_confidence" {
		add("confidence", strconv.FormatFloat(v.Confidence, 'f', 2, 64))
	}
	for _, signal := range v.Signals {
		if signal.Reason != "" && signal.Reason != "not_needed" {
			add(signal.Provider, signal.Reason)
		}
	}
	if !v.HeldUntil.IsZero() {
		add("held until", v.HeldUntil.UTC().Format(time.RFC3339))
	}
	return cmp.Or(strings.Join(grounds, "; "), "-")
}
