package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/auditor"
	"github.com/fuseline/fuseline/internal/program"
)

type backupFlags struct {
	Out    string `required:"" placeholder:"FILE" help:"Where to write; - is standard output."`
	Reason string `help:"Why, for the audit log."`
}

type auditBackupCmd struct{ backupFlags }

func (c *auditBackupCmd) Run(ctx context.Context, s *program.Stdio, source *auditCmd) error {
	err := writeOutput(s, c.Out, 0o600, func(w io.Writer) error {
		return source.read(ctx, s, w, auditRequest{route: "backup", body: admin.BackupRequest{Reason: c.Reason}, offline: (*audit.Log).Backup})
	})
	if err == nil {
		fmt.Fprintln(s.Stderr, "The backup holds the log's signing key: keep it secret.")
	}
	return err
}

var errNoDataDir = program.UsageError(errors.New("give --data-dir"))

type auditRestoreCmd struct {
	File string `arg:"" help:"A backup; - is standard input."`
}

func (c *auditRestoreCmd) Run(ctx context.Context, s *program.Stdio, target *auditCmd) error {
	if target.DataDir == "" {
		return errNoDataDir
	}
	dir := auditor.Folder(target.DataDir)
	var head audit.Head
	err := readInput(ctx, s, c.File, func(backup io.Reader) (err error) {
		head, err = audit.Restore(backup, dir, warningsTo(s))
		return err
	})
	if _, failed := errors.AsType[*audit.Fault](err); failed {
		return program.AuditError(err)
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(s.Stdout, "Restored and verified %d records of log %s in %s.\n", head.Size, head.Log, dir)
	return err
}

type auditStartOverCmd struct {
	Replaces string `required:"" placeholder:"LOG" help:"The id of the lost log, as the auditor's error names it."`
}

func (*auditStartOverCmd) Help() string {
	return "An auditor takes no records unless its log continues the last checkpoint on NATS. " +
		"If that log is lost, and no backup is recent enough to catch up with it, this prepares a new log with a new key in --data-dir. " +
		"Its first record names the old log's last checkpoint, and the old log can never be continued. It prints the new public key."
}

func (c *auditStartOverCmd) Run(s *program.Stdio, target *auditCmd) error {
	if target.DataDir == "" {
		return errNoDataDir
	}
	key, err := auditor.StartOver(target.DataDir, c.Replaces, warningsTo(s))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(s.Stdout, key)
	return err
}
