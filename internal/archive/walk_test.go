package archive

import (
	"fmt"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	life "github.com/fuseline/fuseline/internal/verification"
)

func TestAWalkSeesHistoryAsEachCheckDid(t *testing.T) {
	w := newWorld(t)
	w.keep(Retention{Default: time.Hour})
	a := w.open()
	var asked []history.Tally
	var answered []string
	var first history.Event
	for i := range walkBatch + 50 {
		w.pass(time.Second)
		q := history.Tally{
			Tenant: "acme", Phone: counted, Account: fmt.Sprint("user", i/20), At: w.now(), ReportedFraud: true,
			Counts: []life.Count{{Window: time.Minute, N: 100}, {Window: 10 * time.Minute, Accounts: true, N: 100}},
		}
		asked, answered = append(asked, q), append(answered, fmt.Sprint(must(a.Tally(q))))
		check := w.checkBy("acme", q.Account)
		if w.apply(a, check, w.checkBy("globex", "other")); i == 0 {
			first = check
		}
		if outcome := map[int]string{10: "fraud", 20: "genuine"}[i]; outcome != "" {
			w.pass(time.Second)
			w.apply(a, w.event(history.Event{Feedback: &history.Feedback{Key: first.Revision.Key, Outcome: outcome, At: w.now()}}))
		}
	}
	walk := func() (all []history.Past) {
		t.Helper()
		if err := a.Walk("acme", time.Time{}, w.now(), func(batch []history.Past) error { all = append(all, batch...); return nil }); err != nil {
			t.Fatal(err)
		}
		return all
	}
	all := walk()
	if len(all) != len(asked) || len(all[0].Feedback) != 2 {
		t.Fatalf("the walk met %d of %d verifications, or no feedback", len(all), len(asked))
	}
	for i, past := range all {
		if h, whole, err := a.TallyThen(asked[i], past.Place); err != nil || !whole || fmt.Sprint(h) != answered[i] {
			t.Fatalf("check %d saw %s, and now %v, whole %t: %v", i, answered[i], h, whole, err)
		}
	}

	w.pass(time.Hour - 100*time.Second)
	last := len(all) - 1
	h, whole, _ := a.TallyThen(asked[last], all[last].Place)
	if kept := len(walk()); kept < 99 || kept > 101 || whole || h.Counts[0].AtLeast || !h.Counts[1].AtLeast {
		t.Errorf("with %d kept, the last check sees %+v, whole %t", kept, h, whole)
	}
}
