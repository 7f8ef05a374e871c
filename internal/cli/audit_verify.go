package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/program"
)

type auditVerifyCmd struct {
	File       string  `arg:"" help:"A JSON Lines export; - is standard input."`
	Key        string  `required:"" placeholder:"KEY" help:"The public key that 'audit key' printed, or a file that holds it."`
	Checkpoint *string `placeholder:"FILE" help:"Also prove that the log has only grown since this saved checkpoint."`
}

func (c *auditVerifyCmd) Run(ctx context.Context, s *program.Stdio) error {
	checkpoint, err := readCheckpoint(c.Checkpoint)
	if err != nil {
		return err
	}
	// What looks like a key is never read as a file's name. Otherwise whoever
	// supplied the export could put another key in a file of that name.
	key, looksLikeKey := c.Key, strings.Count(c.Key, "+") >= 2
	if !looksLikeKey {
		text, err := readSmall(c.Key)
		if err != nil {
			return program.UsageError(errors.New("--key is neither a key that `fuseline audit key` printed, nor a file that can be read"))
		}
		key = string(text)
	}
	var result audit.Report
	err = readInput(ctx, s, c.File, func(export io.Reader) (err error) {
		result, err = audit.Verify(export, key, checkpoint)
		return err
	})
	if _, failed := errors.AsType[*audit.Fault](err); failed || errors.Is(err, audit.ErrNotKey) {
		return program.AuditError(fmt.Errorf("verification FAILED: %w", err))
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(s.Stdout, describeVerified(result, checkpoint != nil))
	return err
}

// describeRecords says exactly what has been proved of an export's records.
func describeRecords(r audit.Report) string {
	limit := func(t time.Time, none string) string {
		if t.IsZero() {
			return none
		}
		return t.Format(time.RFC3339Nano)
	}
	span := fmt.Sprintf("from %s to %s", limit(r.From, "its start"), limit(r.To, "its end"))
	switch {
	case r.ID != "":
		return fmt.Sprintf("OK: the %d records of this receipt, for verification %q of tenant %q, are in the log.\n", r.Count, r.ID, r.Tenant) +
			"A receipt does not show that there are no others, such as a later revision. An export of the tenant does.\n"
	case !r.UnlinkedUntil.IsZero():
		return fmt.Sprintf("OK: %d records for tenant %q, %s, are in the log.\n", r.Count, r.Tenant, span) +
			fmt.Sprintf("NOT PROVED COMPLETE up to %s: an earlier release wrote that part of the log, so records there are proved present, "+
				"but some could have been left out. None is missing after that time.\n", limit(r.UnlinkedUntil, ""))
	case r.Tenant != "":
		return fmt.Sprintf("OK: %d records are all that the log holds for tenant %q %s.\n", r.Count, r.Tenant, span)
	case r.Count == 0:
		return fmt.Sprintf("OK: 0 records are all that the log holds %s.\n", span)
	}
	return fmt.Sprintf("OK: %d records (%d to %d) are all that the log holds %s.\n", r.Count, r.First, r.First+r.Count-1, span)
}

func describeVerified(r audit.Report, grown bool) string {
	text := describeRecords(r)
	text += fmt.Sprintf("Log %s had %d records when it signed this, at %s.\n", r.Head.Log, r.Head.Size, r.SignedAt.Format(time.RFC3339))
	switch {
	case r.Tenant == "" && r.First+r.Count == r.Head.Size && !r.To.IsZero():
		text += "It had none after the range, so a later export of this range may hold more.\n"
	case r.Tenant != "" && r.To.After(r.SignedAt):
		text += "The range had not ended then, so a later export of it may hold more.\n"
	}
	if r.Gaps > 0 {
		text += fmt.Sprintf("GAPS: %d in or reaching into this range, so records may have been lost before they reached the log. `fuseline audit timeline` lists them.\n", r.Gaps)
	}
	if grown {
		text += "It has only grown since the saved checkpoint.\n"
	}
	return text
}

// readCheckpoint returns nil only if the flag was not given. An empty path, as
// from an unset shell variable, is an error: it must not turn the check off.
func readCheckpoint(path *string) ([]byte, error) {
	if path == nil {
		return nil, nil
	}
	text, err := readSmall(*path)
	if err != nil {
		return nil, program.UsageError(fmt.Errorf("--checkpoint: %w", err))
	}
	return text, nil
}

// readSmall reads up to 2 KiB, which holds any key or checkpoint, so that naming
// a huge file by mistake does no harm.
func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, 2048))
}
