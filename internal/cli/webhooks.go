package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/program"
)

const webhooksPath = "/admin/v1/webhooks"

type webhooksCmd struct {
	adminFlags
	outputFlag
	List        webhooksListCmd        `cmd:"" default:"withargs" help:"List the endpoints, with their state and backlog."`
	Backlog     webhooksBacklogCmd     `cmd:"" help:"List the deliveries that wait."`
	DeadLetters webhooksDeadLettersCmd `cmd:"" help:"List the deliveries that were given up on."`
	Attempts    webhooksAttemptsCmd    `cmd:"" help:"List the attempts at one waiting delivery or dead letter."`
	Test        webhooksTestCmd        `cmd:"" help:"Send a test event, and show the answer."`
	Enable      webhooksEnableCmd      `cmd:"" help:"Enable an endpoint, and try its backlog now."`
	Replay      webhooksReplayCmd      `cmd:"" help:"Send one dead letter again, or a range of them."`
}

type endpointArg struct {
	Endpoint string `arg:"" help:"TENANT/NAME, caep:TENANT/NAME or alert:NAME."`
}

type periodFlags struct {
	From string `placeholder:"T" help:"Those created from then: a date, an RFC 3339 time or an age such as 2h."`
	To   string `placeholder:"T" help:"Those created before then."`
}

func deliveryTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.UTC().Format(time.RFC3339)
}

type webhooksListCmd struct{}

func (*webhooksListCmd) Run(ctx context.Context, s *program.Stdio, parent *webhooksCmd) error {
	var list deliver.Endpoints
	if err := parent.request(ctx, http.MethodGet, webhooksPath, nil, nil, &list); err != nil {
		return err
	}
	return parent.print(s.Stdout, list, func() error {
		if len(list.Endpoints) == 0 {
			_, err := fmt.Fprintln(s.Stdout, "No webhook, CAEP receiver or alert channel is configured for the tenants that this token sees.")
			return err
		}
		var rows [][]string
		for _, e := range list.Endpoints {
			backlog, dead := strconv.Itoa(e.Backlog), strconv.Itoa(e.DeadLetters)
			if !e.FullSince.IsZero() {
				backlog += " (full)"
			}
			if !e.DroppingSince.IsZero() {
				dead += " (full: dropping)"
			}
			rows = append(rows, []string{e.Endpoint, e.Host, e.State, deliveryTime(e.Since), backlog, dead, e.Error})
		}
		return printTable(s.Stdout, []string{"ENDPOINT", "HOST", "STATE", "SINCE", "BACKLOG", "DEAD LETTERS", "ERROR"}, rows)
	})
}

// deliveryFilter is what both lists of deliveries take.
type deliveryFilter struct {
	Endpoint string `arg:"" optional:"" help:"Only this endpoint's."`
	periodFlags
	Limit int `default:"100" help:"At most this many."`
}

// list prints the deliveries at path, with the columns that all have and then its own.
func (f deliveryFilter) list(ctx context.Context, s *program.Stdio, parent *webhooksCmd, path string, header []string, own func(deliver.DeliveryStatus) []string) error {
	var list deliver.Deliveries
	query := url.Values{"endpoint": {f.Endpoint}, "from": {f.From}, "to": {f.To}, "limit": {strconv.Itoa(f.Limit)}}
	if err := parent.request(ctx, http.MethodGet, webhooksPath+path, query, nil, &list); err != nil {
		return err
	}
	return parent.print(s.Stdout, list, func() error {
		if len(list.Deliveries) == 0 {
			_, err := fmt.Fprintln(s.Stdout, "There are none.")
			return err
		}
		var rows [][]string
		for _, d := range list.Deliveries {
			lastError := "-"
			if n := len(d.Attempts); n > 0 {
				lastError = d.Attempts[n-1].Error
			}
			rows = append(rows, append([]string{d.Endpoint, d.ID, d.Type, d.Event, deliveryTime(d.CreatedAt), strconv.Itoa(d.Tries), lastError}, own(d)...))
		}
		if list.More {
			defer fmt.Fprintln(s.Stderr, "There are more: raise --limit, or narrow --from and --to.")
		}
		return printTable(s.Stdout, append([]string{"ENDPOINT", "ID", "TYPE", "EVENT", "CREATED", "TRIES", "LAST ERROR"}, header...), rows)
	})
}

type webhooksBacklogCmd struct{ deliveryFilter }

func (c *webhooksBacklogCmd) Run(ctx context.Context, s *program.Stdio, parent *webhooksCmd) error {
	return c.list(ctx, s, parent, "/deliveries", []string{"NEXT ATTEMPT"}, func(d deliver.DeliveryStatus) []string {
		return []string{deliveryTime(d.NextAttemptAt)}
	})
}

