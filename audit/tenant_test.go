package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// owned makes an event for each letter: a is acme's, b is bolt's, g is a gap,
// and any other is nobody's. From a capital on, the log links tenants.
func owned(owners string) (entries []Entry) {
	for n, owner := range owners {
		e := event(n)
		e.LinkTenants = owner == 'A' || owner == 'B'
		switch strings.ToLower(string(owner)) {
		case "a":
			e.Fields = fmt.Appendf(nil, `{"id":"acme-%d","tenant":"acme"}`, n)
		case "b":
			e.Fields = fmt.Appendf(nil, `{"id":"bolt-%d","of":{"tenant":"acme"},"tenant":"bolt"}`, n)
		case "g":
			e.Type, e.Fields = "audit.gap", fmt.Appendf(nil, `{"after":%q}`, second(n-1).Format(time.RFC3339))
		}
		entries = append(entries, e)
	}
	return entries
}

func exportedFor(t testing.TB, l *Log, tenant string, r Range) []byte {
	t.Helper()
	var out bytes.Buffer
	check(t, l.ExportTenant(t.Context(), &out, tenant, r))
	return out.Bytes()
}

func indexesOf(t *testing.T, export []byte) (indexes []int) {
	t.Helper()
	lines := linesOf(export)
	for _, line := range lines[:len(lines)-1] {
		var record struct{ Index int }
		check(t, json.Unmarshal([]byte(line), &record))
		indexes = append(indexes, record.Index)
	}
	return indexes
}

func TestEveryRangeOfATenantVerifiesAndShowsNoOther(t *testing.T) {
	for _, owners := range []string{"", "B", "A", "Babb-aabgb-bab", "ab-aBbagab"} {
		l, linkedFrom := newLog(t, owned(owners)), strings.IndexAny(owners, "AB")
		for from := -1; from <= len(owners); from++ {
			for to := from; to <= len(owners)+1; to++ {
				var want []int
				var unlinkedUntil time.Time
				for n, owner := range strings.ToLower(owners) {
					if from <= n && (n < to && owner == 'a' || n <= to && owner == 'g') {
						want = append(want, n)
					}
					if from <= n && n < min(to, linkedFrom) {
						unlinkedUntil = second(n)
					}
				}
				export := exportedFor(t, l, "acme", Range{From: second(from), To: second(to)})
				report, err := Verify(bytes.NewReader(export), l.Key(), nil)
				if err != nil || !slices.Equal(indexesOf(t, export), want) || report.Count != int64(len(want)) ||
					report.Tenant != "acme" || !report.UnlinkedUntil.Equal(unlinkedUntil) || bytes.Contains(export, []byte("bolt")) {
					t.Fatalf("%q, seconds %d to %d: %+v, %v; want records %v in\n%s", owners, from, to, report, err, want, export)
				}
			}
		}
	}
}

// pickedByOwner is what the key's owner can sign: any choice of records, each with a true proof.
func pickedByOwner(t *testing.T, l *Log, r Range, before, after int64, indexes ...int64) []string {
	t.Helper()
	var out bytes.Buffer
	p, err := l.newSelectionWriter(&out, "acme", nil)
	check(t, err)
	p.from, p.to = r.From, r.To
	p.last, err = l.lastOf("acme", p.size)
	check(t, err)
	for _, index := range indexes {
		record, err := l.record(index)
		check(t, err)
		check(t, p.add(record.line, index))
	}
	check(t, p.finish(before, after))
	return linesOf(out.Bytes())
}

func TestATenantsRecordCannotBeLeftOut(t *testing.T) {
	l := newLog(t, owned("Babbaab-ab")) // acme's are 1, 4, 5 and 8
	middle := Range{From: second(3), To: second(7)}
	for _, c := range []struct {
		name          string
		r             Range
		before, after int64
		indexes       []int64
		missing       int64
	}{
		{"the first", Range{}, noRecord, noRecord, []int64{4, 5, 8}, 1},
		{"one in the middle", Range{}, noRecord, noRecord, []int64{1, 5, 8}, 4},
		{"the last", Range{}, noRecord, noRecord, []int64{1, 4, 5}, 8},
		{"all", Range{}, noRecord, noRecord, nil, 8},
		{"the first, passed off as earlier", middle, 4, 8, []int64{5}, 4},
		{"the last, passed off as later", middle, 1, 5, []int64{4}, 5},
		{"all of a range", middle, 1, 8, nil, 5},
	} {
		wantFault(t, c.name, verifyLines(pickedByOwner(t, l, c.r, c.before, c.after, c.indexes...), l.Key(), nil), c.missing, "left out")
	}
	check(t, verifyLines(pickedByOwner(t, l, middle, 1, 8, 4, 5), l.Key(), nil))
	wantFault(t, "another's", verifyLines(pickedByOwner(t, l, middle, 1, 8, 4, 5, 6), l.Key(), nil), 6, "not this tenant's")
}

