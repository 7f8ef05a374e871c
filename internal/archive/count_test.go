package archive

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	life "github.com/fuseline/fuseline/internal/verification"
)

const counted = "+447700900001"

func (w *world) checkBy(tenant, account string) history.Event {
	v := w.verdict(tenant, fmt.Sprint("id", w.seq), counted)
	v.Account = account
	return w.revision(v, w.now())
}

func (w *world) tally(a *Archive, account string, counts ...life.Count) life.History {
	return must(a.Tally(history.Tally{Tenant: "acme", Phone: counted, Account: account, At: w.now(), Counts: counts, ReportedFraud: true}))
}

func TestCountsAgreeWithAPlainList(t *testing.T) {
	type stored struct {
		at      time.Time
		account string
	}
	w, d := newWorld(t), rand.New(rand.NewPCG(1, 1))
	a := w.open()
	var all []stored
	for range 40 {
		// One account's flood hides the others from a walk in the order of time.
		account, events := []string{"", "flood", fmt.Sprint("user", d.IntN(30))}[d.IntN(3)], []history.Event{w.checkBy("globex", "other")}
		for range []int{1, 1, 3, 2 * spareSteps}[d.IntN(4)] {
			events = append(events, w.checkBy("acme", account))
			all = append(all, stored{w.now(), account})
		}
		w.apply(a, events...)
		w.pass(time.Duration(d.IntN(600)) * time.Second)

		window, limit, own := time.Duration(1+d.IntN(120))*time.Minute, []int{1, 4, 50, 5000}[d.IntN(4)], []string{"", "flood", "new"}[d.IntN(3)]
		checks, accounts := 1, map[string]bool{own: true}
		for _, s := range all {
			if s.at.After(w.now().Add(-window)) {
				checks, accounts[s.account] = checks+1, true
			}
		}
		delete(accounts, "")
		got := w.tally(a, own, life.Count{Window: window, N: limit}, life.Count{Window: window, Accounts: true, N: limit}).Counts
		for i, want := range []int{checks, len(accounts)} {
			if c := got[i]; c.N != want && (!c.AtLeast || c.N < limit || c.N > want) || c.AtLeast && want < limit {
				t.Fatalf("with a limit of %d the count is %+v, and the truth %d", limit, c, want)
			}
		}
	}
}

func TestFraudIsReportedUntilItIsTakenBackErasedOrExpired(t *testing.T) {
	w := newWorld(t)
	w.keep(Retention{Default: time.Hour})
	a := w.open()
	report := func(e history.Event, outcome string) {
		w.apply(a, w.event(history.Event{Feedback: &history.Feedback{Key: e.Revision.Key, Outcome: outcome, At: w.now()}}))
	}
	want := func(after string, fraud bool, checks int) {
		t.Helper()
		if h := w.tally(a, "", life.Count{Window: 48 * time.Hour, N: 10}); h.ReportedFraud != fraud || h.Counts[0].N != checks {
			t.Errorf("after %s it is %+v, want fraud %t and %d checks", after, h, fraud, checks)
		}
	}
	first, second, foreign := w.checkBy("acme", "ann"), w.checkBy("acme", "bob"), w.checkBy("globex", "ann")
	w.apply(a, first, second, foreign)
	report(foreign, "fraud")
	want("another tenant's report", false, 3)
	report(first, "fraud")
	report(second, "genuine")
	want("a report", true, 3)
	report(first, "genuine")
	want("its correction", false, 3)
	report(second, "fraud")
	w.apply(a, w.erasure(history.AccountToken("acme", "bob")))
	want("an erasure", false, 2)
	report(first, "fraud")
	w.pass(time.Hour)
	want("retention", false, 1)
}

func TestEarlyFeedbackWaitsForItsOwnRequest(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	asked := w.now().Add(time.Microsecond)
	for _, id := range []string{"slow", "taken-again", "never"} {
		w.apply(a, w.event(history.Event{Feedback: &history.Feedback{Key: keyOf("acme", id), Outcome: "fraud", At: asked, Received: asked}}))
	}
	w.apply(a, w.revision(w.verdict("acme", "slow", counted), asked.Truncate(time.Millisecond)), w.revision(w.verdict("acme", "taken-again", counted), w.now()))
	wantSame(t, "its request's", must(a.Get(keyOf("acme", "slow"))).Feedback, []history.Feedback{{Key: keyOf("acme", "slow"), Outcome: "fraud", At: asked}})
	wantSame(t, "a later request's", must(a.Get(keyOf("acme", "taken-again"))).Feedback, nil)

	w.pass(time.Duration(tombstoneLife))
	check(t, a.Maintain(t.Context()))
	check(t, a.read(func(v *view) error {
		return v.scan(prefixSpan(earlyPrefix), func(_, value []byte) (bool, error) { return false, fmt.Errorf("%s still waits", value) })
	}))
}
