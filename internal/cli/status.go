package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/internal/wire"
)

type statusCmd struct {
	adminFlags
	outputFlag
}

type fleetStatus struct {
	// A confined token gets neither Admission nor Processes.
	Admission *admission.Stats `json:"admission,omitempty"`
	Processes []peers.Process  `json:"processes"`
	breakers.Listing
	SpentBudgets []spend.Budget `json:"spent_budgets,omitempty"`
}

func (c *statusCmd) Run(ctx context.Context, s *program.Stdio) error {
	var status fleetStatus
	if err := c.request(ctx, http.MethodGet, breakersPath, nil, nil, &status.Listing); err != nil {
		return err
	}
	if err := c.readFleet(ctx, &status); refusedWith(err, http.StatusForbidden) {
		fmt.Fprintf(s.Stderr, "Latency, admission and processes are left out: %s.\n", wire.AsProblem(err).Detail)
	} else if err != nil {
		return err
	}
	status.SpentBudgets = c.spentBudgets(ctx, s.Stderr)
	return c.print(s.Stdout, status, func() error {
		if status.Admission != nil {
			if err := printAdmission(s.Stdout, *status.Admission); err != nil {
				return err
			}
		}
		if err := printProcesses(s.Stdout, peers.Listing{Processes: status.Processes}); err != nil {
			return err
		}
		printSpentBudgets(s.Stdout, status.SpentBudgets)
		troubled := slices.DeleteFunc(slices.Clone(status.Breakers), func(b breakers.Breaker) bool {
			return b.State == health.Closed && b.PausedUntil.IsZero()
		})
		if len(troubled) == 0 {
			_, err := fmt.Fprintf(s.Stdout, "\nAll %d breakers are closed.\n", len(status.Breakers))
			return err
		}
		fmt.Fprintf(s.Stdout, "\nBreakers that are stopping calls: %d of %d.\n", len(troubled), len(status.Breakers))
		return printBreakers(s.Stdout, troubled)
	})
}

func (c *statusCmd) readFleet(ctx context.Context, status *fleetStatus) error {
	if err := c.request(ctx, http.MethodGet, "/admin/v1/admission", nil, nil, &status.Admission); err != nil {
		return err
	}
	var fleet peers.Listing
	err := c.request(ctx, http.MethodGet, "/admin/v1/processes", nil, nil, &fleet)
	if status.Processes = fleet.Processes; refusedWith(err, http.StatusNotFound) {
		return nil // the first release has no such route
	}
	return err
}

func printAdmission(w io.Writer, a admission.Stats) error {
	if a.Ingests == 0 {
		_, err := fmt.Fprintln(w, "No ingest has reported yet.")
		return err
	}
	fmt.Fprintf(w, "Over the last %.0f s: ", a.WindowSeconds)
	if a.Finished == 0 {
		fmt.Fprintln(w, "no caller waited for a verdict.")
	} else {
		printLatency(w, a)
	}
	fmt.Fprintf(w, "Ingests: %d. Waiting: %d, of a ceiling of %d.\n\n", a.Ingests, a.Waiting, a.Ceiling)
	var rows [][]string
	for _, c := range a.Classes {
		rows = append(rows, []string{c.Class.String(), strconv.Itoa(c.Admitted), strconv.Itoa(c.Shed), strconv.Itoa(c.RateLimited)})
	}
	if err := printTable(w, []string{"CLASS", "ADMITTED", "SHED", "RATE LIMITED"}, rows); err != nil {
		return err
	}
	printQuotas(w, a.Quotas)
	return nil
}

// printProcesses prints nothing while configs and clocks agree.
func printProcesses(w io.Writer, fleet peers.Listing) error {
	differ, skewed := fleet.Configs() > 1, slices.ContainsFunc(fleet.Processes, peers.Process.Skewed)
	if !differ && !skewed {
		return nil
	}
	fmt.Fprintln(w)
	if differ {
		fmt.Fprintf(w, "The processes run %d different configs.\n", fleet.Configs())
	}
	if skewed {
		fmt.Fprintln(w, "A clock differs from that of NATS.")
	}
	var rows [][]string
	for _, p := range fleet.Processes {
		rows = append(rows, []string{p.ID, p.ConfigHash, p.ConfigAge().Round(time.Second).String(), p.Skew().String()})
	}
	return printTable(w, []string{"PROCESS", "CONFIG", "IN FORCE FOR", "CLOCK SKEW"}, rows)
}

func printQuotas(w io.Writer, quotas []admission.Quota) {
	if len(quotas) > 0 {
		fmt.Fprintln(w)
	}
	for _, q := range quotas {
		switch {
		case q.Outage:
			fmt.Fprintf(w, "%s is throttled: it refuses nearly every call, or has asked for a long pause.\n", q.Account())
		case q.Learned > 0:
			fmt.Fprintf(w, "%s has a quota of about %.0f calls a second, learned from its throttling.\n", q.Account(), q.Learned)
		default:
			fmt.Fprintf(w, "%s has a quota of %g calls a second, as its rate sets.\n", q.Account(), q.Rate)
		}
	}
}

// printLatency explains the SLO whenever P99 is above it, because most requests
// may then be inside it all the same, and the two figures seem to disagree.
func printLatency(w io.Writer, a admission.Stats) {
	fmt.Fprintf(w, "%d verdicts, P99 %.0f ms (%.0f ms without the wait on providers), %.1f%% inside the %.0f ms SLO.\n",
		a.Finished, a.P99MS, a.OwnP99MS, 100*a.InsideSLO, a.SLOMS)
	if a.P99MS > a.SLOMS {
		fmt.Fprintf(w, "The SLO leaves out a wait on providers of over %g ms, so a request can take longer than %.0f ms and be inside it.\n",
			a.SLOMS/2, a.SLOMS)
	}
}
