package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

func verifyLines(lines []string, key string, checkpoint []byte) error {
	_, err := Verify(strings.NewReader(strings.Join(lines, "\n")+"\n"), key, checkpoint)
	return err
}

func wantFault(t *testing.T, name string, err error, index int64, reason string) {
	t.Helper()
	fault, ok := errors.AsType[*Fault](err)
	if !ok || fault.Index != index || !strings.Contains(fault.Reason, reason) {
		t.Errorf("%s: %v; want a fault at record %d with %q", name, err, index, reason)
	}
}

func TestEveryRangeVerifies(t *testing.T) {
	l := newLog(t, nil)
	for size := range 14 {
		for from := -1; from <= size+1; from++ {
			for to := from; to <= size+1; to++ {
				report, err := Verify(bytes.NewReader(exported(t, l, Range{From: second(from), To: second(to)})), l.Key(), nil)
				first, end := min(max(from, 0), size), min(max(to, 0), size)
				if err != nil || report.First != int64(first) || report.Count != int64(end-first) || !report.To.Equal(second(to)) {
					t.Fatalf("seconds %d to %d of %d: %+v, %v", from, to, size, report, err)
				}
			}
		}
		add(t, l, events(size, size+1))
	}
}

func TestRecordsOfOneInstantStayTogether(t *testing.T) {
	entries := events(0, 9)
	for i := range entries {
		entries[i].Time = second(i / 3)
	}
	l := newLog(t, entries)
	report, err := Verify(bytes.NewReader(exported(t, l, Range{From: second(1), To: second(2)})), l.Key(), nil)
	if err != nil || report.First != 3 || report.Count != 3 {
		t.Errorf("%+v, %v; want records 3 to 5", report, err)
	}
}

func TestTamperingNamesTheFirstBadRecord(t *testing.T) {
	l := newLog(t, events(0, 20))
	for first, r := range map[int64]Range{0: {}, 5: {From: second(5), To: second(13)}} {
		good := linesOf(exported(t, l, r))
		count := len(good) - 1
		for i := range count {
			index := first + int64(i)
			try := func(name string, lines []string, index int64, reason string) {
				t.Helper()
				wantFault(t, name, verifyLines(lines, l.Key(), nil), index, reason)
			}
			replaced := func(with ...string) []string { return slices.Concat(good[:i], with, good[i+1:]) }
			relinked := good[i][:len(good[i])-hashText-len(lineSuffix)] + tlog.RecordHash(nil).String() + lineSuffix

			try("edit", replaced(strings.Replace(good[i], `"open"`, `"closed"`, 1)), index, "changed")
			try("edit the link", replaced(relinked), index, "changed")
			try("drop", replaced(), index, "missing")
			try("add a copy", replaced(good[i], good[i]), index+1, "")
			try("add a blank line", replaced("", good[i]), index, "not a record")
			try("cut the tail", good[:i+1], index+1, "cut short")
			try("cut the tail and keep the checkpoint", append(good[:i:i], good[count]), index, "missing")
			if i+1 < count {
				try("swap", slices.Concat(good[:i], []string{good[i+1], good[i]}, good[i+2:]), index, "out of order")
			}
		}
	}
}

func TestAnyChangedByteFails(t *testing.T) {
	l := newLog(t, events(0, 2))
	saved := checkpointOf(t, l)
	add(t, l, events(2, 9))
	good := exported(t, l, Range{From: second(3), To: second(5), Checkpoint: saved})
	for i := range good {
		bad := bytes.Clone(good)
		bad[i] ^= 0x10 // no change of case, nor only of the spare bits in base64
		if _, err := Verify(bytes.NewReader(bad), l.Key(), nil); err == nil {
			t.Errorf("passed with byte %d changed: %q", i, bad[max(i-20, 0):i+1])
		}
	}
}

func TestForgeriesFail(t *testing.T) {
	l := newLog(t, events(0, 8))
	good := linesOf(exported(t, l, Range{}))
	wantFault(t, "wrong key", verifyLines(good, newLog(t, nil).Key(), nil), -1, "not signed by this key")
	wantFault(t, "two exports", verifyLines(slices.Concat(good, good), l.Key(), nil), 8, "added")
	wantFault(t, "empty file", verifyLines(nil, l.Key(), nil), -1, "no proof")
	wantFault(t, "narrowed", verifyLines([]string{good[2], good[5], `{"type":"checkpoint"}`}, l.Key(), nil), -1, "narrowed")
	if err := verifyLines(good, "fl_secret", nil); !errors.Is(err, ErrNotKey) {
		t.Errorf("no key: %v", err)
	}

	// Without the key a forger can still mend every link and every hash.
	underTrueNote := func(lines []string) []string {
		var forged, genuine trailer
		check(t, json.Unmarshal([]byte(lines[len(lines)-1]), &forged))
		check(t, json.Unmarshal([]byte(good[8]), &genuine))
		forged.Note = genuine.Note
		line, err := json.Marshal(forged)
		check(t, err)
		return append(lines[:len(lines)-1], string(line))
	}
	edited := events(0, 8)
	edited[3].Fields = nil
	wantFault(t, "relinked", verifyLines(underTrueNote(linesOf(exported(t, newLog(t, edited), Range{}))), l.Key(), nil), -1, "signed tree")
	wantFault(t, "shorter range", verifyLines(underTrueNote(linesOf(exported(t, l, Range{To: second(6)}))), l.Key(), nil), 6, "missing")
}

