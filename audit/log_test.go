package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

func TestTreeAgreesWithTlog(t *testing.T) {
	l := newLog(t, nil)
	var hashes []tlog.Hash
	reader := tlog.HashReaderFunc(func(indexes []int64) (found []tlog.Hash, _ error) {
		for _, i := range indexes {
			found = append(found, hashes[i])
		}
		return found, nil
	})
	for n := range 70 {
		add(t, l, events(n, n+1))
		more, err := tlog.StoredHashes(int64(n), []byte(linesOf(exported(t, l, Range{}))[n]), reader)
		check(t, err)
		hashes = append(hashes, more...)
		want, err := tlog.TreeHash(int64(n+1), reader)
		check(t, err)
		if got := l.Head().Root; got != want.String() {
			t.Fatalf("root of %d records = %s, and tlog says %s", n+1, got, want)
		}
	}
}

func TestRepeatsAreDropped(t *testing.T) {
	l := newLog(t, append(events(0, 3), event(1)))
	wantEvents(t, add(t, l, events(2, 5)), 5)

	nameless := Entry{Type: "audit.gap"}
	if size := add(t, l, []Entry{nameless, nameless}).Head().Size; size != 7 {
		t.Errorf("size = %d after two entries without ids, want 7", size)
	}
}

func TestTimeNeverDecreases(t *testing.T) {
	l := add(t, newLog(t, events(9, 10)), events(2, 3))
	const want = `"time":"2026-03-15T12:00:09.000000Z","occurred_at":"2026-03-15T12:00:02.000000Z"`
	if line := linesOf(exported(t, l, Range{}))[1]; !strings.Contains(line, want) {
		t.Errorf("record = %s, want %s", line, want)
	}
}

func TestFields(t *testing.T) {
	for fields, want := range map[string]string{
		``:                                  `"type":"t","prev"`,
		` { } `:                             `"type":"t","prev"`,
		"{\n \"a\": \"x\\ny\"\n}":           `"type":"t","a":"x\ny","prev"`,
		"{\"a\":\"\xff\"}":                  `"type":"t","a":"` + "\uFFFD" + `","prev"`,
		`{"type":"type","prev":{"time":1}}`: `"type":"t","_type":"type","_prev":{"time":1},"prev"`,
		`{"a":"\\","index":["\"time\":"]}`:  `"type":"t","a":"\\","_index":["\"time\":"],"prev"`,
	} {
		line := linesOf(exported(t, newLog(t, []Entry{{Type: "t", Fields: []byte(fields)}}), Range{}))[0]
		if !strings.Contains(line, want) || !json.Valid([]byte(line)) {
			t.Errorf("fields %q gave %s, want %s in it", fields, line, want)
		}
	}
}

func TestBadEntryChangesNothing(t *testing.T) {
	l := newLog(t, events(0, 3))
	for _, fields := range []string{`{`, `[]`, `1`, `{"a":"` + strings.Repeat("x", maxFields) + `"}`} {
		if err := l.Append([]Entry{event(3), {Fields: []byte(fields)}}, []byte("later")); err == nil {
			t.Errorf("fields %.10q were accepted", fields)
		}
	}
	if got := string(l.Position()); got != "position" {
		t.Errorf("position = %q after failed appends", got)
	}
	wantEvents(t, add(t, l, events(3, 6)), 6)
}

func TestOnlyReleasedRecordsLeave(t *testing.T) {
	l := newLog(t, events(0, 3))
	check(t, l.Append(events(3, 5), nil))
	wantEvents(t, l, 3)
	if signed := string(checkpointOf(t, l)); !strings.Contains(signed, "\n3\n") {
		t.Errorf("checkpoint = %q, want one of 3 records", signed)
	}
}

func TestExtends(t *testing.T) {
	l := newLog(t, events(0, 5))
	earlier := l.Head()
	add(t, l, events(5, 9))
	for name, c := range map[string]struct {
		head Head
		want bool
	}{
		"its past":    {earlier, true},
		"its present": {l.Head(), true},
		"its future":  {twin(t, l, events(0, 10)).Head(), false},
		"a fork":      {twin(t, l, events(1, 6)).Head(), false},
		"another log": {newLog(t, events(0, 5)).Head(), false},
	} {
		if got, err := l.Extends(c.head); got != c.want || err != nil {
			t.Errorf("Extends(%s) = %v, %v", name, got, err)
		}
	}
}

