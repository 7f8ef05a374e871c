package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"
)

// A log's folder holds the file FORMAT, with the version of all the rest, and
// the Pebble store in db.
const (
	formatVersion = 1
	formatFile    = "FORMAT"
	formatDraft   = "FORMAT.new"
	storeFolder   = "db"
)

// folder is where a log is kept, and how it is opened.
type folder struct {
	fs       vfs.FS
	dir      string
	logger   pebble.Logger
	readOnly bool
	memTable uint64 // 0: the usual size
}

func onDisk(dir string, logger *slog.Logger) folder {
	return folder{fs: vfs.Default, dir: dir, logger: newStoreLogger(logger)}
}

// CheckFormat returns an error if dir holds anything but a log that this
// version can read. A missing or empty folder passes. It writes nothing.
func CheckFormat(dir string) error {
	_, err := onDisk(dir, nil).exists()
	return err
}

// exists reports whether the folder holds a log, of a format that is known.
func (f folder) exists() (bool, error) {
	names, err := f.fs.List(f.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if !slices.Contains(names, formatFile) {
		if slices.ContainsFunc(names, func(name string) bool { return name != formatDraft && name != "lost+found" }) {
			return false, fmt.Errorf("%s is not empty and has no %s file, so it is not an audit log", f.dir, formatFile)
		}
		return false, nil
	}
	path := f.fs.PathJoin(f.dir, formatFile)
	file, err := f.fs.Open(path)
	if err != nil {
		return false, err
	}
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if err := errors.Join(err, file.Close()); err != nil {
		return false, err
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		return false, fmt.Errorf("%s does not name a format version", path)
	}
	return true, checkVersion(f.dir, version)
}

func checkVersion(what string, version int) error {
	if version > formatVersion {
		return fmt.Errorf("%s has format version %d, and this release reads up to %d: use a newer release", what, version, formatVersion)
	}
	return nil
}

// create makes the folder, which only its owner may enter: it holds the key.
func (f folder) create() error {
	if err := f.fs.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	if f.fs == vfs.Default {
		// It may have been there already. One that belongs to another user,
		// such as a mounted volume, keeps the mode that they chose.
		if err := os.Chmod(f.dir, 0o700); err != nil && !errors.Is(err, fs.ErrPermission) { //nolint:gosec // a folder
			return err
		}
	}
	draft := f.fs.PathJoin(f.dir, formatDraft)
	file, err := f.fs.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, formatVersion)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return f.fs.Rename(draft, f.fs.PathJoin(f.dir, formatFile))
}

// sync makes the names in the folder, and its own name, survive a power loss.
func (f folder) sync() error {
	for _, dir := range []string{f.dir, f.fs.PathDir(f.dir)} {
		handle, err := f.fs.OpenDir(dir)
		if err != nil {
			return err
		}
		if err := errors.Join(handle.Sync(), handle.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (f folder) openStore() (*pebble.DB, error) {
	exists, err := f.exists()
	switch {
	case err != nil:
		return nil, err
	case !exists && f.readOnly:
		return nil, fmt.Errorf("there is no audit log in %s", f.dir)
	case !exists:
		err = f.create()
	}
	if err == nil && !f.readOnly {
		err = f.sync()
	}
	if err != nil {
		return nil, err
	}
	db, err := pebble.Open(f.fs.PathJoin(f.dir, storeFolder), f.storeOptions())
	if errors.Is(err, syscall.EAGAIN) {
		return nil, fmt.Errorf("%s is in use by a running auditor", f.dir)
	}
	return db, err
}

func (f folder) storeOptions() *pebble.Options {
	options := &pebble.Options{
		FS:       f.fs,
		Logger:   f.logger,
		ReadOnly: f.readOnly,
		// Named, so that a newer Pebble does not change what format 1 means.
		FormatMajorVersion: pebble.FormatValueSeparation,
		// Memtables are charged to the cache, which without cgo is on the heap.
		CacheSize:    40 << 20,
		MemTableSize: 8 << 20,
		EventListener: &pebble.EventListener{
			// The default ends the process, though the read fails by itself.
			DataCorruption: func(info pebble.DataCorruptionInfo) { f.logger.Errorf("%s", info) },
		},
	}
	if f.memTable != 0 {
		options.MemTableSize = f.memTable
	}
	if f.readOnly {
		options.CacheSize = 8 << 20
	}
	// Nearly every id that is looked up is new. Deeper levels inherit these.
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].BlockSize = 16 << 10
	// In tables of their own, records overlap nothing, and are seldom rewritten.
	records := pebble.KeyRange{Start: []byte(recordPrefix), End: []byte(statePrefix)}
	options.Experimental.SpanPolicyFunc = pebble.MakeStaticSpanPolicyFunc(bytes.Compare, records, pebble.SpanPolicy{})
	return options
}

// storeLogger passes Pebble's messages on.
type storeLogger struct {
	log *slog.Logger
	// Pebble repeats a failed flush without a pause.
	errors *rate.Sometimes
}

func newStoreLogger(log *slog.Logger) storeLogger {
	return storeLogger{log: log, errors: &rate.Sometimes{First: 10, Interval: 10 * time.Second}}
}

func (s storeLogger) Infof(format string, args ...any) {
	s.log.Debug("audit store", "detail", fmt.Sprintf(format, args...))
}

func (s storeLogger) Errorf(format string, args ...any) {
	s.errors.Do(func() { s.log.Error("audit store", "err", fmt.Sprintf(format, args...)) })
}

// Fatalf must not return: Pebble cannot go on after a failed commit.
func (s storeLogger) Fatalf(format string, args ...any) {
	s.log.Error("audit store cannot go on", "err", fmt.Sprintf(format, args...))
	os.Exit(1)
}
