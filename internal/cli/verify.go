package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/phonelist"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// verifyRetryFor is short, since a person is waiting. A list is retried for
// longer, by listRetryFor.
const verifyRetryFor = 6 * time.Second

var errUnknownCountry = errors.New("--country must be an ISO 3166 code or a country's name, such as GB or Germany")

type verifyCmd struct {
	Number []string `arg:"" optional:"" help:"The phone number."`

	URLs []string `name:"url" env:"FUSELINE_URL" default:"http://127.0.0.1:8080" help:"The public listener; separate several with commas."`
	Key  string   `env:"FUSELINE_KEY" placeholder:"KEY" help:"A tenant's API key."`
	caFlag
	Country string  `placeholder:"CC" help:"The country of numbers in national form, such as GB. In a file, a row's own country comes first."`
	Feature string  `placeholder:"NAME" help:"The policy to judge by."`
	Class   string  `placeholder:"CLASS" help:"p0 to p3. By default p3 for a file, and the key's own for one number."`
	ID      string  `placeholder:"ID" help:"The idempotency key, for one number."`
	Account *string `placeholder:"NAME" help:"Your own name for the user, for one number. History can be searched by it."`
	outputFlag

	File          string `group:"Files" placeholder:"FILE" help:"A CSV file, an .xlsx workbook or a plain list; - is standard input."`
	Column        string `group:"Files" placeholder:"NAME" help:"The phone column, by name or by position from 1."`
	AccountColumn string `group:"Files" placeholder:"NAME" help:"The column that has each row's account, by name or by position from 1."`
	WithRules     bool   `group:"Files" help:"Add a last column to the CSV, with the names of the rules that held."`
	Out           string `group:"Files" placeholder:"FILE" help:"Write here, not to standard output."`
	RunName       string `group:"Files" name:"run" placeholder:"NAME" help:"Runs of one name share their verdicts, so a repeat within 24 hours resumes and a new name asks again. By default the file's full path."`
	Concurrency   int    `group:"Files" default:"16" help:"Requests in flight."`
}

func (c *verifyCmd) check() error {
	switch {
	case (len(c.Number) == 0) == (c.File == ""):
		return errors.New("give either a phone number or --file")
	case c.File == "" && cmp.Or(c.Column, c.Out, c.RunName) != "":
		return errors.New("--column, --out and --run go with --file")
	case c.File == "" && (c.AccountColumn != "" || c.WithRules):
		return errors.New("--account-column and --with-rules go with --file")
	case c.File != "" && c.ID != "":
		return errors.New("--id is for one number; a file's ids come from --run")
	case c.File != "" && c.Account != nil:
		return errors.New("--account is for one number; for a file, give --account-column")
	case c.Account != nil && *c.Account == "":
		return errors.New("--account is empty")
	case c.Concurrency < 1 || c.Concurrency > 256:
		return errors.New("--concurrency must be from 1 to 256")
	case c.Country != "" && phonelist.Country(c.Country) == "":
		return errUnknownCountry
	case c.Key == "":
		return errors.New("give --key, or set FUSELINE_KEY")
	}
	if _, err := lanes.ParseClass(c.Class); err != nil && c.Class != "" {
		return fmt.Errorf("--class: %w", err)
	}
	return nil
}

func (c *verifyCmd) Run(ctx context.Context, s *program.Stdio) error {
	if err := c.check(); err != nil {
		return program.UsageError(err)
	}
	httpClient, err := c.httpClient()
	if err != nil {
		return err
	}
	defer httpClient.CloseIdleConnections()
	for i, address := range c.URLs {
		if !strings.Contains(address, "://") {
			c.URLs[i] = "http://" + strings.TrimSpace(address)
		}
	}
	service, err := client.New(client.Config{Key: c.Key, URLs: c.URLs, HTTPClient: httpClient, RetryFor: verifyRetryFor})
	if err != nil {
		return program.UsageError(errors.New(strings.TrimPrefix(err.Error(), "fuseline: ")))
	}
	if c.File != "" {
		return c.verifyFile(ctx, s, service)
	}
	return c.verifyNumber(ctx, s, service)
}

