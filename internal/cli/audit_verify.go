package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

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
