package archive

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/streams"
)

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	check(t, CheckFormat(dir))
	check(t, os.WriteFile(filepath.Join(dir, "FORMAT"), []byte("2\n"), 0o600))
	_, openErr := Open(dir, Options{})
	for _, err := range []error{openErr, CheckFormat(dir), AcceptLoss(dir, nil)} {
		if err == nil || !strings.Contains(err.Error(), "format version 2") {
			t.Errorf("got %v", err)
		}
	}
	if names := must(os.ReadDir(dir)); len(names) != 1 {
		t.Errorf("the folder now holds %v", names)
	}
}

func TestFolderKeepsItsIDAndFlag(t *testing.T) {
	w := newWorld(t)
	dir, o := w.onDisk()
	check(t, AcceptLoss(dir, nil))
	a := w.openWith(dir, o)
	if !a.AcceptsLoss() || a.Position() != nil {
		t.Errorf("AcceptsLoss is %v, and the position %q", a.AcceptsLoss(), a.Position())
	}
	check(t, a.ClearAcceptLoss())
	must(a.Apply(nil, []byte("7")))
	check(t, a.Close())
	if b := w.openWith(dir, o); a.AcceptsLoss() || b.AcceptsLoss() || b.ID() != a.ID() || positionOf(b) != 7 {
		t.Errorf("after a restart, AcceptsLoss is %v, the id %s after %s, and the position %q", b.AcceptsLoss(), b.ID(), a.ID(), b.Position())
	}
}

func TestOrderSurvivesANewStreamAndASetBackClock(t *testing.T) {
	w := newWorld(t)
	a, skipping := w.open(), w.open()
	w.seq = 500
	events := w.fresh("acme", 2)
	w.seq = 0
	w.pass(-time.Hour)
	events = append(events, w.fresh("acme", 4)...)
	w.apply(a, events...)
	wantSame(t, "feed", wholeFeed(t, a, "acme"), revisionsOf(events))
	w.apply(skipping, slices.Delete(slices.Clone(events), 3, 4)...)
	next := must(a.Feed(history.Feed{Tenant: "acme", Limit: 5})).Next
	wantSame(t, "in an archive that skipped one", must(skipping.Feed(history.Feed{Tenant: "acme", After: next})).Revisions, revisionsOf(events[5:]))
}

func TestFrozenFusersVetoBecomesTheNextRevision(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	v, received := w.verdict("acme", "x", markedPhone), w.now()
	first := w.revision(v, received)
	w.pass(time.Minute)
	v.Status, v.Decision, v.Findings, v.Final, v.HeldUntil = "vetoed", "deny", []string{"sim_swap"}, false, w.now()
	loser := w.revision(v, received)
	applied := w.apply(a, first, loser, w.event(loser), w.event(first))

	v.Revision, v.Cause, v.Final, v.HeldUntil = 2, "late_answer", true, time.Time{}
	if applied.Duplicates != 2 || len(applied.Promoted) != 1 {
		t.Fatalf("%+v", applied)
	}
	wantSame(t, "promoted", []streams.Verdict{decode(applied.Promoted[0])}, []streams.Verdict{v})
	wantSame(t, "revisions", must(a.Get(first.Revision.Key)).Revisions, []history.Revision{*first.Revision, applied.Promoted[0]})
}

func TestADenialByARuleThatLostItsNumberBecomesTheNextRevision(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	v, received := w.verdict("acme", "x", markedPhone), w.now()
	v.Status, v.Decision, v.Rules = "flagged", "allow", []string{"review"} // as an operator leaves a hold
	first := w.revision(v, received)
	v.Decision = "deny"
	expired := w.revision(v, received)
	v.Rules = []string{"blocked"}
	applied := w.apply(a, first, expired, w.revision(v, received))

	v.Revision, v.Cause, v.Rules = 2, "late_answer", []string{"blocked", "review"}
	if len(applied.Promoted) != 1 {
		t.Fatalf("%+v", applied)
	}
	wantSame(t, "promoted", []streams.Verdict{decode(applied.Promoted[0])}, []streams.Verdict{v})
}