func TestAnyChangeToATenantsExportFails(t *testing.T) {
	unlinked := owned("aba")
	unlinked[2].Fields = []byte(`{"id":"acme-7","tenant":"acme"}`)
	l := newLog(t, unlinked)
	saved := checkpointOf(t, l)
	add(t, l, owned("abaBabgab-ab")[3:])
	var receipt bytes.Buffer
	check(t, l.ExportReceipt(&receipt, "acme", "acme-7", []int64{2, 7}, saved))
	for _, good := range [][]byte{exportedFor(t, l, "acme", Range{From: second(2), To: second(9), Checkpoint: saved}), receipt.Bytes()} {
		lines := linesOf(good)
		check(t, verifyLines(lines, l.Key(), saved))
		for i := range good {
			bad := bytes.Clone(good)
			bad[i] ^= 0x10
			if _, err := Verify(bytes.NewReader(bad), l.Key(), nil); err == nil {
				t.Errorf("passed with byte %d changed: %q", i, bad[max(i-20, 0):i+1])
			}
		}
		for i := range lines {
			if verifyLines(slices.Concat(lines[:i], lines[i+1:]), l.Key(), nil) == nil || verifyLines(slices.Insert(slices.Clone(lines), i, lines[i]), l.Key(), nil) == nil {
				t.Errorf("passed with line %d dropped or doubled", i+1)
			}
		}
		rewritten := checkpointOf(t, twin(t, l, owned("abb")))
		wantFault(t, "another history", verifyLines(lines, l.Key(), rewritten), -1, "rewritten")
	}
	if l.ExportReceipt(&receipt, "acme", "acme-7", []int64{7, 8}, nil) == nil {
		t.Error("a receipt took another tenant's record")
	}
}

func TestAReceiptHoldsOnlyItsVerification(t *testing.T) {
	l := newLog(t, owned("Aa-"))
	for want, indexes := range map[string][]int64{
		"not those of the verification": {1}, "those of the verification": nil, notOfReceipt: {0, 1}, "not about": {0, 2},
	} {
		var receipt bytes.Buffer
		check(t, l.ExportReceipt(&receipt, "acme", "acme-0", indexes, nil))
		if _, err := Verify(&receipt, l.Key(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a receipt of the records %v gave %v", indexes, err)
		}
	}
}

func TestNoRecordOfATenantsExportCanBeMovedOrReplaced(t *testing.T) {
	l := newLog(t, owned("Aabab-aab"))
	lines := linesOf(exportedFor(t, l, "acme", Range{From: second(1), To: second(7)}))
	others := slices.Concat(linesOf(exportedFor(t, l, "acme", Range{})), linesOf(exportedFor(t, l, "bolt", Range{})), linesOf(exported(t, l, Range{})))
	check(t, verifyLines(lines, l.Key(), nil))
	for i := range lines {
		for j := range i {
			swapped := slices.Clone(lines)
			if swapped[i], swapped[j] = lines[j], lines[i]; verifyLines(swapped, l.Key(), nil) == nil {
				t.Errorf("passed with lines %d and %d swapped", j+1, i+1)
			}
		}
		for _, other := range others {
			if other != lines[i] && verifyLines(slices.Replace(slices.Clone(lines), i, i+1, other), l.Key(), nil) == nil {
				t.Errorf("passed with line %d replaced by %s", i+1, other)
			}
			if verifyLines(slices.Insert(slices.Clone(lines), i, other), l.Key(), nil) == nil {
				t.Errorf("passed with this before line %d: %s", i+1, other)
			}
		}
	}
}

func TestATenantsExportEndsWhereTheReleasedRecordsDo(t *testing.T) {
	l := newLog(t, owned("Ab"))
	check(t, l.Append(owned("Abaa")[2:], nil))
	export := exportedFor(t, l, "acme", Range{})
	if report, err := Verify(bytes.NewReader(export), l.Key(), nil); err != nil || report.Count != 1 {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestAWholeExportChecksEveryTenantsChain(t *testing.T) {
	l := newLog(t, owned("Aba"))
	check(t, l.grow(nil, func(g *growth) error { // the owner points a link past record 2
		g.tenants["acme"] = 0
		return nil
	}))
	add(t, l, owned("Abaa")[3:])
	wantFault(t, "a forged link", verifyLines(linesOf(exported(t, l, Range{})), l.Key(), nil), 3, "tenant_prev")
}

func TestAHashInAProofCannotBeGuessedWithoutTheKey(t *testing.T) {
	for owners, wantSame := range map[string]bool{"B": false, "b": true} {
		one, other := newLog(t, owned(owners)), newLog(t, owned(owners))
		if same := one.Head().Root == other.Head().Root; same != wantSame {
			t.Errorf("%s: under two keys the hashes are the same: %v", owners, same)
		}
	}
}

func TestARestoredLogGoesOnLinkingAsTheOriginalDoes(t *testing.T) {
	entries := owned("abAbabab")
	for _, size := range []int{2, 3, 6} {
		l := newLog(t, entries[:size])
		var backup bytes.Buffer
		check(t, l.Backup(&backup))
		dir := t.TempDir()
		_, err := Restore(&backup, dir, quiet)
		check(t, err)
		restored := openIn(t, onDisk(dir, quiet), newKeys)
		if add(t, restored, entries).Head() != add(t, l, entries).Head() {
			t.Errorf("the log that was restored at %d records went on differently", size)
		}
	}
}

func TestTheReleasesLogGivesATenantAProofOfPresence(t *testing.T) {
	backup, err := os.ReadFile("testdata/v1/backup.gz")
	check(t, err)
	dir := t.TempDir()
	_, err = Restore(bytes.NewReader(backup), dir, quiet)
	check(t, err)
	l := openIn(t, onDisk(dir, quiet), newKeys)
	report, err := Verify(bytes.NewReader(exportedFor(t, l, "acme", Range{})), l.Key(), nil)
	if err != nil || report.UnlinkedUntil.IsZero() || l.LinksTenants() {
		t.Errorf("%+v, %v", report, err)
	}
}
