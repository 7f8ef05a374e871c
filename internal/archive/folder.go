package archive

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/pebbledir"
)

var folderKind = pebbledir.Kind{Name: "archive", Owner: "archivist", Label: "archive store", Version: 1}

func folderIn(fs vfs.FS, dir string) pebbledir.Folder {
	return pebbledir.Folder{Kind: folderKind, FS: fs, Dir: dir}
}

// CheckFormat returns an error if dir holds anything but an archive that this
// version can read. A missing or empty folder passes. It writes nothing.
func CheckFormat(dir string) error {
	_, err := folderIn(vfs.Default, dir).Exists()
	return err
}

func (a *Archive) storeOptions() *pebble.Options {
	options := &pebble.Options{
		// Named, so that a newer Pebble does not change what format 1 means.
		FormatMajorVersion: pebble.FormatValueSeparation,
		// Two memtables are charged to the cache. Without cgo it is on the heap, where
		// it leaves less room for garbage, and so makes collections more frequent.
		CacheSize:    40 << 20,
		MemTableSize: cmp.Or(a.options.memTable, 8<<20),
		// Tables are small, and opening one again costs a search several reads. This is for 30 GB.
		MaxOpenFiles: 8192,
		Cleaner:      deleteLogs{},
		// Every flush overlaps all of the indexes, so the level that takes it is kept small,
		// and takes four at a time: Pebble counts each twice against its threshold.
		LBaseMaxBytes:         16 << 20,
		L0CompactionThreshold: 8,
		L0StopWritesThreshold: 24,
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	// A key that is looked up is in one level at most. Deeper levels inherit these.
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[0].BlockSize = 16 << 10
	// Small tables at every level, since a scrub rewrites each table that it touches.
	for level := range options.TargetFileSizes {
		options.TargetFileSizes[level] = 4 << 20
	}
	// Reads fall on random keys, so rewriting the tables that they have read helps no later one.
	options.Experimental.ReadSamplingMultiplier = -1
	options.Experimental.SpanPolicyFunc = a.nextCut
	return options
}

// deleteLogs stops Pebble from reusing a write-ahead log, whose tail would keep
// erased records. Pebble reuses none if its cleaner is a kind of ArchiveCleaner.
type deleteLogs struct {
	pebble.DeleteCleaner // it is embedded less deeply, so its Clean is the one that runs
	noReuse
}

type noReuse struct{ pebble.ArchiveCleaner }

// placeCuts chooses the keys that no table may straddle. A large tenant's new records
// then overlap nothing, neither the indexes nor the deletions of its oldest, and so
// Pebble moves them down without rewriting them. Small tenants share tables, or each
// flush would make a tiny one for each. The caller holds a lock on the tenants.
func (a *Archive) placeCuts() {
	cuts := [][]byte{{recordPrefix}, {statePrefix}}
	all := total(a.tenants)
	for name, t := range a.tenants {
		if t.Verifications > all/8 {
			kept := recordsAfter(name, t.Swept)
			cuts = append(cuts, recordKey(name, 0), kept.start, kept.end)
		}
	}
	slices.SortFunc(cuts, bytes.Compare)
	a.cuts.Store(&cuts)
}

func (a *Archive) nextCut(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	for _, cut := range *a.cuts.Load() {
		if bytes.Compare(cut, start) > 0 {
			return pebble.SpanPolicy{}, cut, nil
		}
	}
	return pebble.SpanPolicy{}, nil, nil
}
