package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/auditor"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/report"
	"github.com/fuseline/fuseline/internal/wire"
)

type auditCmd struct {
	logSource
	Export     auditExportCmd     `cmd:"" help:"Write a time range of records, with the proof that it is whole."`
	Verify     auditVerifyCmd     `cmd:"" help:"Check an export against the log's public key, offline."`
	Timeline   auditTimelineCmd   `cmd:"" help:"Tell a time range as incidents."`
	Key        auditKeyCmd        `cmd:"" help:"Print the log's public key."`
	Checkpoint auditCheckpointCmd `cmd:"" help:"Print a signed checkpoint, to keep somewhere else."`
	Backup     auditBackupCmd     `cmd:"" help:"Write the whole log and its signing key to one file."`
	Restore    auditRestoreCmd    `cmd:"" help:"Make a data folder's log from a backup."`
	StartOver  auditStartOverCmd  `cmd:"" help:"Begin a new log in place of one that is lost."`
}

// rangeFlags choose records.
type rangeFlags struct {
	From    string   `placeholder:"TIME" help:"Start here: a date (in UTC), RFC 3339, or an age such as 24h."`
	To      string   `placeholder:"TIME" help:"Stop before this time, or after this date."`
	Country []string `placeholder:"CC" help:"Only these countries."`
	Tenant  []string `sep:"none" placeholder:"NAME,..." help:"Only these tenants."`
}

// query adds the flags to values, and parses the result as the auditor will.
func (f rangeFlags) query(values url.Values) (report.Query, error) {
	values["from"], values["to"], values["country"], values["tenant"] = []string{f.From}, []string{f.To}, f.Country, f.Tenant
	q, err := report.ParseExport(values, time.Now())
	if err != nil {
		return q, program.UsageError(errors.New(wire.AsProblem(err).Detail))
	}
	if len(f.Tenant) > 0 && len(q.Tenants) == 0 {
		return q, program.UsageError(errEmptyTenant)
	}
	return q, nil
}

type auditExportCmd struct {
	Out    string `default:"-" placeholder:"FILE" help:"Where to write; - is standard output."`
	Format string `placeholder:"jsonl|csv" help:"jsonl, unless --out ends in .csv. CSV carries no proof."`
	rangeFlags
	Type       []string `placeholder:"TYPE" help:"Only these types, such as breaker or hold.placed. An export narrowed by type, provider or country carries no proof."`
	Provider   []string `placeholder:"NAME" help:"Only these providers."`
	ID         *string  `help:"With --tenant: a receipt for this verification, with the policy that it was made under."`
	Checkpoint *string  `placeholder:"FILE" help:"Add the proof that the log has only grown since this saved checkpoint."`
}

func (c *auditExportCmd) Run(ctx context.Context, s *program.Stdio, source *auditCmd) error {
	values := url.Values{"type": c.Type, "provider": c.Provider}
	if c.Format != "" {
		values.Set("format", c.Format)
	} else if strings.EqualFold(filepath.Ext(c.Out), ".csv") {
		values.Set("format", "csv")
	}
	if c.ID != nil {
		values.Set("id", *c.ID)
	}
	checkpoint, err := readCheckpoint(c.Checkpoint)
	if err != nil {
		return err
	}
	if checkpoint != nil {
		values.Set("checkpoint", string(checkpoint))
	}
	q, err := c.query(values)
	if err != nil {
		return err
	}
	err = writeOutput(s, c.Out, 0o666, func(w io.Writer) error {
		return source.read(ctx, s, w, auditRequest{route: "export", query: values, offline: func(log *audit.Log, w io.Writer) error {
			return report.Export(ctx, w, log, q)
		}})
	})
	switch {
	case errors.Is(err, audit.ErrNotCheckpoint):
		return program.UsageError(fmt.Errorf("--checkpoint: %w", err))
	case err == nil && !q.Proves():
		fmt.Fprintln(s.Stderr, "This export is for reading, and carries no proof. Only JSON Lines of the whole log, or of one tenant, can be verified.")
	}
	return err
}

type auditKeyCmd struct{}

func (*auditKeyCmd) Run(ctx context.Context, s *program.Stdio, source *auditCmd) error {
	return source.read(ctx, s, s.Stdout, auditRequest{route: "key", offline: auditor.WriteKey})
}

type auditCheckpointCmd struct{}

func (*auditCheckpointCmd) Run(ctx context.Context, s *program.Stdio, source *auditCmd) error {
	return source.read(ctx, s, s.Stdout, auditRequest{route: "checkpoint", offline: auditor.WriteCheckpoint})
}

type auditTimelineCmd struct {
	rangeFlags
	Provider []string `placeholder:"NAME" help:"Only these providers."`
	outputFlag
}

func (c *auditTimelineCmd) Run(ctx context.Context, s *program.Stdio, source *auditCmd) error {
	values := url.Values{"provider": c.Provider}
	q, err := c.query(values)
	if err != nil {
		return err
	}
	var answer bytes.Buffer
	err = source.read(ctx, s, &answer, auditRequest{route: "timeline", query: values, offline: func(log *audit.Log, w io.Writer) error {
		timeline, err := report.NewTimeline(ctx, log, q)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(timeline)
	}})
	if err != nil {
		return err
	}
	return printReport[report.Timeline](s, c.outputFlag, answer.Bytes())
}

func printReport[T interface{ WriteText(io.Writer) error }](s *program.Stdio, output outputFlag, answer []byte) error {
	var r T
	if err := json.Unmarshal(answer, &r); err != nil {
		return fmt.Errorf("read the auditor's answer: %w", err)
	}
	return output.print(s.Stdout, r, func() error { return r.WriteText(s.Stdout) })
}
