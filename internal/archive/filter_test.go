package archive

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/history"
)

func wantKept(t *testing.T, a *Archive, events []history.Event) {
	t.Helper()
	for _, e := range events {
		if !must(a.Has([]string{e.Revision.Key}))[0] {
			t.Errorf("the verdict of sequence %d is not found", e.Seq)
			return
		}
	}
}

func TestNoKeyIsMissedWhileTheFilterIsMadeAgain(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	events := w.fresh("acme", 1500)
	w.apply(a, events[:1000]...)

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := a.renewFilter(cancelled); err == nil {
		t.Error("a filter was made after its context had ended")
	}
	wantKept(t, a, events[:1000])

	writing, done := context.WithCancel(t.Context())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for writing.Err() == nil {
			a.filter.Load().room.Store(0)
			if err := a.renewFilter(t.Context()); err != nil {
				t.Error(err)
			}
		}
	})
	for i := 1000; i < 1400; i++ {
		w.apply(a, events[i])
		wantKept(t, a, events[i-1:i+1])
	}
	done()
	renewing.Wait()

	check(t, a.Maintain(t.Context()))
	w.apply(a, events[1400:]...)
	wantKept(t, a, events)
}

func TestAFullFilterRulesOutMostNewKeysAndIsThenMadeAgain(t *testing.T) {
	a := newWorld(t).open()
	check(t, a.Maintain(t.Context()))
	f, random := a.filter.Load(), rand.NewChaCha8([32]byte{1})
	next := func() (key digest) {
		must(random.Read(key[:]))
		return key
	}
	for range 2 * minFilterKeys { // the most that one of this size ever holds
		f.add(next())
	}
	passed := 0
	for range 10_000 {
		if !f.rulesOut(next()) {
			passed++
		}
	}
	if passed > 400 {
		t.Errorf("%d of 10,000 new keys passed", passed)
	}
	if check(t, a.Maintain(t.Context())); a.filter.Load() == f {
		t.Error("the full filter is still in use")
	}
}

func TestAFilterThatIsMadeDuringAChangeHasItsKeys(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	// So many that a renewal which did not wait would read the index before they are in it.
	events := w.fresh("acme", 3000)
	renewed := make(chan error, 1)
	check(t, a.write(func(c *change) error {
		go func() { renewed <- a.renewFilter(t.Context()) }()
		for _, e := range events {
			if _, err := c.apply(e, &Applied{}); err != nil {
				return err
			}
		}
		return nil
	}))
	check(t, <-renewed)
	wantKept(t, a, events)
}

func TestAFilterThatCannotBeMadeStopsNoExpiry(t *testing.T) {
	w, dir := newWorld(t), t.TempDir()
	a := w.openWith(dir, w.options(vfs.Default))
	w.apply(a, w.fresh("acme", 50)...)
	check(t, a.db.Flush())
	indexes := must(a.db.SSTables(pebble.WithKeyRangeFilter([]byte{keyPrefix}, []byte{keyPrefix + 1})))[0][0]
	path := filepath.Join(a.folder.StoreDir(), fmt.Sprintf("%s.sst", indexes.BackingSSTNum))
	check(t, a.Close())
	table := must(os.ReadFile(path))
	table[0]++
	check(t, os.WriteFile(path, table, 0o600))

	a = w.openWith(dir, w.options(vfs.Default))
	w.keep(Retention{Default: time.Minute})
	w.pass(time.Hour)
	if err := a.Maintain(t.Context()); err == nil || a.Stats().Verifications != 0 {
		t.Errorf("%d verifications are left, and the error is %v", a.Stats().Verifications, err)
	}
}
