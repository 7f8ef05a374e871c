package audit

import (
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"
)

var benchRecords = flag.Int("records", 100_000, "records in BenchmarkLog")

const benchBatch = 1000 // as the auditor's largest

// verdict is about the size of a real verdict's record, with an id as hard on
// the store as any.
func verdict(n int) Entry {
	id := rand.Text()
	at := epoch.Add(time.Duration(n) * time.Millisecond)
	return Entry{ID: id, Type: "verdict", Time: at, OccurredAt: at, Fields: fmt.Appendf(nil,
		`{"tenant":"acme","id":%q,"revision":1,"feature":"payout","country":"GB","carrier":"23420","status":"ok","decision":"allow","degraded":true,"findings":[],`+
			`"signals":[{"provider":"twilio","source":"live","weight":0.615385,"score":1},{"provider":"vonage","source":"none","weight":0,"reason":"breaker_open"},`+
			`{"provider":"hlr","source":"live","weight":0.384615,"score":1}],"config_hash":"9f86d081884c7d65"}`, id)}
}

// BenchmarkLog appends -records to a log on disk, exports them to a file and
// verifies that. Each step reports its rate and, on Linux, the peak resident
// memory of the process while it ran.
func BenchmarkLog(b *testing.B) {
	for b.Loop() {
		dir := b.TempDir()
		path := filepath.Join(dir, "export.jsonl")
		var key string
		measure(b, "append", func() {
			l := openIn(b, onDisk(filepath.Join(dir, "audit"), quiet), newKeys)
			batch := make([]Entry, 0, benchBatch)
			for n := range *benchRecords {
				if batch = append(batch, verdict(n)); len(batch) == benchBatch || n == *benchRecords-1 {
					check(b, l.Append(batch, strconv.AppendInt(nil, int64(n), 10)))
					batch = batch[:0]
				}
			}
			check(b, l.Release())
			check(b, l.Close())
		})
		measure(b, "export", func() {
			l, err := OpenReadOnly(filepath.Join(dir, "audit"), quiet)
			check(b, err)
			file, err := os.Create(path)
			check(b, err)
			key = l.Key()
			check(b, l.Export(file, Range{}))
			check(b, file.Close())
			check(b, l.Close())
		})
		measure(b, "verify", func() {
			file, err := os.Open(path)
			check(b, err)
			report, err := Verify(file, key, nil)
			if err != nil || report.Count != int64(*benchRecords) {
				b.Fatalf("verified %d records, %v", report.Count, err)
			}
			check(b, file.Close())
		})
	}
}

func measure(b *testing.B, name string, step func()) {
	b.Helper()
	debug.FreeOSMemory()
	resetErr := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // resets VmHWM
	start := time.Now()
	step()
	b.ReportMetric(float64(*benchRecords)/time.Since(start).Seconds(), name+"-records/s")
	status, err := os.ReadFile("/proc/self/status")
	if _, peak, found := strings.Cut(string(status), "VmHWM:"); found && err == nil && resetErr == nil {
		var kiB float64
		_, err := fmt.Fscan(strings.NewReader(peak), &kiB)
		check(b, err)
		b.ReportMetric(kiB*1024/1e6, name+"-peak-MB")
	}
}
