package archive

import (
	"maps"
	"testing"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/streams"
)

func TestAVerificationsCostIsThatOfAllItsCalls(t *testing.T) {
	w := newWorld(t)
	a, key, phone := w.open(), keyOf("acme", "a"), "+447700900001"
	first := w.revision(w.verdict("acme", "a", phone), w.now())
	first.Revision.Cost = money.Bill{"twilio": 50_000, "hlr": 1}
	rival := w.revision(w.verdict("acme", "a", phone), w.now()) // it loses, and was paid for
	rival.Revision.Cost = money.Bill{"twilio": 50_000}
	late := func(key string) history.Event {
		return w.event(history.Event{LateCost: &history.LateCost{Key: key, Cost: money.Bill{"vonage": 7}}})
	}
	w.apply(a, first, rival, late(key), late(key), late(keyOf("acme", "unknown")))

	kept := must(a.Get(key))
	if want := (money.Bill{"twilio": 100_000, "hlr": 1, "vonage": 14}); !maps.Equal(kept.Cost(), want) || !maps.Equal(kept.Revisions[0].Cost, first.Revision.Cost) {
		t.Errorf("it cost %v, of which its revision %v; want %v", kept.Cost(), kept.Revisions[0].Cost, want)
	}

	w.apply(a, w.erasure(history.PhoneToken("acme", phone)))
	check(t, a.read(func(v *view) error {
		return v.scan(span{headKey("acme", 0), headKey("acme", 1<<62)}, func(_, value []byte) (bool, error) {
			t.Errorf("an erasure left %s", value)
			return true, nil
		})
	}))
}

func TestAStreamThatIsReadAgainAddsNoCost(t *testing.T) {
	w := newWorld(t)
	a, key, phone := w.open(), keyOf("acme", "a"), "+447700900001"
	costing := func(provider string, v streams.Verdict) history.Event {
		v.DecidedAt = w.now()
		e := w.revision(v, epoch)
		e.Revision.Cost = money.Bill{provider: 1}
		return e
	}
	late := func() history.Event {
		return w.event(history.Event{LateCost: &history.LateCost{Key: key, Cost: money.Bill{"late": 1}}})
	}
	allow, veto := w.verdict("acme", "a", phone), w.verdict("acme", "a", phone)
	veto.Status, veto.Decision, veto.Findings = "vetoed", "deny", []string{"sim_swap"}
	events := []history.Event{costing("first", allow), costing("rival", allow), late(), costing("promoted", veto)}
	if applied := w.apply(a, events...); len(applied.Promoted) != 1 {
		t.Fatalf("applied %+v", applied)
	}

	afterRollback := late()
	afterRollback.Seq = events[len(events)-1].Seq
	w.apply(a, events...)
	w.apply(a, afterRollback)
	kept := must(a.Get(key))
	if want := (money.Bill{"first": 1, "rival": 1, "promoted": 1, "late": 2}); !maps.Equal(kept.Cost(), want) {
		t.Errorf("it cost %v, want %v", kept.Cost(), want)
	}
}
