package pebbledir

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestTablesAreSpreadOverTheTimeThatTheStoreWasIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := newPacedFS(vfs.NewMem())
		for _, c := range []struct {
			name             string
			category         vfs.DiskWriteCategory
			idle, work, rest time.Duration
		}{
			{"a compaction", "pebble-compaction", 4 * time.Second, time.Second, 3 * time.Second},
			{"the next, with what is left", "pebble-compaction", 0, time.Second, time.Second},
			{"one in a backlog", "pebble-compaction", 0, time.Second, 0},
			{"the write-ahead log", "pebble-wal", time.Hour, time.Second, 0},
			{"a long one", "pebble-compaction", 0, 20 * time.Second, maxSlack},
		} {
			time.Sleep(c.idle)
			began := time.Now()
			file, err := fs.Create("file", c.category)
			for n := c.work / time.Millisecond; n > 0 && err == nil; n-- {
				time.Sleep(time.Millisecond)
				_, err = file.Write([]byte{0})
			}
			if err != nil || file.Close() != nil {
				t.Fatal(c.name, err)
			}
			if rest := time.Since(began) - c.work; rest != c.rest {
				t.Errorf("%s rested for %v, want %v", c.name, rest, c.rest)
			}
		}
	})
}

// Pebble does not export the names of its categories, so a new version could change them.
func TestPebblesFlushesAndCompactionsArePaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := &pebble.Options{DisableAutomaticCompactions: true}
		db, err := Folder{Kind: Kind{Version: 1}, FS: vfs.NewMem(), Dir: "/store"}.Open(options, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		flush := func() error {
			_ = db.Set([]byte("key"), nil, nil) // a flush of nothing would fail the test
			return db.Flush()
		}
		compact := func() error { return db.Compact(t.Context(), []byte("a"), []byte("z"), false) }
		for i, step := range []func() error{flush, flush, compact} {
			time.Sleep(time.Second)
			if err := step(); err != nil {
				t.Fatal(err)
			}
			if fs := options.FS.(*pacedFS); fs.writing != 0 || fs.slack != time.Duration(i+1)*time.Second {
				t.Errorf("after step %d, %d tables are open and the slack is %v", i+1, fs.writing, fs.slack)
			}
		}
	})
}