type webhooksDeadLettersCmd struct{ deliveryFilter }

func (c *webhooksDeadLettersCmd) Run(ctx context.Context, s *program.Stdio, parent *webhooksCmd) error {
	return c.list(ctx, s, parent, "/dead-letters", []string{"CAUSE", "REPLAYS", "DELIVERED"}, func(d deliver.DeliveryStatus) []string {
		return []string{d.Cause, strconv.Itoa(d.Replays), deliveryTime(d.DeliveredAt)}
	})
}

type webhooksAttemptsCmd struct {
	endpointArg
	ID string `arg:"" help:"The delivery's id."`
}

func (c *webhooksAttemptsCmd) Run(ctx context.Context, s *program.Stdio, parent *webhooksCmd) error {
	for _, path := range []string{"/deliveries", "/dead-letters"} {
		var list deliver.Deliveries
		if err := parent.request(ctx, http.MethodGet, webhooksPath+path, url.Values{"endpoint": {c.Endpoint}, "id": {c.ID}}, nil, &list); err != nil {
			return err
		}
		if len(list.Deliveries) > 0 {
			return parent.print(s.Stdout, list.Deliveries[0], func() error { return printAttempts(s.Stdout, list.Deliveries[0].Attempts...) })
		}
	}
	return fmt.Errorf("%s neither waits for %s nor is a dead letter there; what was delivered is not kept", c.ID, c.Endpoint)
}

func printAttempts(w io.Writer, attempts ...deliver.Attempt) error {
	var rows [][]string
	for _, a := range attempts {
		result := cmp.Or(a.Error, fmt.Sprintf("delivered (HTTP %d)", a.Status))
		rows = append(rows, []string{deliveryTime(a.At), fmt.Sprint(a.LatencyMS, " ms"), result})
	}
	return printTable(w, []string{"AT", "TOOK", "RESULT"}, rows)
}

type webhooksTestCmd struct {
	endpointArg
	Reason string `default:"a test" help:"Why, for the audit log."`
}

func (c *webhooksTestCmd) Run(ctx context.Context, s *program.Stdio, parent *webhooksCmd) error {
	var attempt deliver.Attempt
	if err := parent.request(ctx, http.MethodPost, webhooksPath+"/test", nil, deliver.Action{Endpoint: c.Endpoint, Reason: c.Reason}, &attempt); err != nil {
		return err
	}
	err := parent.print(s.Stdout, attempt, func() error { return printAttempts(s.Stdout, attempt) })
	if err == nil && attempt.Error != "" {
		return errors.New("the test event was not delivered")
	}
	return err
}

type webhooksEnableCmd struct {
	endpointArg
	Reason string `required:"" help:"Why, for the audit log."`
}

func (c *webhooksEnableCmd) Run(ctx context.Context, s *program.Stdio, parent *webhooksCmd) error {
	var status deliver.EndpointStatus
	if err := parent.request(ctx, http.MethodPost, webhooksPath+"/enable", nil, deliver.Action{Endpoint: c.Endpoint, Reason: c.Reason}, &status); err != nil {
		return err
	}
	return parent.print(s.Stdout, status, func() error {
		text := status.Endpoint + " is enabled."
		if status.DeadLetters > 0 {
			text += fmt.Sprintf("\nDead letters: %d. To send them: fuseline webhooks replay %s --all --undelivered --reason TEXT", status.DeadLetters, status.Endpoint)
		}
		_, err := fmt.Fprintln(s.Stdout, text)
		return err
	})
}

type webhooksReplayCmd struct {
	endpointArg
	ID string `arg:"" optional:"" help:"One dead letter's id."`
	periodFlags
	All         bool   `help:"Every dead letter of the endpoint."`
	Undelivered bool   `help:"Leave out what an earlier replay has delivered."`
	Reason      string `required:"" help:"Why, for the audit log."`
}

func (c *webhooksReplayCmd) Run(ctx context.Context, s *program.Stdio, parent *webhooksCmd) error {
	var result deliver.Replayed
	body := deliver.Replay{Endpoint: c.Endpoint, Reason: c.Reason, ID: c.ID, From: c.From, To: c.To, All: c.All, Undelivered: c.Undelivered}
	if err := parent.request(ctx, http.MethodPost, webhooksPath+"/replay", nil, body, &result); err != nil {
		return err
	}
	err := parent.print(s.Stdout, result, func() error {
		_, err := fmt.Fprintf(s.Stdout, "Queued for %s: %d.\n", c.Endpoint, result.Replayed)
		return err
	})
	if err == nil && result.Left > 0 {
		return fmt.Errorf("the backlog has no room for %d more: once it has drained, run this again with --undelivered", result.Left)
	}
	return err
}
