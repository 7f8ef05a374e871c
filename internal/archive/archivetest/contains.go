// Package archivetest looks for data in the files of a folder with Pebble stores in it.
package archivetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Contains returns the files under dir that hold needle. It reads each file's own
// bytes, and also every key and value of a table, deleted or not, and the records of a
// log or a MANIFEST. The folder may be in use: if a file vanishes or a table is half
// written, its data may be moving to another, so Contains looks again.
func Contains(dir string, needle []byte) (files []string, err error) {
	for range 300 {
		if files, err = search(dir, needle); len(files) > 0 {
			return files, nil
		} else if !errors.Is(err, errChanging) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, err
}

var errChanging = errors.New("a file is gone or cannot be decoded")

func search(dir string, needle []byte) (files []string, _ error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	var unsure error
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil && entry.Type().IsRegular() {
			data, err = os.ReadFile(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		found := bytes.Contains(data, needle)
		switch name := filepath.Base(path); {
		case found || err != nil:
		case strings.HasSuffix(name, ".sst"):
			found, err = inTable(data, needle)
		case strings.HasSuffix(name, ".log"), strings.HasPrefix(name, "MANIFEST-"):
			found = inLog(name, data, needle)
		}
		if found {
			files = append(files, path)
		} else if err != nil {
			unsure = fmt.Errorf("%w: %s: %w", errChanging, path, err)
		}
		return nil
	})
	return files, errors.Join(err, unsure)
}

// inLog finds what straddles two of a log's blocks. A torn tail is the log's end.
func inLog(name string, data, needle []byte) bool {
	number, _ := strconv.ParseUint(strings.TrimSuffix(name, ".log"), 10, 64) // a MANIFEST's records carry none
	records := newRecordReader(record.NewReader, bytes.NewReader(data), number)
	for {
		r, err := records.Next()
		if err != nil {
			return false
		}
		if whole, _ := io.ReadAll(r); bytes.Contains(whole, needle) {
			return true
		}
	}
}

// newRecordReader gets round the type of a file's number, which Pebble does not export.
func newRecordReader[N ~uint64](open func(io.Reader, N) *record.Reader, r io.Reader, number uint64) *record.Reader {
	return open(r, N(number))
}

func inTable(data, needle []byte) (found bool, err error) {
	var readable objstorage.Readable
	if readable, err = sstable.NewSimpleReadable(vfs.NewMemFile(data)); err != nil {
		return false, err
	}
	options := &pebble.Options{}
	options.EnsureDefaults()
	table, err := sstable.NewReader(context.Background(), readable, options.MakeReaderOptions())
	if err != nil {
		return false, errors.Join(err, readable.Close())
	}
	defer func() { err = errors.Join(err, table.Close()) }()

	it, err := table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return false, err
	}
	for kv := it.First(); kv != nil && !found && err == nil; kv = it.Next() {
		var value []byte
		value, _, err = kv.Value(nil)
		found = bytes.Contains(kv.K.UserKey, needle) || bytes.Contains(value, needle)
	}
	if err := errors.Join(err, it.Close()); found || err != nil {
		return found, err
	}

	deletions, err := table.NewRawRangeDelIter(context.Background(), sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if deletions == nil {
		return false, err
	}
	defer deletions.Close()
	span, err := deletions.First()
	for ; span != nil; span, err = deletions.Next() {
		if bytes.Contains(span.Start, needle) || bytes.Contains(span.End, needle) {
			return true, nil
		}
	}
	return false, err
}
