package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/archivist"
	"github.com/fuseline/fuseline/internal/program"
)

type historyBackupCmd struct{ backupFlags }

type historyBackedUp struct {
	File  string `json:"file"`
	Bytes int64  `json:"bytes"`
}

func (c *historyBackupCmd) Run(ctx context.Context, s *program.Stdio, parent *historyCmd) error {
	var written countingWriter
	err := writeOutput(s, c.Out, 0o600, func(w io.Writer) error {
		resp, err := parent.send(ctx, http.MethodPost, "/admin/v1/history/backup", nil, admin.BackupRequest{Reason: c.Reason})
		if err != nil {
			return parent.needsRole("archivist", err)
		}
		defer resp.Body.Close()
		return download(io.MultiWriter(w, &written), resp.Body)
	})
	if err != nil {
		return err
	}
	fmt.Fprintln(s.Stderr, "The backup holds phone numbers, and no erasure reaches it: keep it safe, and not for long.")
	if isStdout(s, c.Out) { // a restore refuses a backup that anything follows
		return nil
	}
	return parent.print(s.Stdout, historyBackedUp{File: c.Out, Bytes: int64(written)}, func() error { return nil })
}

type archiveFlag struct {
	DataDir string `required:"" placeholder:"DIR" help:"The data folder of an archivist that is stopped."`
}

type historyRestoreCmd struct {
	File string `arg:"" help:"A backup; - is standard input."`
	archiveFlag
}

func (*historyRestoreCmd) Help() string {
	return "The archivist then takes what came after the backup from the stream, or from another archivist. " +
		"If neither has it, it records the loss, applies later erasures again, and serves."
}

type historyFolder struct {
	Folder string `json:"folder"`
}

func (c *historyRestoreCmd) Run(ctx context.Context, s *program.Stdio, parent *historyCmd) error {
	err := readInput(ctx, s, c.File, func(backup io.Reader) error { return archivist.Restore(backup, c.DataDir, warningsTo(s)) })
	if err != nil {
		return err
	}
	restored := historyFolder{Folder: archivist.Folder(c.DataDir)}
	return parent.print(s.Stdout, restored, func() error {
		_, err := fmt.Fprintf(s.Stdout, "Restored history in %s.\n", restored.Folder)
		return err
	})
}

type historyAcceptLossCmd struct{ archiveFlag }

func (*historyAcceptLossCmd) Help() string {
	return "An archivist that lacks verdicts which the stream no longer has serves nothing until it has copied another. " +
		"If no other will return and there is no backup, this lets it record the loss at its next start, and serve what it has."
}

func (c *historyAcceptLossCmd) Run(s *program.Stdio, parent *historyCmd) error {
	marked := historyFolder{Folder: archivist.Folder(c.DataDir)}
	if err := archive.AcceptLoss(marked.Folder, warningsTo(s)); err != nil {
		return err
	}
	return parent.print(s.Stdout, marked, func() error {
		_, err := fmt.Fprintf(s.Stdout, "At its next start, the archivist of %s may record a loss and serve what it has.\n", marked.Folder)
		return err
	})
}
