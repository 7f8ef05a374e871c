package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/streams"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// world is a verdict stream, with the clock and the retention of the archives that follow it.
type world struct {
	testing.TB
	elapsed   atomic.Int64
	seq       uint64
	mu        sync.Mutex
	retention Retention
}

func newWorld(t testing.TB) *world { return &world{TB: t} }

func (w *world) now() time.Time { return epoch.Add(time.Duration(w.elapsed.Load())) }

func (w *world) pass(d time.Duration) { w.elapsed.Add(int64(d)) }

func (w *world) keep(r Retention) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.retention = r
}

func (w *world) options(fs vfs.FS) Options {
	return Options{fs: fs, now: w.now, memTable: 256 << 10, Retention: func() Retention {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.retention
	}}.withDefaults()
}

func (w *world) openWith(dir string, o Options) *Archive {
	w.Helper()
	a, err := Open(dir, o)
	check(w, err)
	w.Cleanup(func() { check(w, a.Close()) })
	return a
}

func (w *world) open() *Archive { return w.openWith("/archive", w.options(vfs.NewMem())) }

func (w *world) event(e history.Event) history.Event {
	w.pass(time.Millisecond)
	w.seq++
	e.Seq, e.Time = w.seq, w.now()
	if e.Revision != nil { // as the archive must give it back
		dated := *e.Revision
		dated.Stored, e.Revision = e.Time.UTC(), &dated
	}
	return e
}

func keyOf(tenant, id string) string { return bus.Hash(tenant, id) }

// verdict is a first revision that is decided now.
func (w *world) verdict(tenant, id, phone string) streams.Verdict {
	return streams.Verdict{
		ID: id, Revision: 1, Cause: "request", Final: true, Tenant: tenant, Phone: phone, Feature: "login",
		Status: "ok", Decision: "allow", DecidedAt: w.now(),
	}
}

func (w *world) revision(v streams.Verdict, received time.Time) history.Event {
	return w.event(history.Event{Revision: &history.Revision{
		Key: keyOf(v.Tenant, v.ID), BodyHash: bus.Hash(v.Phone, v.Feature), ConfigHash: "c0ffee", Grounds: 10,
		Received: received, JSON: must(json.Marshal(v)),
	}})
}

// fresh is n new verifications, each of a number of its own.
func (w *world) fresh(tenant string, n int) (events []history.Event) {
	for range n {
		events = append(events, w.revision(w.verdict(tenant, fmt.Sprint("id", w.seq), fmt.Sprintf("+4477009%05d", w.seq)), w.now()))
	}
	return events
}

func (w *world) erasure(person history.Token) history.Event {
	return w.event(history.Event{Erasure: &history.Erasure{Person: person, At: w.now()}})
}

// apply uses the last event's Seq as the position.
func (w *world) apply(a *Archive, events ...history.Event) Applied {
	w.Helper()
	applied, err := a.Apply(events, strconv.AppendUint(nil, events[len(events)-1].Seq, 10))
	check(w, err)
	return applied
}

// maintainUntil gives Pebble's own goroutines time to delete their files.
func (w *world) maintainUntil(a *Archive, what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(time.Millisecond) {
		check(w, a.Maintain(w.Context()))
		if done() {
			return
		}
		if time.Now().After(deadline) {
			w.Fatalf("still waiting until %s: %+v", what, a.Stats())
		}
	}
}

// follow reads the feed to its end, and returns the cursor there.
func follow(a *Archive, q history.Feed) (all []history.Revision, next string, _ error) {
	for {
		page, err := a.Feed(q)
		if err != nil || page.Next == q.After {
			return all, q.After, err
		}
		all, q.After = append(all, page.Revisions...), page.Next
	}
}

func wholeFeed(t testing.TB, a *Archive, tenant string) []history.Revision {
	t.Helper()
	all, _, err := follow(a, history.Feed{Tenant: tenant, Limit: 1000})
	check(t, err)
	return all
}

func revisionsOf(events []history.Event) (revisions []history.Revision) {
	for _, e := range events {
		revisions = append(revisions, *e.Revision)
	}
	return revisions
}

func decode(r history.Revision) (v streams.Verdict) {
	if err := json.Unmarshal(r.JSON, &v); err != nil {
		panic(err)
	}
	return v
}

// codeOf gives the code of an error about a cursor.
func codeOf(err error) string {
	if p, ok := errors.AsType[*streams.Problem](err); ok && p.Field == "after" {
		return p.Code
	}
	return fmt.Sprint(err)
}

// wantSame compares as JSON, and takes an empty list for a nil one.
func wantSame[T any](t testing.TB, what string, got, want []T) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		var g, w []byte
		if i < len(got) {
			g = must(json.Marshal(got[i]))
		}
		if i < len(want) {
			w = must(json.Marshal(want[i]))
		}
		if string(g) != string(w) {
			t.Fatalf("%s: got %d and want %d, which differ at %d:\n got %s\nwant %s", what, len(got), len(want), i, g, w)
		}
	}
}
