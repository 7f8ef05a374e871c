package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/history"
)

const (
	markedPhone   = "+447700918273"
	markedAccount = "marked-account-5150"
)

var markedToken = history.PhoneToken("acme", markedPhone)

func (w *world) marked() history.Event {
	v := w.verdict("acme", fmt.Sprint("marked", w.seq), markedPhone)
	v.Account = markedAccount
	return w.revision(v, w.now())
}

func filesWithMarks(t *testing.T, dir string) (files []string) {
	t.Helper()
	for _, needle := range []string{markedPhone[1:], markedAccount, string(markedToken), string(history.AccountToken("acme", markedAccount))} {
		found, err := archivetest.Contains(dir, []byte(needle))
		check(t, err)
		files = append(files, found...)
	}
	return distinct(files)
}

// unsynced is the real disk without the waits.
type unsynced struct{ vfs.FS }

type unsyncedFile struct{ vfs.File }

func (u unsynced) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := u.FS.Create(name, category)
	return unsyncedFile{f}, err
}

func (u unsynced) OpenDir(name string) (vfs.File, error) {
	f, err := u.FS.OpenDir(name)
	return unsyncedFile{f}, err
}

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }

func (w *world) onDisk() (dir string, _ Options) {
	return filepath.Join(w.TempDir(), "archive"), w.options(unsynced{vfs.Default})
}

func (w *world) scrubbed(a *Archive) {
	w.Helper()
	w.maintainUntil(a, "all is scrubbed", func() bool {
		w.apply(a, w.fresh("acme", 1)...)
		return a.Stats().Unscrubbed == 0
	})
}

func TestErasureLeavesNoFile(t *testing.T) {
	for name, erase := range map[string]func(w *world, a *Archive, reopen func() *Archive) *Archive{
		"by number": func(w *world, a *Archive, _ func() *Archive) *Archive {
			w.apply(a, w.erasure(markedToken))
			return a
		},
		"by account, and then a restart": func(w *world, a *Archive, reopen func() *Archive) *Archive {
			w.apply(a, w.erasure(history.AccountToken("acme", markedAccount)))
			return reopen()
		},
		"soon after another scrub": func(w *world, a *Archive, _ func() *Archive) *Archive {
			w.apply(a, w.erasure("somebody else"))
			w.scrubbed(a)
			w.apply(a, w.marked(), w.erasure(markedToken))
			w.pass(scrubEvery)
			return a
		},
		"after it was dropped": func(w *world, a *Archive, _ func() *Archive) *Archive {
			w.pass(time.Hour)
			w.apply(a, w.fresh("acme", 10)...)
			w.keep(Retention{Default: time.Hour})
			check(w, a.drop(w.Context()))
			w.apply(a, w.erasure(markedToken))
			return a
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			dir, o := w.onDisk()
			a := w.openWith(dir, o)
			// Copies end up in every level, in old logs, and in the memtable.
			for i := range 12 {
				w.apply(a, slices.Concat(w.fresh("acme", 100), w.fresh("b", 20), []history.Event{w.marked()})...)
				if i == 4 {
					check(t, a.purge(t.Context(), span{[]byte{0}, []byte{255}}))
				}
			}
			check(t, a.Sync())
			kinds := map[string]bool{}
			for _, file := range filesWithMarks(t, dir) {
				kinds[filepath.Ext(file)] = true
			}
			if !kinds[".sst"] || !kinds[".log"] {
				t.Fatalf("before the erasure, the marks were found only in %v", kinds)
			}
			a = erase(w, a, func() *Archive {
				check(t, a.Close())
				return w.openWith(dir, o)
			})
			if a.Stats().Unscrubbed == 0 {
				t.Fatal("the erasure counts as scrubbed at once")
			}
			w.scrubbed(a)
			if files := filesWithMarks(t, dir); files != nil {
				t.Errorf("the person is still in %v", files)
			}
		})
	}
}

// Compression splits a number that resembles its neighbours, so its bytes are in no file as such.
func TestContainsDecodesTables(t *testing.T) {
	w := newWorld(t)
	dir, o := w.onDisk()
	a := w.openWith(dir, o)
	events := w.fresh("acme", 50)
	w.apply(a, events...)
	check(t, a.flush(t.Context()))
	check(t, a.Close())
	needle := events[30].Revision.JSON
	files := must(archivetest.Contains(dir, needle))
	if len(files) != 1 || filepath.Ext(files[0]) != ".sst" || bytes.Contains(must(os.ReadFile(files[0])), needle) {
		t.Errorf("found in %v, want one compressed table", files)
	}
}

