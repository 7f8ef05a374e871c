package alerts

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

func startWatchdog(t *testing.T, b *bus.Bus, maxAuditLag time.Duration) {
	t.Helper()
	store := jobs.NewStore(b)
	runner := newRunner(t, store)
	w := NewWatchdog(b, store, runner)
	w.maxAuditLag = maxAuditLag
	bustest.Run(t, runner.Run)
	bustest.Run(t, w.Run)
}

// awaitAuditorBehind waits until that condition is on the record stream in this state.
func awaitAuditorBehind(t *testing.T, b *bus.Bus, firing bool) {
	t.Helper()
	next := uint64(1)
	bustest.Eventually(t, "the condition", func() bool {
		msg, err := b.Stream(bus.StreamRecords).GetMsg(t.Context(), next, jetstream.WithGetMsgSubject(bus.SubjectConditions))
		if err != nil {
			return false
		}
		next = msg.Sequence + 1
		var r bus.Record
		var c records.Condition
		must(t, bus.RecordFormat.Decode(msg.Header, msg.Data, &r))
		must(t, json.Unmarshal(r.Fields, &c))
		return c.Key == "auditor_behind" && c.Firing == firing
	})
}

func TestAnAuditorThatIsBehindIsRaised(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		b := bustest.NewServer(t).Connect()
		startWatchdog(t, b, time.Millisecond)
		must(t, b.Record(t.Context(), "", "example", time.Now(), struct{}{}))
		awaitAuditorBehind(t, b, true)
		must(t, b.Stream(bus.StreamRecords).Purge(t.Context()))
		awaitAuditorBehind(t, b, false)
	})
}

func TestAConditionStoredInTheFirstFormatEnds(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/watch-v1.json")
	must(t, err)
	var state watchState
	must(t, json.Unmarshal(stored, &state))
	if again, err := wire.Marshal(state); err != nil || !bytes.Equal(again, bytes.TrimSpace(stored)) {
		t.Errorf("it was read as %s, %v", again, err)
	}

	b := bustest.NewServer(t).Connect()
	must(t, jobs.NewStore(b).Create(t.Context(), jobs.Job{Kind: "watch", State: stored}))
	startWatchdog(t, b, time.Hour)
	awaitAuditorBehind(t, b, false)
}
