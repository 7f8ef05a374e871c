package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/backtest"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/replay"
	"github.com/fuseline/fuseline/internal/when"
)

type replayCmd struct {
	adminFlags
	outputFlag
	Config string `required:"" placeholder:"FILE" help:"The config to try. Only its breaker settings are sent."`
	From   string `placeholder:"TIME" help:"A time, a date, or an age such as 24h. Without it, as far back as outcomes are kept."`
	To     string `placeholder:"TIME" help:"Without it, now."`
}

func (c *replayCmd) Run(ctx context.Context, s *program.Stdio) error {
	from, to, err := when.Range(c.From, c.To, time.Now())
	if err != nil {
		return program.UsageError(err)
	}
	cfg, err := config.Load(c.Config, vendors.Types())
	if err != nil {
		return program.UsageError(err)
	}
	var result replay.Result
	body := replay.NewRequest(breakers.SettingsOf(cfg), from, to)
	if err := c.request(ctx, http.MethodPost, "/admin/v1/replay", nil, body, &result); err != nil {
		return err
	}
	if result.PolicyHash != "" && result.PolicyHash != backtest.PolicyOf(cfg).Hash() {
		fmt.Fprintf(s.Stderr, "%s also differs from the config in force in policy or prices, which a replay ignores. See: fuseline backtest --config %[1]s\n", c.Config)
	}
	return c.print(s.Stdout, result, func() error { return printReplay(s.Stdout, result) })
}

func printReplay(w io.Writer, r replay.Result) error {
	if r.From.IsZero() {
		_, err := fmt.Fprintln(w, "Nothing was recorded in that period.")
		return err
	}
	fmt.Fprintf(w, "Replayed %d calls from %s to %s.\n", r.Calls, r.From.Format(time.RFC3339), r.To.Format(time.RFC3339))
	if len(r.Breakers) == 0 {
		fmt.Fprintln(w, "No breaker opened, and none would have.")
	}
	for _, b := range r.Breakers {
		fmt.Fprintf(w, "\n%s\n", b.Key)
		if rows := sideBySide(b.Recorded, b.Replayed); len(rows) > 0 {
			if err := printTable(w, []string{"TIME (UTC)", "WHAT HAPPENED", "WITH THIS CONFIG"}, rows); err != nil {
				return err
			}
		}
		if b.Country != health.AllCountries { // calls are counted by country
			fmt.Fprintf(w, "Failed calls saved: %d of %d. Good answers given up: %d.\n", b.SavedCalls, b.FailedCalls, b.LostAnswers)
		}
		if b.UnknownMS > 0 {
			fmt.Fprintf(w, "Unknown: for %s it would have let calls through that were never made.\n", roundDuration(time.Duration(b.UnknownMS)*time.Millisecond))
		}
	}
	fmt.Fprintln(w)
	for _, note := range r.Notes {
		if _, err := fmt.Fprintln(w, note); err != nil {
			return err
		}
	}
	return nil
}

// sideBySide merges two histories by time. Changes at the same moment share a row.
func sideBySide(recorded, replayed []replay.Change) (rows [][]string) {
	for len(recorded)+len(replayed) > 0 {
		var at time.Time
		if len(replayed) == 0 || len(recorded) > 0 && recorded[0].At.Before(replayed[0].At) {
			at = recorded[0].At
		} else {
			at = replayed[0].At
		}
		take := func(changes *[]replay.Change) string {
			if len(*changes) == 0 || !(*changes)[0].At.Equal(at) {
				return "-"
			}
			c := (*changes)[0]
			*changes = (*changes)[1:]
			if c.CooldownMS > 0 {
				return fmt.Sprintf("%s for %s (%s)", c.To, time.Duration(c.CooldownMS)*time.Millisecond, c.Cause)
			}
			return fmt.Sprintf("%s (%s)", c.To, c.Cause)
		}
		rows = append(rows, []string{at.UTC().Format("2006-01-02 15:04:05.000"), take(&recorded), take(&replayed)})
	}
	return rows
}
