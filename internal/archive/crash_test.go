package archive

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/fuseline/fuseline/internal/history"
)

func positionOf(a *Archive) int {
	n, _ := strconv.Atoi(string(a.Position())) // none is zero
	return n
}

// The power fails at random writes of the disk, and some unsynced data survives.
func TestReplayAfterPowerLoss(t *testing.T) {
	d := &dice{Rand: rand.New(rand.NewPCG(7, 7)), world: newWorld(t)}
	for range 600 {
		d.past = append(d.past, d.next())
	}
	type crash struct {
		disk   *vfs.MemFS
		synced int
	}
	var mu sync.Mutex
	var crashes []crash
	synced, luck, disk := 0, rand.New(rand.NewPCG(1, 1)), vfs.NewCrashableMem()
	o := d.options(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && luck.IntN(20) == 0 {
			crashes = append(crashes, crash{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * luck.IntN(3), RNG: luck}), synced})
		}
		return nil
	})))
	o.memTable, o.scanLimit = 64<<10, 1
	whole := d.openWith("/archive", o)
	for batch := range slices.Chunk(d.past, 20) {
		d.apply(whole, batch...)
		if d.IntN(2) == 0 {
			check(t, whole.Sync())
			mu.Lock()
			synced = positionOf(whole)
			mu.Unlock()
		}
		d.pass(scrubEvery)
		check(t, whole.Maintain(t.Context()))
	}
	mu.Lock()
	all := slices.Clone(crashes)
	mu.Unlock()
	if len(all) < 20 {
		t.Fatalf("only %d crashes", len(all))
	}
	for i := 0; i < len(all); i += len(all) / 20 {
		a := d.openWith("/archive", d.options(all[i].disk))
		if positionOf(a) < all[i].synced {
			t.Fatalf("the position is %d after %d was synced", positionOf(a), all[i].synced)
		}
		for batch := range slices.Chunk(d.past[positionOf(a):], 100) {
			d.apply(a, batch...)
		}
		wantAlike(t, a, whole, d.past)
		check(t, a.Close())
	}
}

func wantAlike(t *testing.T, got, want *Archive, events []history.Event) {
	t.Helper()
	for _, tenant := range someTenants {
		q := history.Feed{Tenant: tenant, Limit: 1000}
		gotFeed, gotNext, err := follow(got, q)
		check(t, err)
		wantFeed, wantNext, err := follow(want, q)
		check(t, err)
		wantSame(t, "feed", gotFeed, wantFeed)
		wantSame(t, "cursor", []string{gotNext}, []string{wantNext})
	}
	for _, e := range events {
		if e.Erasure != nil {
			wantSame(t, "erased", []int{must(got.Erased(*e.Erasure))}, []int{must(want.Erased(*e.Erasure))})
		}
	}
	wantSame(t, "verifications", []int64{got.Stats().Verifications}, []int64{want.Stats().Verifications})
}

// Each copy is taken between two of the batches that a large erasure needs.
func TestReplayOfPartlyAppliedErasure(t *testing.T) {
	w := newWorld(t)
	var events []history.Event
	for i := range 10 {
		events = append(events, w.revision(w.verdict("acme", fmt.Sprint(i), somePhones[0]), w.now()))
	}
	events = append(events, w.fresh("acme", 3)...)
	events = append(events, w.erasure(history.PhoneToken("acme", somePhones[0])))
	events = append(events, w.fresh("acme", 3)...)

	var whole *Archive
	var copies []*bytes.Buffer
	o := w.options(vfs.NewMem())
	o.scanLimit = 3
	o.Retention = func() Retention { // asked as each batch begins
		if whole != nil && whole.currentState().Partial {
			copies = append(copies, &bytes.Buffer{})
			check(t, whole.Backup(copies[len(copies)-1]))
		}
		return Retention{Default: time.Hour}
	}
	whole = w.openWith("/archive", o)
	w.apply(whole, events...)
	if n := must(whole.Erased(*events[13].Erasure)); n != 10 || len(copies) != 3 {
		t.Fatalf("erased %d with %d pauses, want 10 with 3", n, len(copies))
	}
	for _, backup := range copies {
		o := w.options(vfs.NewMem())
		check(t, restore(backup, "/copy", o))
		a := w.openWith("/copy", o)
		for _, e := range events[positionOf(a):] {
			w.apply(a, e)
		}
		wantAlike(t, a, whole, events)
	}
}