// stalledBackup returns once a backup waits in its first write. finish lets it go on.
func stalledBackup(t *testing.T, a *Archive) (finish func() error) {
	r, w := io.Pipe()
	done := make(chan error, 1)
	go func() { done <- errors.Join(a.Backup(w), w.Close()) }()
	_, err := r.Read(make([]byte, 1))
	check(t, err)
	return func() error {
		_, err := io.Copy(io.Discard, r)
		return errors.Join(err, <-done)
	}
}

func TestStalledBackupCannotHoldUpErasure(t *testing.T) {
	w := newWorld(t)
	dir, o := w.onDisk()
	a := w.openWith(dir, o)
	w.apply(a, append(w.fresh("acme", 100), w.marked())...)
	check(t, a.flush(t.Context()))
	finish := stalledBackup(t, a)
	w.apply(a, w.erasure(markedToken))
	check(t, a.Maintain(t.Context()))
	if a.Stats().Unscrubbed != 1 || filesWithMarks(t, dir) == nil {
		t.Fatalf("while the backup has the old table: %+v", a.Stats())
	}
	finishLater := stalledBackup(t, a)
	w.pass(backupGrace)
	w.scrubbed(a)
	if files := filesWithMarks(t, dir); files != nil {
		t.Errorf("the person is still in %v", files)
	}
	if err := finish(); !errors.Is(err, errHeldErasure) {
		t.Errorf("the backup ended with %v", err)
	}
	check(t, finishLater())
}

func TestTombstoneLastsThirtyDays(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	first, second := w.marked(), w.marked()
	w.apply(a, w.erasure(markedToken))
	w.pass(29 * 24 * time.Hour)
	check(t, a.Maintain(t.Context()))
	w.apply(a, w.event(first))
	w.pass(24 * time.Hour)
	second = w.event(second)
	w.apply(a, second)
	wantSame(t, "feed", wholeFeed(t, a, "acme"), revisionsOf([]history.Event{second}))
}

func TestEraseAgain(t *testing.T) {
	w := newWorld(t)
	o := w.options(vfs.NewMem())
	o.scanLimit = 2
	a := w.openWith("/archive", o)
	others := w.fresh("acme", 5)
	w.apply(a, append(others, w.marked(), w.marked(), w.marked())...)
	inFlight, at := w.marked(), w.now()
	w.pass(time.Second)
	later := w.marked()
	w.apply(a, later)
	for _, want := range []int{3, 0} {
		n, err := a.EraseAgain(t.Context(), history.Erasures{Last: at, Of: func(person history.Token) (time.Time, bool) {
			return at, person == history.AccountToken("acme", markedAccount)
		}})
		if n != want || err != nil {
			t.Errorf("erased %d, %v; want %d", n, err, want)
		}
	}
	w.apply(a, w.event(inFlight))
	wantSame(t, "feed", wholeFeed(t, a, "acme"), revisionsOf(append(others, later)))
	if a.Stats().Unscrubbed == 0 {
		t.Error("no scrub is due")
	}
}

func TestLossesInARowReadEachRevisionOnce(t *testing.T) {
	w := newWorld(t)
	a := w.openWith("/archive", w.options(vfs.NewMem()))
	w.apply(a, w.fresh("acme", 20)...)
	w.apply(a, w.fresh("globex", 20)...)
	inFlight, at := w.marked(), w.now()
	lose := func(ledgerEnd time.Time) (asked, removed int) {
		removed = must(a.EraseAgain(t.Context(), history.Erasures{Last: ledgerEnd, Of: func(person history.Token) (time.Time, bool) {
			asked++
			return at, person == history.AccountToken("acme", markedAccount)
		}}))
		return asked, removed
	}

	if asked, _ := lose(time.Time{}); asked != 0 {
		t.Errorf("an empty ledger was asked about %d people", asked)
	}
	everybody, _ := lose(at)
	if everybody < 40 {
		t.Fatalf("the first loss asked about %d people", everybody)
	}
	w.apply(a, w.event(inFlight))
	if asked, removed := lose(at); asked != 2 || removed != 1 {
		t.Errorf("after one more verdict, %d were asked about and %d removed; want its number and account, and itself", asked, removed)
	}
	if asked, _ := lose(at.Add(time.Second)); asked != everybody {
		t.Errorf("a ledger that has grown was asked about %d of %d people", asked, everybody)
	}
}
