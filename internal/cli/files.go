package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/fuseline/fuseline/internal/program"
)

// writeOutput has write fill the file at path, or standard output for "-".
func writeOutput(s *program.Stdio, path string, mode fs.FileMode, write func(io.Writer) error) error {
	if path == "-" {
		return write(s.Stdout)
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		// A pipe, a device or a link must stay what it is.
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	return replaceFile(path, mode, write)
}

// isStdout reports whether path is "-", or another name of standard output, such as /dev/stdout.
func isStdout(s *program.Stdio, path string) bool {
	stdout, isFile := s.Stdout.(*os.File)
	if path == "-" || !isFile {
		return path == "-"
	}
	own, ownErr := stdout.Stat()
	named, err := os.Stat(path)
	return ownErr == nil && err == nil && os.SameFile(own, named)
}

// countingWriter is the number of bytes that it was given.
type countingWriter int64

func (n *countingWriter) Write(p []byte) (int, error) {
	*n += countingWriter(len(p))
	return len(p), nil
}

// writePrivate replaces the file at path with one that only its owner can read.
func writePrivate(path, text string) error {
	err := replaceFile(path, 0o600, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// replaceFile writes to a temporary file and then renames it to path, so that a
// failed run leaves the previous file as it was.
func replaceFile(path string, mode fs.FileMode, write func(io.Writer) error) error {
	draft := path + ".partial-" + rand.Text()[:6]
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		failed.Path = path
	}
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft))
	}
	return nil
}

// readInput hands read the file at path, or standard input for "-".
func readInput(ctx context.Context, s *program.Stdio, path string, read func(io.Reader) error) error {
	if path == "-" {
		return read(interruptibleReader{ctx, s.Stdin})
	}
	file, err := os.Open(path)
	if err != nil {
		return program.UsageError(err)
	}
	defer file.Close()
	return read(interruptibleReader{ctx, file})
}

// interruptibleReader and interruptibleWriter let Ctrl-C end a long pass over a log.
type interruptibleReader struct {
	ctx context.Context
	r   io.Reader
}

func (i interruptibleReader) Read(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.r.Read(p)
}

type interruptibleWriter struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptibleWriter) Write(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.w.Write(p)
}