func (c *verifyCmd) verifyNumber(ctx context.Context, s *program.Stdio, service *client.Client) error {
	// A number typed with spaces arrives as several arguments.
	number, problem := phonelist.ReadNumber(strings.Join(c.Number, " "), phonelist.Country(c.Country))
	if problem != nil {
		return c.refused(s, problem)
	}
	req := streams.Request{Phone: number.E164, ID: c.ID, Feature: c.Feature, Class: c.Class}
	if c.Account != nil {
		req.Account = *c.Account
	}
	verdict, err := service.Verify(ctx, req)
	if err != nil {
		return c.refused(s, err)
	}
	return c.print(s.Stdout, verdict, func() error { return printVerdict(s.Stdout, verdict) })
}

// refused prints the problem if the output is JSON, and returns err with advice added.
func (c *verifyCmd) refused(s *program.Stdio, err error) error {
	if problem, ok := errors.AsType[*streams.Problem](err); ok {
		if err := c.print(s.Stdout, problem, func() error { return nil }); err != nil {
			return err
		}
	}
	return c.advise(err)
}

// advise adds to a request's error what to do about it.
func (c *verifyCmd) advise(err error) error {
	failure, ok := errors.AsType[*client.Error](err)
	if !ok {
		return err
	}
	problem, ok := errors.AsType[*streams.Problem](err)
	switch {
	case !ok && errors.Is(err, client.ErrNoAnswer):
		return fmt.Errorf("%w; check --url, and that the service is running", failure.Err)
	case !ok:
		return failure.Err
	case problem.Code == streams.CodeUnauthorized:
		return errors.New("unauthorized: the service does not know this key; check --key or FUSELINE_KEY")
	case problem.Code == streams.CodeClassForbidden && c.File != "":
		return fmt.Errorf("%w; add it to the key's classes, or choose another with --class", problem)
	case problem.Code == streams.CodeTimeout && c.File == "":
		return fmt.Errorf("%w (--id %s)", problem, failure.ID)
	default:
		return failure.Err
	}
}

func printVerdict(w io.Writer, v *streams.Verdict) error {
	fmt.Fprintf(w, "%s (%s): %s, %s\nscore %g, coverage %g, confidence %g\n", v.Phone, v.Country, v.Decision, v.Status, v.Score, v.Coverage, v.Confidence)
	if len(v.Findings) > 0 {
		fmt.Fprintln(w, "found:", strings.Join(v.Findings, ", "))
	}
	if len(v.Unknown) > 0 {
		fmt.Fprintln(w, "unknown:", strings.Join(v.Unknown, ", "))
	}
	if len(v.Rules) > 0 {
		fmt.Fprintln(w, "rules:", strings.Join(v.Rules, ", "))
	}
	if len(v.UndecidedRules) > 0 {
		fmt.Fprintln(w, "undecided rules:", strings.Join(v.UndecidedRules, ", "))
	}
	if v.Degraded {
		fmt.Fprintln(w, "degraded: a provider was unavailable")
	}
	if !v.Final {
		fmt.Fprintln(w, "not final: ask again later with --id")
	}
	fmt.Fprintf(w, "id %s, revision %d\n\n", v.ID, v.Revision)

	var rows [][]string
	for _, signal := range v.Signals {
		var remarks []string
		for _, fact := range slices.Sorted(maps.Keys(signal.Facts)) {
			if signal.Facts[fact] {
				remarks = append(remarks, fact)
			}
		}
		if signal.Reason != "" {
			remarks = append(remarks, signal.Reason)
		}
		if signal.Via != "" {
			remarks = append(remarks, "via "+signal.Via)
		}
		score := "-"
		if signal.Score != nil {
			score = strconv.FormatFloat(*signal.Score, 'f', 2, 64)
		}
		rows = append(rows, []string{signal.Provider, signal.Source, strconv.FormatFloat(signal.Weight, 'f', 2, 64), score, strings.Join(remarks, ", ")})
	}
	return printTable(w, []string{"PROVIDER", "SOURCE", "WEIGHT", "SCORE", "NOTES"}, rows)
}
