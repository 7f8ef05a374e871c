package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/streams"
)

type holdsCmd struct {
	adminFlags
	outputFlag
	List    holdsListCmd    `cmd:"" default:"withargs" help:"List the verdicts that are held, oldest first, and then those that only wait for a recheck."`
	Show    holdsShowCmd    `cmd:"" help:"Show a hold with its number, account and metadata. The look is audited."`
	Recheck holdsRecheckCmd `cmd:"" help:"Ask every provider about a hold now. The calls are billed."`
	Settle  holdsSettleCmd  `cmd:"" help:"End a hold with a decision of your own."`
}

type holdsListCmd struct {
	Tenant   string   `help:"Only this tenant's."`
	Feature  []string `help:"Only these features'."`
	Country  []string `help:"Only these countries'."`
	Decision []string `help:"Only with these decisions: hold, step_up or allow."`
	Status   []string `help:"Only with these statuses, such as vetoed or flagged."`
	Limit    int      `default:"200" help:"At most this many."`
	After    string   `placeholder:"CURSOR" help:"Go on where an earlier page ended."`
}

func (c *holdsListCmd) Run(ctx context.Context, s *program.Stdio, parent *holdsCmd) error {
	var listing holds.Listing
	query := url.Values{
		"tenant": {c.Tenant}, "feature": c.Feature, "country": c.Country, "decision": c.Decision, "status": c.Status,
		"limit": {strconv.Itoa(c.Limit)}, "after": {c.After},
	}
	header, err := parent.exchange(ctx, http.MethodGet, "/admin/v1/holds", query, nil, &listing)
	if err != nil {
		return err
	}
	if len(listing.Holds) == 0 {
		warnOfUnknownTenants(s, header)
	}
	return parent.print(s.Stdout, listing, func() error {
		if len(listing.Holds) == 0 {
			none := "Nothing is held."
			if c.After != "" || len(c.Feature)+len(c.Country)+len(c.Decision)+len(c.Status) > 0 {
				none = "No hold matches."
			}
			_, err := fmt.Fprintln(s.Stdout, none)
			return err
		}
		var rows [][]string
		for _, h := range listing.Holds {
			rows = append(rows, []string{
				h.Tenant, h.ID, h.Feature, h.Country, h.Decision, h.Status, awaited(h, ","), h.Until.Format(time.RFC3339),
				strconv.Itoa(h.Revision), h.EndsAs,
			})
		}
		err := printTable(s.Stdout, []string{"TENANT", "ID", "FEATURE", "COUNTRY", "DECISION", "STATUS", "WAITING FOR", "UNTIL", "REVISION", "ENDS AS"}, rows)
		switch n := listing.Counts; {
		case listing.Next != "":
			fmt.Fprintf(s.Stderr, "In all, %d are held and %d only wait for a recheck. For more, add --after %s\n", n.Hold, n.Allow+n.StepUp, listing.Next)
		case listing.More: // the service is of a release that has no pages
			fmt.Fprintln(s.Stderr, "There are more: raise --limit.")
		}
		return err
	})
}

type holdsSettleCmd struct {
	holdArgs
	Decision string `arg:"" enum:"allow,step_up,deny" help:"allow, step_up or deny."`
	Reason   string `required:"" help:"Why, for the audit log."`
	Revision int    `help:"The revision that you saw. Nothing is settled if there is a newer one. By default, the one that this command reads and prints."`
}

func (c *holdsSettleCmd) Run(ctx context.Context, s *program.Stdio, parent *holdsCmd) error {
	given := c.Revision != 0
	if !given {
		if err := c.readRevision(ctx, s, parent); err != nil {
			return err
		}
	}
	var settled holds.Summary
	body := holds.Settlement{Tenant: c.Tenant, ID: c.ID, Decision: fusion.Decision(c.Decision), Reason: c.Reason, Revision: c.Revision}
	const path = "/admin/v1/holds/settle"
	err := parent.request(ctx, http.MethodPost, path, nil, body, &settled)
	// During an upgrade, the service may be of a release that does not know the field.
	if problem, ok := errors.AsType[*streams.Problem](err); ok && problem.Field == "revision" && !given {
		body.Revision = 0
		err = parent.request(ctx, http.MethodPost, path, nil, body, &settled)
	}
	if err != nil {
		return err
	}
	return parent.print(s.Stdout, settled, func() error {
		_, err := fmt.Fprintf(s.Stdout, "%s is settled as %s, in revision %d.\n", settled.ID, settled.Decision, settled.Revision)
		return err
	})
}

// readRevision prints the hold that is about to be settled, and sets c.Revision.
// If there is no such hold it does nothing, and settling then reports the error.
func (c *holdsSettleCmd) readRevision(ctx context.Context, s *program.Stdio, parent *holdsCmd) error {
	var listing holds.Listing
	if err := parent.request(ctx, http.MethodGet, "/admin/v1/holds", url.Values{"tenant": {c.Tenant}, "id": {c.ID}}, nil, &listing); err != nil {
		return err
	}
	for _, h := range listing.Holds {
		if h.ID == c.ID {
			c.Revision = h.Revision
			fmt.Fprintf(s.Stderr, "Revision %d is %s (%s), with findings: %s.\n", h.Revision, h.Decision, h.Status, cmp.Or(strings.Join(h.Findings, ", "), "none"))
		}
	}
	return nil
}
