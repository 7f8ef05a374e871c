package auditor

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

// BenchmarkBacklog is the whole role working off b.N verdicts' records: read
// from NATS, synced and released. The server shares the process.
func BenchmarkBacklog(b *testing.B) {
	f := (&fleet{t: b}).rebuilt()
	signal := records.Signal{Provider: "twilio", Source: "live", Weight: 0.35, Score: new(1.0)}
	for n := range b.N {
		id := rand.Text()
		record, err := bus.NewRecord(id, records.TypeVerdict, time.Now(), records.Verdict{
			ID: id, Revision: 1, Cause: "request", Tenant: "acme", Feature: "payout", Country: "GB", Carrier: "23420",
			Status: "ok", Decision: "allow", Score: 1, Signals: []records.Signal{signal, signal, signal}, ConfigHash: "9f86d081884c7d65",
		})
		check(b, err)
		msg, err := bus.RecordFormat.Encode("fl.record.event."+records.TypeVerdict, record)
		check(b, err)
		if n%1000 == 0 || n == b.N-1 { // lets the server keep up
			_, err = f.bus.Append(b.Context(), msg)
		} else {
			err = f.bus.Conn.PublishMsg(msg)
		}
		check(b, err)
	}
	a := f.start(b.TempDir(), func(*Auditor) { b.ResetTimer() })
	caughtUp := a.follower.CatchUp(b.Context(), 10*bustest.Patience)
	b.StopTimer()
	if !caughtUp || a.log.Released() != int64(b.N) {
		b.Fatalf("%d of %d records are in the log", a.log.Released(), b.N)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "records/s")
}