// The key's owner can sign any claim, and still cannot hide part of a range.
func TestOwnerCannotLeaveRecordsOut(t *testing.T) {
	l := newLog(t, events(0, 12))
	all := linesOf(exported(t, l, Range{}))
	for _, c := range []struct {
		from, to          time.Time
		first, end, index int64
		reason            string
	}{
		{second(3), second(9), 4, 9, 3, "left out"},
		{second(3), second(9), 3, 8, 8, "left out"},
		{second(3), second(9), 3, 3, 3, "left out"},
		{time.Time{}, time.Time{}, 1, 12, 0, "left out"},
		{time.Time{}, time.Time{}, 0, 11, 11, "left out"},
		{second(3), second(9), 2, 9, -1, "outside"},
	} {
		s, err := l.statement(12)
		check(t, err)
		s.isExport, s.from, s.to, s.first, s.end = true, c.from, c.to, c.first, c.end
		last, err := l.prove(s)
		check(t, err)
		line, err := json.Marshal(last)
		check(t, err)
		wantFault(t, last.Note, verifyLines(append(all[c.first:c.end:c.end], string(line)), l.Key(), nil), c.index, c.reason)
	}
}

func TestGrowthSinceACheckpoint(t *testing.T) {
	l := newLog(t, nil)
	var saved [][]byte
	for n := range 13 {
		saved = append(saved, checkpointOf(t, l))
		add(t, l, events(n, n+1))
	}
	saved = append(saved, checkpointOf(t, l))
	edited := events(0, 13)
	edited[2].Fields = nil
	rewritten := twin(t, l, edited)

	for size, checkpoint := range saved {
		for _, r := range []Range{{}, {From: second(6), To: second(8), Checkpoint: checkpoint}} {
			check(t, verifyLines(linesOf(exported(t, l, r)), l.Key(), checkpoint))
			lines := linesOf(exported(t, rewritten, r))
			check(t, verifyLines(lines, l.Key(), nil))
			if size > 2 {
				wantFault(t, "rewritten", verifyLines(lines, l.Key(), checkpoint), -1, "rewritten")
			}
		}
	}
	cut := linesOf(exported(t, twin(t, l, events(0, 9)), Range{Checkpoint: saved[10]}))
	wantFault(t, "cut", verifyLines(cut, l.Key(), saved[10]), -1, "was cut")
	late := linesOf(exported(t, l, Range{From: second(6)}))
	wantFault(t, "no proof", verifyLines(late, l.Key(), saved[3]), -1, "when exporting")
	wantFault(t, "another log's", verifyLines(late, l.Key(), checkpointOf(t, newLog(t, nil))), -1, "saved checkpoint")
	wantFault(t, "an empty file", verifyLines(late, l.Key(), []byte{}), -1, "saved checkpoint")
	check(t, verifyLines(late, l.Key(), bytes.ReplaceAll(saved[7], []byte("\n"), []byte("\r\n"))))

	if err := l.Export(&bytes.Buffer{}, Range{Checkpoint: []byte("hello")}); !errors.Is(err, ErrNotCheckpoint) {
		t.Errorf("export since no checkpoint: %v", err)
	}
}

func FuzzVerify(f *testing.F) {
	l := newLog(f, events(0, 6))
	good := exported(f, l, Range{From: second(2), To: second(4)})
	f.Add(good)
	f.Fuzz(func(t *testing.T, export []byte) {
		_, err := Verify(bytes.NewReader(export), l.Key(), nil)
		export = bytes.ReplaceAll(export, []byte("\r\n"), []byte("\n"))
		if err == nil && !slices.Equal(linesOf(export)[:2], linesOf(good)[:2]) {
			t.Errorf("other records passed: %s", export)
		}
	})
}

func TestTheCheckpointLineIsTakenOnlyAsWritten(t *testing.T) {
	l := newLog(t, events(0, 8))
	good := string(exported(t, l, Range{From: second(3), To: second(5)}))
	for _, edit := range [][2]string{
		{`"before":`, `"before":"forged","BEFORE":`},
		{`"before":`, `"before":"forged","before":`},
		{`"left":`, `"Left":`},
		{`"left":`, `"extra":1,"left":`},
		{`\n","before":`, `\n— notary AAAAAAAA\n","before":`},
	} {
		_, err := Verify(strings.NewReader(strings.Replace(good, edit[0], edit[1], 1)), l.Key(), nil)
		wantFault(t, edit[1], err, -1, "added to")
	}
	for _, export := range []string{strings.ReplaceAll(good, "\n", "\r\n"), strings.TrimSpace(good)} {
		_, err := Verify(strings.NewReader(export), l.Key(), nil)
		check(t, err)
	}
}
