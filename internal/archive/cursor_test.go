package archive

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/streams"
)

func TestBadCursors(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	w.apply(a, w.fresh("acme", 3)...)
	feed := must(a.Feed(history.Feed{Tenant: "acme", Limit: 1})).Next
	search := must(a.Search(history.Search{Tenants: []string{"acme"}, Limit: 1})).Next
	for _, q := range []history.Feed{
		{Tenant: "b", After: feed}, {Tenant: "acme", After: search}, {Tenant: "acme", After: feed[1:]},
		{Tenant: "acme", After: feed + "\n"}, {Tenant: "acme", After: feed[:20] + "B" + feed[21:]}, {Tenant: "acme", After: "?"},
	} {
		if _, err := a.Feed(q); codeOf(err) != streams.CodeInvalidRequest {
			t.Errorf("%+v: %v", q, err)
		}
	}
	for _, q := range []history.Search{{Tenants: []string{"acme"}, After: feed}, {Tenants: []string{"acme", "b"}, After: search}} {
		if _, err := a.Search(q); codeOf(err) != streams.CodeInvalidRequest {
			t.Errorf("%+v: %v", q, err)
		}
	}
}

func FuzzCursor(f *testing.F) {
	f.Add(cursor{kind: feedCursor, place: nanos(epoch), knownLoss: 5}.encode("acme"))
	f.Add(cursor{kind: feedCursor, place: endOfTime}.encode("acme"))
	f.Add(cursor{kind: feedCursor, place: -1}.encode("acme"))
	f.Add(cursor{kind: searchCursor}.encode("acme"))
	w := newWorld(f)
	a := w.open()
	w.apply(a, w.fresh("acme", 3)...)
	f.Fuzz(func(t *testing.T, text string) {
		_, feedErr := a.Feed(history.Feed{Tenant: "acme", After: text})
		_, searchErr := a.Search(history.Search{Tenants: []string{"acme"}, After: text})
		for _, err := range []error{feedErr, searchErr} {
			if err != nil && codeOf(err) != streams.CodeInvalidRequest || err == nil && url.QueryEscape(text) != text {
				t.Errorf("%q: %v", text, err)
			}
		}
		if text != "" && feedErr == nil && searchErr == nil {
			t.Errorf("%q is a cursor of both kinds", text)
		}
	})
}

func TestCursorAheadOfArchive(t *testing.T) {
	w := newWorld(t)
	ahead, behind := w.open(), w.open()
	events := w.fresh("acme", 6)
	w.apply(ahead, events...)
	w.apply(behind, events[:2]...)
	feed := history.Feed{Tenant: "acme", Limit: 4}
	search := history.Search{Tenants: []string{"acme"}, Limit: 1}
	feed.After, search.After = must(ahead.Feed(feed)).Next, must(ahead.Search(search)).Next
	wantSame(t, "pages", []history.Page{must(behind.Feed(feed)), must(behind.Search(search))}, []history.Page{{Next: feed.After}, {Next: search.After}})
	w.apply(behind, events[2:]...)
	wantSame(t, "feed", must(behind.Feed(feed)).Revisions, revisionsOf(events[4:]))
	wantSame(t, "search", must(behind.Search(search)).Revisions, revisionsOf(events[4:5]))
}

func TestLossExpiresCursors(t *testing.T) {
	w := newWorld(t)
	gapped, whole := w.open(), w.open()
	before, lost := w.fresh("acme", 3), w.fresh("acme", 3)
	after := w.fresh("acme", 3)
	w.apply(gapped, before...)
	_, old, err := follow(gapped, history.Feed{Tenant: "acme"})
	check(t, err)
	check(t, gapped.RecordLoss(after[0].Time))
	w.apply(gapped, after...)
	for _, events := range [][]history.Event{before, lost, after} {
		w.apply(whole, events...)
	}

	for _, cursor := range []string{old, must(whole.Feed(history.Feed{Tenant: "acme", Limit: 4})).Next} {
		if _, err := gapped.Feed(history.Feed{Tenant: "acme", After: cursor}); codeOf(err) != streams.CodeCursorExpired {
			t.Errorf("a cursor from before the loss gave %v", err)
		}
	}
	past := must(whole.Feed(history.Feed{Tenant: "acme", Limit: 7})).Next
	wantSame(t, "past the loss", must(gapped.Feed(history.Feed{Tenant: "acme", After: past})).Revisions, revisionsOf(after[1:]))
	all, _, err := follow(gapped, history.Feed{Tenant: "acme", Limit: 1})
	check(t, err)
	wantSame(t, "starting again", all, revisionsOf(append(before, after...)))
}

func TestIdleTenantsCursorStaysGood(t *testing.T) {
	w := newWorld(t)
	w.keep(Retention{Default: time.Hour})
	a := w.open()
	w.apply(a, w.fresh("acme", 3)...)
	_, next, err := follow(a, history.Feed{Tenant: "acme"})
	check(t, err)
	w.apply(a, w.fresh("b", 3)...)
	w.pass(48 * time.Hour)
	check(t, a.Maintain(t.Context()))
	news := w.fresh("acme", 1)
	w.apply(a, news...)
	wantSame(t, "feed", must(a.Feed(history.Feed{Tenant: "acme", After: next})).Revisions, revisionsOf(news))
}

func TestPagesFitInAMessage(t *testing.T) {
	w := newWorld(t)
	a := w.open()
	for _, id := range []string{"1", "2", "3"} {
		v := w.verdict("acme", id, markedPhone)
		v.Metadata = []byte(`{"x":"` + strings.Repeat("x", history.MaxPageBytes*2/5) + `"}`)
		w.apply(a, w.revision(v, w.now()))
	}
	for _, page := range []history.Page{
		must(a.Feed(history.Feed{Tenant: "acme", Limit: 10})), must(a.Search(history.Search{Tenants: []string{"acme"}, Limit: 10})),
	} {
		if len(page.Revisions) != 2 || page.Next == "" {
			t.Errorf("a page of %d, with next %q", len(page.Revisions), page.Next)
		}
	}
}