func TestOddMetadataIsKept(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	v := w.verdict("acme", "x", markedPhone)
	v.Metadata = []byte("{\"a\":1e999,\"a\":\"\xff\\ud800\",\"tenant\":\"b\"}")
	e := w.revision(v, w.now().Add(123))
	w.apply(a, e)
	wantSame(t, "feed", wholeFeed(t, a, "acme"), revisionsOf([]history.Event{e}))
}

func TestFeedbackIsBounded(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	e := w.marked()
	w.apply(a, e)
	var all []history.Feedback
	for range maxFeedback + 5 {
		f := history.Feedback{Key: e.Revision.Key, Outcome: "fraud", At: w.now()}
		w.apply(a, w.event(history.Event{Feedback: &f}), w.event(history.Event{Feedback: &f}))
		all = append(all, f)
	}
	wantSame(t, "feedback", must(a.Get(e.Revision.Key)).Feedback, all[5:])
}

func TestMaxVerdictsTakesFromTheLargestTenant(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	small, middle, large := w.fresh("small", 50), w.fresh("middle", 300), w.fresh("large", 900)
	w.apply(a, slices.Concat(small, middle, large)...)
	next := must(a.Feed(history.Feed{Tenant: "large", Limit: 1})).Next
	w.keep(Retention{MaxVerdicts: 450})
	check(t, a.Maintain(t.Context()))
	wantSame(t, "small", wholeFeed(t, a, "small"), revisionsOf(small))
	wantSame(t, "middle", wholeFeed(t, a, "middle"), revisionsOf(middle[100:]))
	wantSame(t, "large", wholeFeed(t, a, "large"), revisionsOf(large[700:]))
	if _, err := a.Feed(history.Feed{Tenant: "large", After: next}); codeOf(err) != streams.CodeCursorExpired {
		t.Errorf("a cursor before what was dropped gave %v", err)
	}
}

func TestExpiryGivesBackTheDisk(t *testing.T) {
	w := newWorld(t)
	w.keep(Retention{Default: time.Hour, ByTenant: map[string]time.Duration{"b": 0}})
	a := w.open()
	w.apply(a, append(w.fresh("acme", 4000), w.fresh("b", 10)...)...)
	check(t, a.flush(t.Context()))
	tableBytes := func() (n int64) {
		for _, name := range must(a.filesEnding(".sst")) {
			if info, err := a.folder.FS.Stat(filepath.Join(a.folder.StoreDir(), name)); err == nil {
				n += info.Size()
			}
		}
		return n
	}
	full := tableBytes()
	w.pass(time.Hour)
	w.maintainUntil(a, "the tables shrink", func() bool { return tableBytes() < full/50 })
	if n := a.Stats().Verifications; n != 10 {
		t.Errorf("%d verifications are left, want 10", n)
	}
}

func TestEverythingAtOnceAndThenClose(t *testing.T) {
	w := newWorld(t)
	w.keep(Retention{Default: 100 * time.Second, MaxVerdicts: 300})
	a := w.open()
	var group sync.WaitGroup
	for _, work := range []func() error{
		func() error { return a.Maintain(context.Background()) },
		func() error { _, err := a.Search(history.Search{Tenants: someTenants, Phone: markedPhone}); return err },
		func() error { _, err := a.Feed(history.Feed{Tenant: "acme"}); return err },
		func() error { return a.Backup(writerFunc(func(p []byte) (int, error) { return len(p), nil })) },
		func() error { a.Stats(); return a.Sync() },
	} {
		group.Go(func() {
			err := work()
			for ; err == nil; err = work() {
				time.Sleep(time.Millisecond)
			}
			if !errors.Is(err, errClosed) && !errors.Is(err, context.Canceled) {
				t.Error(err)
			}
		})
	}
	for i := range 100 {
		w.apply(a, append(w.fresh(someTenants[i%3], 20), w.marked(), w.erasure(markedToken), w.marked())...)
		w.pass(5 * time.Second)
	}
	check(t, a.Close())
	group.Wait()
}
