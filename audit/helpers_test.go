package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var (
	epoch = time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC)
	quiet = slog.New(slog.DiscardHandler)
)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// event n happens n seconds after the epoch.
func event(n int) Entry {
	return Entry{
		ID: "event-" + strconv.Itoa(n), Type: "breaker.transition", Time: second(n), OccurredAt: second(n),
		Fields: fmt.Appendf(nil, `{"provider":"twilio","country":"DE","to":"open","n":%d}`, n),
	}
}

func events(first, end int) []Entry {
	var entries []Entry
	for n := first; n < end; n++ {
		entries = append(entries, event(n))
	}
	return entries
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inMemory(fs vfs.FS) folder { return folder{fs: fs, dir: "/audit", logger: quiet} }

func openIn(t testing.TB, f folder, keys func() (keyPair, error)) *Log {
	t.Helper()
	l, err := open(f, keys)
	check(t, err)
	t.Cleanup(func() { check(t, l.Close()) })
	return l
}

func newLog(t testing.TB, entries []Entry) *Log {
	t.Helper()
	return add(t, openIn(t, inMemory(vfs.NewMem()), newKeys), entries)
}

// twin is another log under the same key: what a dishonest owner can make.
func twin(t testing.TB, l *Log, entries []Entry) *Log {
	t.Helper()
	return add(t, openIn(t, inMemory(vfs.NewMem()), func() (keyPair, error) { return l.keys, nil }), entries)
}

func add(t testing.TB, l *Log, entries []Entry) *Log {
	t.Helper()
	check(t, l.Append(entries, []byte("position")))
	check(t, l.Release())
	return l
}

func exported(t testing.TB, l *Log, r Range) []byte {
	t.Helper()
	var out bytes.Buffer
	check(t, l.Export(&out, r))
	return out.Bytes()
}

func linesOf(export []byte) []string {
	return strings.Split(strings.TrimSuffix(string(export), "\n"), "\n")
}

func checkpointOf(t testing.TB, l *Log) []byte {
	t.Helper()
	signed, err := l.Checkpoint()
	check(t, err)
	return signed
}

// wantEvents fails unless the log verifies and holds events 0 to count, once each.
func wantEvents(t testing.TB, l *Log, count int) {
	t.Helper()
	export := exported(t, l, Range{})
	report, err := Verify(bytes.NewReader(export), l.Key(), nil)
	if err != nil || report.Count != int64(count) {
		t.Fatalf("verified %d records, %v; want %d", report.Count, err, count)
	}
	for n, line := range linesOf(export)[:count] {
		var record struct{ N int }
		if check(t, json.Unmarshal([]byte(line), &record)); record.N != n {
			t.Fatalf("record %d is event %d", n, record.N)
		}
	}
}
