package audit

import (
	"bytes"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/pebbledir"
)

const formatVersion = 1

var folderKind = pebbledir.Kind{Name: "audit log", Owner: "auditor", Label: "audit store", Version: formatVersion}

// folder is where a log is kept, and how it is opened.
type folder struct {
	fs       vfs.FS
	dir      string
	logger   *slog.Logger
	readOnly bool
	memTable uint64 // 0: the usual size
}

func onDisk(dir string, logger *slog.Logger) folder {
	return folder{fs: vfs.Default, dir: dir, logger: logger}
}

// CheckFormat returns an error if dir holds anything but a log that this
// version can read. A missing or empty folder passes. It writes nothing.
func CheckFormat(dir string) error {
	_, err := onDisk(dir, nil).versioned().Exists()
	return err
}

func (f folder) versioned() pebbledir.Folder {
	return pebbledir.Folder{Kind: folderKind, FS: f.fs, Dir: f.dir}
}

func (f folder) sync() error { return f.versioned().Sync() }

func (f folder) openStore() (*pebble.DB, error) {
	return f.versioned().Open(f.storeOptions(), f.logger)
}

func (f folder) storeOptions() *pebble.Options {
	options := &pebble.Options{
		ReadOnly: f.readOnly,
		// Named, so that a newer Pebble does not change what format 1 means.
		FormatMajorVersion: pebble.FormatValueSeparation,
		// Memtables are charged to the cache, which without cgo is on the heap.
		CacheSize:    40 << 20,
		MemTableSize: 8 << 20,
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
