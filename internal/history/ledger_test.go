package history

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/wire"
)

func TestTheLedgerCoversOnlyThatTenantsEarlierRequests(t *testing.T) {
	l, at := newLedger(nil), time.Date(2026, 3, 1, 12, 0, 0, 500_000, time.UTC)
	const phone = "+4915123456789"
	l.remember(entry{l.Mark(PhoneToken("acme", phone)), at})
	l.remember(entry{l.Mark(AccountToken("acme", "erika")), at.Add(time.Hour)})
	for r, want := range map[Request]bool{
		{"acme", phone, "", at.Add(-time.Hour)}:            true,
		{"acme", phone, "", at.Add(400_000)}:               true, // a stored revision could not tell it from an earlier one
		{"acme", phone, "", at.Add(time.Millisecond)}:      false,
		{"acme", phone, "erika", at.Add(time.Millisecond)}: true,
		{"acme", "", phone, at}:                            false,
		{"globex", phone, "erika", at}:                     false,
	} {
		if l.Covers(r) != want {
			t.Errorf("Covers(%v) is %t", r, !want)
		}
	}
	later := Request{"acme", phone, "erika", at.Add(2 * time.Hour)}
	if allocations := testing.AllocsPerRun(10, func() { l.Covers(later) }); allocations > 0 {
		t.Errorf("a request after every erasure costs %v allocations", allocations)
	}
}

func TestTheLedgerRemembersOnlyTheLatestErasures(t *testing.T) {
	l, at := newLedger(nil), time.Now()
	once, twice := AccountToken("acme", "once"), AccountToken("acme", "twice")
	l.remember(entry{l.Mark(once), at})
	l.remember(entry{l.Mark(twice), at})
	l.remember(entry{l.Mark(twice), at.Add(time.Second)})
	for i := range uint32(maxRecent - 1) {
		var other Mark
		binary.BigEndian.PutUint32(other[:], i)
		l.remember(entry{other, at})
	}
	_, hasOnce := l.Recent(once)
	if _, hasTwice := l.Recent(twice); hasOnce || !hasTwice || len(l.recent) != maxRecent {
		t.Errorf("of %d marks, it has the oldest: %t, and the one that was erased again: %t", len(l.recent), hasOnce, hasTwice)
	}
}

func TestTheFilterMissesNoSpellingOfAnAccount(t *testing.T) {
	for _, account := range []string{"erika", `"erika"`, `dom\erika`, "<ö&>", "a\u2028b"} {
		data, err := wire.Marshal([]Search{{Account: "max"}, {Account: account}})
		if err != nil {
			t.Fatal(err)
		}
		person := Person{"acme", AccountToken("acme", account)}
		if !person.MayBeIn(data) || person.MayBeIn([]byte(`{"account":"max","phone":"+4915123456789"}`)) {
			t.Errorf("the filter for %q is wrong about %s, or about another's", account, data)
		}
	}
}
