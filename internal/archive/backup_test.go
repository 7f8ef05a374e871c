package archive

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/klauspost/compress/zstd"

	"github.com/fuseline/fuseline/internal/history"
)

func backupOf(t testing.TB, a *Archive) []byte {
	var backup bytes.Buffer
	check(t, a.Backup(&backup))
	return backup.Bytes()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestBackupAndRestore(t *testing.T) {
	w := newWorld(t)
	dir, o := w.onDisk()
	check(t, AcceptLoss(dir, nil))
	a := w.openWith(dir, o)
	events := w.fresh("acme", 1000)
	w.apply(a, events...)
	var backup bytes.Buffer
	check(t, a.Backup(writerFunc(func(p []byte) (int, error) {
		w.apply(a, w.fresh("acme", 5)...)
		return backup.Write(p)
	})))

	copied := filepath.Join(t.TempDir(), "archive")
	check(t, os.MkdirAll(copied, 0o700))
	check(t, os.MkdirAll(filepath.Join(copied+draftSuffix+"crashed", "db"), 0o700))
	check(t, Restore(bytes.NewReader(backup.Bytes()), copied, nil))
	wantSame(t, "folders", must(o.fs.List(filepath.Dir(copied))), []string{"archive"})
	if err := Restore(&backup, copied, nil); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a second restore gave %v", err)
	}
	b := w.openWith(copied, o)
	wantSame(t, "feed", wholeFeed(t, b, "acme"), revisionsOf(events))
	if positionOf(b) != 1000 || b.ID() == a.ID() || !regexp.MustCompile(`^[a-z0-9]{16}$`).MatchString(b.ID()) || b.AcceptsLoss() {
		t.Errorf("the copy has position %s, id %s after %s, and AcceptsLoss %v", b.Position(), b.ID(), a.ID(), b.AcceptsLoss())
	}
}

func TestRestoreRefusesDamage(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	w.apply(a, w.fresh("acme", 20)...)
	whole := backupOf(t, a)
	bad := [][]byte{nil, []byte("hello\n"), append(bytes.Clone(whole), 0), bytes.Replace(whole, []byte(" 1\n"), []byte(" 2\n"), 1)}
	for _, at := range []int{10, len(backupMagic) + 3, 40, len(whole) / 2, len(whole) - 5, len(whole) - 4, len(whole) - 1} {
		flipped := bytes.Clone(whole)
		flipped[at] ^= 1
		bad = append(bad, whole[:at], flipped)
	}
	for i, backup := range bad {
		o := w.options(vfs.NewMem())
		if err := restore(bytes.NewReader(backup), "/archive", o); err == nil {
			t.Errorf("bad backup %d was restored", i)
		}
		wantSame(t, "what is left", must(o.fs.List("/")), nil)
	}
}

// The file was written once, by format 1, and must never be made again.
func TestFormat1StaysReadable(t *testing.T) {
	w := newWorld(t)
	inFlight := w.marked()
	events := []history.Event{w.marked(), w.erasure(markedToken)}
	v, received := w.verdict("acme", "x", somePhones[0]), w.now()
	v.Account = "ann"
	first := w.revision(v, received)
	v.Revision = 2
	second := w.revision(v, received)
	feedback := history.Feedback{Key: first.Revision.Key, Outcome: "fraud", At: w.now()}
	events = append(events, first, second, w.event(history.Event{Feedback: &feedback}))

	o := w.options(vfs.NewMem())
	check(t, restore(bytes.NewReader(must(os.ReadFile("testdata/v1.backup"))), "/archive", o))
	a := w.openWith("/archive", o)
	w.apply(a, w.event(inFlight))
	ids := func(revisions []history.Revision) (ids []string) {
		for _, r := range revisions {
			ids = append(ids, fmt.Sprint(decode(r).ID, decode(r).Revision, r.Key, r.BodyHash, r.ConfigHash, r.Grounds, r.Received))
		}
		return ids
	}
	want, got := ids(revisionsOf(events[2:4])), must(a.Get(feedback.Key))
	wantSame(t, "feed", ids(wholeFeed(t, a, "acme")), want)
	wantSame(t, "get", ids(got.Revisions), want)
	wantSame(t, "feedback", got.Feedback, []history.Feedback{feedback})
	wantSame(t, "search", ids(must(a.Search(history.Search{Tenants: []string{"acme"}, Phone: v.Phone, Account: "ann"})).Revisions), want[1:])
	wantSame(t, "erased", []int{must(a.Erased(*events[1].Erasure))}, []int{1})
}

func TestCloseStopsBackup(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	finish := stalledBackup(t, a)
	check(t, a.Close())
	if err := finish(); !errors.Is(err, errClosed) {
		t.Errorf("the backup ended with %v", err)
	}
}

// FuzzRestore tries its input as a backup, and as what a backup's frame holds.
// Whatever is restored may give errors, but must not panic or hang.
func FuzzRestore(f *testing.F) {
	w := newWorld(f)
	a := w.open()
	w.apply(a, slices.Concat(w.fresh("acme", 2), []history.Event{w.marked(), w.erasure(markedToken), w.marked()})...)
	whole := backupOf(f, a)
	header := whole[:bytes.IndexByte(whole, '\n')+1]
	f.Add(whole)
	f.Add(must(io.ReadAll(must(zstd.NewReader(bytes.NewReader(whole[len(header):]), zstd.WithDecoderConcurrency(1))))))
	encoder := must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(backupWindow)))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, backup := range [][]byte{data, encoder.EncodeAll(data, bytes.Clone(header))} {
			w := newWorld(t)
			o := w.options(vfs.NewMem())
			if restore(bytes.NewReader(backup), "/archive", o) != nil {
				wantSame(t, "what is left", must(o.fs.List("/")), nil)
				continue
			}
			a := w.openWith("/archive", o)
			_, _ = a.Feed(history.Feed{Tenant: "acme"})
			_, _ = a.Search(history.Search{Tenants: []string{"acme"}, Phone: markedPhone})
			_, _ = a.Apply([]history.Event{w.erasure(markedToken)}, nil)
			w.keep(Retention{MaxVerdicts: 1})
			_ = a.Maintain(t.Context())
		}
	})
}