func TestStalledExportDelaysNobody(t *testing.T) {
	l := newLog(t, events(0, 4000)) // several chunks
	r, w := io.Pipe()
	done := make(chan error)
	go func() { done <- errors.Join(l.Export(w, Range{}), w.Close()) }()
	_, err := r.Read(make([]byte, 1))
	check(t, err)

	wantEvents(t, add(t, l, events(4000, 4010)), 4010)
	check(t, l.Close())

	go io.Copy(io.Discard, r) //nolint:errcheck // Export's result is the one that matters
	if err := <-done; !errors.Is(err, errClosed) {
		t.Errorf("export across Close = %v", err)
	}
}

func TestRecords(t *testing.T) {
	var got []string
	l := newLog(t, events(0, 9))
	for line, err := range l.Records(second(3), second(6)) {
		check(t, err)
		got = append(got, string(line))
	}
	if want := linesOf(exported(t, l, Range{}))[3:6]; strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("records = %q, want %q", got, want)
	}
}

func TestForeignFoldersAreRefusedUntouched(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"FORMAT", "2\n", "format version 2"},
		{"FORMAT", "two\n", "does not name"},
		{"notes.txt", "mine", "not an audit log"},
	} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600))
		_, openErr := Open(dir, quiet)
		_, readErr := OpenReadOnly(dir, quiet)
		for _, err := range []error{openErr, readErr, CheckFormat(dir)} {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s with %q: %v, want %q", c.file, c.text, err, c.want)
			}
		}
		names, _ := os.ReadDir(dir)
		if text, _ := os.ReadFile(filepath.Join(dir, c.file)); len(names) != 1 || string(text) != c.text {
			t.Errorf("%s with %q: the folder was touched", c.file, c.text)
		}
	}
}

func TestReadOnly(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "audit")
	if _, err := OpenReadOnly(dir, quiet); err == nil || !strings.Contains(err.Error(), "no audit log") {
		t.Errorf("a missing log: %v", err)
	}
	check(t, add(t, openIn(t, onDisk(dir, quiet), newKeys), events(0, 5)).Close())
	if info, err := os.Stat(dir); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder with the key has mode %v, %v", info.Mode(), err)
	}
	l, err := OpenReadOnly(dir, quiet)
	check(t, err)
	wantEvents(t, l, 5)
	if l.Append(events(5, 6), nil) == nil {
		t.Error("a read-only log took a record")
	}
	check(t, l.Close())
}

// Everything in testdata was written by format 1, and must stay readable.
func TestFormat1(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join("testdata", "v1", name))
		check(t, err)
		return data
	}
	key, saved := string(read("key.txt")), read("checkpoint.txt")
	report, err := Verify(bytes.NewReader(read("export.jsonl")), key, saved)
	if err != nil || report.First != 5 || report.Count != 3 || report.Head.Size != 11 {
		t.Errorf("export: %+v, %v", report, err)
	}

	copied, restored := t.TempDir(), t.TempDir()
	check(t, os.CopyFS(copied, os.DirFS("testdata/v1/folder")))
	_, err = Restore(bytes.NewReader(read("backup.gz")), restored, quiet)
	check(t, err)
	for _, dir := range []string{copied, restored} {
		l := add(t, openIn(t, onDisk(dir, quiet), newKeys), events(8, 13))
		wantEvents(t, l, 13)
		_, err = Verify(bytes.NewReader(exported(t, l, Range{From: second(12), Checkpoint: saved})), key, saved)
		check(t, err)
	}

	// A restored backup catches up by making the same records again.
	if got := newLog(t, events(0, 11)).Head().Root; got != report.Head.Root {
		t.Errorf("the same entries now give the root %s, and once gave %s", got, report.Head.Root)
	}
}

func TestLateTimeIsRefused(t *testing.T) {
	if newLog(t, nil).Append([]Entry{{Time: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}}, nil) == nil {
		t.Error("a time that no verifier could read was accepted")
	}
}
