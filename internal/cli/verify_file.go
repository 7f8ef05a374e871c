package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/batch"
	"github.com/fuseline/fuseline/internal/phonelist"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/sheet/xlsx"
	"github.com/fuseline/fuseline/lanes"
)

// listRetryFor is how long a row is retried. It outlasts a restart of the service.
const listRetryFor = 2 * time.Minute

var errInterrupted = errors.New("interrupted; run the same command again to resume")

func (c *verifyCmd) verifyFile(ctx context.Context, s *program.Stdio, service *client.Client) (err error) {
	in := s.Stdin
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return program.UsageError(err)
		}
		defer file.Close()
		in = file
	}
	if isFile(in, c.Out) {
		return program.UsageError(errors.New("--out is the input, which would be lost; choose another name"))
	}
	bar, err := c.newProgressBar(in, s.Stderr)
	if err != nil {
		return program.UsageError(fmt.Errorf("%s: %w", c.File, err))
	}
	source := interruptible(ctx, in)
	defer source.Close()
	list, err := c.openList(source)
	if err == nil {
		defer list.Close()
	}
	if ctx.Err() != nil {
		return errInterrupted
	}
	if err != nil {
		return program.UsageError(fmt.Errorf("%s: %w", c.File, err))
	}
	fmt.Fprintln(s.Stderr, list.Describe())

	out := s.Stdout
	if c.Out != "" {
		file, openErr := os.OpenFile(c.Out, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) // it holds phone numbers
		if openErr != nil {
			return program.UsageError(openErr)
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		out = file
	}
	return c.verifyList(ctx, service, list, out, s.Stderr, bar)
}

func (c *verifyCmd) openList(r io.Reader) (*phonelist.List, error) {
	return phonelist.Open(r, phonelist.Options{Column: c.Column, AccountColumn: c.AccountColumn, Country: phonelist.Country(c.Country), OpenWorkbook: xlsx.Open})
}

func (c *verifyCmd) verifyList(ctx context.Context, service *client.Client, list *phonelist.List, out, stderr io.Writer, bar *progressbar.ProgressBar) (err error) {
	write := batch.JSON(out)
	if c.Output != "json" {
		if write, err = batch.CSV(out, list, c.WithRules); err != nil {
			return err
		}
	}
	// A run is named for the absolute path. With only the file's name,
	// tuesday/list.csv would get the verdicts of monday/list.csv.
	path, err := filepath.Abs(c.File)
	if err != nil {
		return err
	}
	run := batch.Run{
		Client: service, Name: cmp.Or(c.RunName, path), Key: c.Key,
		Feature: c.Feature, Class: cmp.Or(c.Class, lanes.P3.String()), Concurrency: c.Concurrency, Patience: listRetryFor,
	}
	summary, sharesScreen := batch.NewSummary(), isTerminal(out)
	// A bar that cannot be drawn is no reason to stop.
	_ = bar.RenderBlank()
	err = run.Verify(ctx, list, func(result batch.Result) error {
		if sharesScreen {
			_ = bar.Clear()
		}
		if err := write(result); err != nil {
			return err
		}
		summary.Add(result)
		_ = bar.Add(1)
		return nil
	})
	_ = bar.Clear()
	if err == nil || summary.Rows > 0 {
		fmt.Fprintln(stderr, summary)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return errInterrupted
	case err != nil && summary.Rows > summary.Errors:
		return fmt.Errorf("%w; run the same command again to resume", c.advise(err))
	case err != nil:
		return c.advise(err)
	case summary.Rows > 0 && summary.Errors == summary.Rows:
		return errors.New("no row could be verified")
	}
	return nil
}

// newProgressBar counts the rows of an input that can be read twice. The bar
// draws nothing unless w is a terminal.
func (c *verifyCmd) newProgressBar(in io.Reader, w io.Writer) (*progressbar.ProgressBar, error) {
	rows := -1
	if !isTerminal(w) {
		w = io.Discard
	} else if file, ok := in.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			list, err := c.openList(io.NewSectionReader(file, 0, info.Size()))
			if err == nil {
				defer list.Close()
				rows, err = list.Count()
			}
			if err != nil {
				return nil, err
			}
		}
	}
	if rows == 0 {
		w = io.Discard
	}
	return progressbar.NewOptions(rows,
		progressbar.OptionSetWriter(w), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("rows"), progressbar.OptionSetWidth(30),
	), nil
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// isFile reports whether r reads the file at path, under any of its names.
func isFile(r io.Reader, path string) bool {
	file, ok := r.(*os.File)
	if !ok {
		return false
	}
	opened, openedErr := file.Stat()
	named, namedErr := os.Stat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}

// interruptible lets ctx end a read that is waiting on a pipe or a keyboard.
// Its goroutine ends at the first read to return after Close.
func interruptible(ctx context.Context, r io.Reader) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })()
		_, err := io.Copy(writer, r)
		writer.CloseWithError(err)
	}()
	return reader
}
