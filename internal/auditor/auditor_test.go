package auditor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/records"
)

func TestEachRecordOnceThroughRestarts(t *testing.T) {
	f, dir := newFleet(t), t.TempDir()
	f.record(0, 2) // before any auditor has run
	if backlog, err := f.bus.AuditBacklog(t.Context()); backlog.Records != 2 || backlog.Oldest.IsZero() {
		t.Errorf("backlog = %+v, %v", backlog, err)
	}
	a := f.start(dir)
	f.record(1, 4)
	a.tells("0 1 2 3")
	a.stop()

	f.record(0, 5)
	a = f.start(dir)
	a.tells("0 1 2 3 4")

	f.server.Stop()
	f.server.Start()
	f.record(5, 6)
	a.tells("0 1 2 3 4 5")
	if backlog, err := f.bus.AuditBacklog(t.Context()); backlog.Records != 0 || err != nil {
		t.Errorf("backlog = %+v, %v", backlog, err)
	}
}

func TestStoppingStoresWhatWaits(t *testing.T) {
	f := newFleet(t)
	a := f.start(t.TempDir())
	a.tells("")
	f.record(0, 3)
	a.stop()
	if got := a.log.Released(); got != 3 {
		t.Errorf("%d records were released, want 3", got)
	}
}

func TestTimeIsTheStreams(t *testing.T) {
	f := newFleet(t)
	f.record(0, 2)
	started := time.Now()
	a := f.start(t.TempDir())
	a.tells("0 1")
	for line, err := range a.log.Records(started, time.Time{}) {
		check(t, err)
		t.Errorf("a record from before the auditor started is dated after: %s", line)
	}
}

func TestLossesInTheStreamAreWrittenDown(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(f *fleet, records jetstream.Stream) error
		want   string
	}{
		"purged": {func(f *fleet, s jetstream.Stream) error { return s.Purge(f.t.Context()) }, "0 1 stream_truncated:3"},
		"cut at its start": {func(f *fleet, s jetstream.Stream) error {
			return s.Purge(f.t.Context(), jetstream.WithPurgeSequence(5))
		}, "0 1 stream_truncated:2 4"},
		"holed":     {func(f *fleet, s jetstream.Stream) error { return s.DeleteMsg(f.t.Context(), 4) }, "0 1 2 stream_truncated:1 4"},
		"recreated": {func(f *fleet, _ jetstream.Stream) error { f.recreateStream(); return nil }, "0 1 stream_recreated"},
		"recreated and longer": {func(f *fleet, _ jetstream.Stream) error {
			f.recreateStream()
			f.record(5, 9)
			return nil
		}, "0 1 stream_recreated 5 6 7 8"},
	} {
		t.Run(name, func(t *testing.T) {
			f, dir := newFleet(t), t.TempDir()
			f.record(0, 2)
			a := f.start(dir)
			a.tells("0 1")
			a.stop()
			f.record(2, 5)
			check(t, c.damage(f, f.bus.Stream(bus.StreamRecords)))

			a = f.start(dir)
			a.tells(c.want)
			a.stop()
			a = f.start(dir) // the gap is written once
			f.record(9, 10)
			a.tells(c.want + " 9")
		})
	}
}

func TestStreamRecreatedUnderARunningAuditor(t *testing.T) {
	f := newFleet(t)
	a := f.start(t.TempDir())
	f.record(0, 2)
	a.tells("0 1")
	f.recreateStream()
	f.record(2, 6)
	a.tells("0 1 stream_recreated 2 3 4 5")
	if got := testutil.ToFloat64(a.gaps.WithLabelValues(records.GapRecreated)); got != 1 {
		t.Errorf("gaps counted = %v", got)
	}
}

// A power loss takes NATS's last writes and not the log's. Their sequence
// numbers then go to new records, which must not be skipped.
func TestRolledBackStream(t *testing.T) {
	for _, c := range []struct {
		end  int
		want string
	}{{5, "0 1 2 3 stream_rolled_back 4"}, {8, "0 1 2 3 stream_rolled_back 4 5 6 7"}} {
		t.Run(c.want, func(t *testing.T) {
			f, dir := newFleet(t), t.TempDir()
			f.record(0, 4)
			a := f.start(dir)
			a.tells("0 1 2 3")
			a.stop()

			info, err := f.bus.Stream(bus.StreamRecords).Info(t.Context())
			check(t, err)
			check(t, f.bus.JS.DeleteStream(t.Context(), bus.StreamRecords))
			_, err = f.bus.JS.CreateStream(t.Context(), info.Config) // with the same epoch
			check(t, err)
			f.record(0, 2)
			f.record(4, c.end)
			f.start(dir).tells(c.want)
		})
	}
}

func TestBadMessagesStopNothing(t *testing.T) {
	f := newFleet(t)
	for _, data := range []string{`+447400123456`, `{"id":"a"}`, `{"type":"t","fields":[1]}`} {
		_, err := f.bus.Append(t.Context(), bus.RecordFormat.NewMsg("fl.record.event.junk", []byte(data)))
		check(t, err)
	}
	f.record(0, 1)
	a := f.start(t.TempDir())
	a.tells(strings.Repeat("unreadable_record:1 ", 3) + "0")
	for line, err := range a.log.Records(time.Time{}, time.Time{}) {
		check(t, err)
		if strings.Contains(string(line), "447400123456") {
			t.Errorf("the log keeps a bad message's bytes: %s", line)
		}
	}
}

func TestNewerRecordWaitsForANewerAuditor(t *testing.T) {
	f := newFleet(t)
	f.record(0, 1)
	msg := bus.RecordFormat.NewMsg("fl.record.event.future", []byte(`{}`))
	msg.Header.Set("Fl-Format", "99")
	_, err := f.bus.Append(t.Context(), msg)
	check(t, err)
	f.record(1, 2)
	a := f.start(t.TempDir())
	a.halts("upgrade the auditor")
	if got := a.story(); got != "0" {
		t.Errorf("the log is %q", got)
	}
}

func TestFullDisk(t *testing.T) {
	f := newFleet(t)
	var free atomic.Uint64
	free.Store(10 << 30)
	a := f.start(t.TempDir(), func(a *Auditor) {
		a.follower.Disk = func() (vfs.DiskUsage, error) {
			return vfs.DiskUsage{AvailBytes: free.Load(), TotalBytes: 100 << 30}, nil
		}
	})
	f.record(0, 2)
	a.tells("0 1")

	free.Store(100 << 20)
	f.record(2, 5)
	a.halts("disk is nearly full")
	bustest.Eventually(t, "the lag to show", func() bool {
		const want = "# HELP fuseline_audit_lag_records Records that wait in the stream for the auditor.\n" +
			"# TYPE fuseline_audit_lag_records gauge\nfuseline_audit_lag_records 3\n"
		return testutil.GatherAndCompare(a.Metrics.(prometheus.Gatherer), strings.NewReader(want), "fuseline_audit_lag_records") == nil
	})
	if got := a.story(); got != "0 1" {
		t.Errorf("the log is %q on a full disk", got)
	}
	free.Store(10 << 30)
	a.tells("0 1 2 3 4")
}

func TestStartOnAFullDisk(t *testing.T) {
	f, dir := newFleet(t), t.TempDir()
	f.record(0, 1)
	looks := 0
	disk := func() (vfs.DiskUsage, error) {
		if looks++; looks > 2 {
			return vfs.DiskUsage{AvailBytes: 10 << 30, TotalBytes: 100 << 30}, nil
		}
		if _, err := os.Stat(Folder(dir)); err == nil {
			t.Error("the log was opened on a full disk")
		}
		return vfs.DiskUsage{TotalBytes: 100 << 30}, nil
	}
	f.start(dir, func(a *Auditor) { a.follower.Disk = disk }).tells("0")
}

func TestSecondAuditorCannotSplitTheLog(t *testing.T) {
	f := newFleet(t)
	first := f.start(t.TempDir())
	first.tells("")
	second, standby := f.start(t.TempDir()), f.start(t.TempDir(), func(a *Auditor) { a.Standby = true })
	f.record(0, 3)
	second.halts("another log, " + first.log.Head().Log)
	bustest.Eventually(t, "the standby to be ready", func() bool { return standby.Ready() == nil })
	first.tells("0 1 2")
	if second.log.Head().Size+standby.log.Head().Size != 0 {
		t.Error("a second log took records")
	}

	// On a rebuilt NATS the first log goes on, even if it starts last.
	first.stop()
	second.stop()
	f = f.rebuilt()
	f.start(second.DataDir).halts("another log")
	f.start(first.DataDir).tells("0 1 2 stream_recreated")
}

func TestRestoredBackupCatchesUpWithoutAFork(t *testing.T) {
	f := newFleet(t)
	lost := f.start(t.TempDir())
	f.record(0, 2)
	lost.tells("0 1")
	dir := lost.restored()
	f.record(1, 5)
	lost.tells("0 1 2 3 4")
	lost.stop()

	f.record(5, 6)
	restored := f.start(dir)
	restored.tells("0 1 2 3 4 5")
	if extends, err := restored.log.Extends(lost.log.Head()); !extends {
		t.Errorf("the restored log does not extend the lost one: %v", err)
	}
}

func TestRestoredBackupOnNewNATS(t *testing.T) {
	f := newFleet(t)
	lost := f.start(t.TempDir())
	f.record(0, 2)
	lost.tells("0 1")

	f = f.rebuilt()
	f.record(7, 8)
	f.start(lost.restored()).tells("0 1 stream_recreated 7")
}

func TestBackupTooOldToCatchUp(t *testing.T) {
	f := newFleet(t)
	lost := f.start(t.TempDir())
	f.record(0, 2)
	lost.tells("0 1")
	dir := lost.restored()
	f.record(2, 5)
	lost.tells("0 1 2 3 4")
	lost.stop()
	check(t, f.bus.Stream(bus.StreamRecords).Purge(t.Context(), jetstream.WithPurgeSequence(4)))

	restored := f.start(dir)
	restored.halts("no longer has the records")
	if restored.log.Head().Size != 2 {
		t.Errorf("the restored log went on to %+v", restored.log.Head())
	}
	restored.stop()

	id := lost.log.Head().Log
	if _, err := StartOver(dir, id, lost.Log); err == nil {
		t.Error("a log was started over in place")
	}
	dir = t.TempDir()
	key, err := StartOver(dir, id, lost.Log)
	check(t, err)
	fresh := f.start(dir)
	fresh.tells("log_replaced stream_truncated:3 3 4")
	if key != fresh.log.Key() || key == lost.log.Key() {
		t.Errorf("the new log's key is %s, and was announced as %s", fresh.log.Key(), key)
	}
	f.start(lost.DataDir).halts("another log")
}

func TestANewLogReportsNoLossBetweenTheRecordsThatATrimSpared(t *testing.T) {
	f := newFleet(t)
	f.record(0, 5)
	for _, seq := range []uint64{1, 3} {
		check(t, f.bus.Stream(bus.StreamRecords).DeleteMsg(t.Context(), seq))
	}
	f.start(t.TempDir(), func(a *Auditor) {
		a.ReportGap = func(_ context.Context, _ string, gap *records.Gap, _ time.Time) error {
			t.Errorf("a loss was reported: %+v", gap)
			return nil
		}
	}).tells("stream_truncated:1 1 stream_truncated:1 3 4")
}

func TestForkIsNeverReleased(t *testing.T) {
	f := newFleet(t)
	first := f.start(t.TempDir())
	f.record(0, 2)
	first.tells("0 1")
	dir := first.restored()
	f.record(2, 4)
	first.tells("0 1 2 3")
	first.stop()

	head, revision, err := f.bus.AuditHead(t.Context())
	check(t, err)
	head.Root = "the root of other records"
	check(t, f.bus.PutAuditHead(t.Context(), head, revision))
	if f.bus.PutAuditHead(t.Context(), head, revision) == nil || f.bus.PutAuditHead(t.Context(), head, 0) == nil {
		t.Error("the head was replaced without its revision")
	}

	forked := f.start(dir)
	forked.halts("disagrees with its last checkpoint")
	if got := forked.story(); got != "0 1" {
		t.Errorf("the fork released %q", got)
	}
}

func TestTrimming(t *testing.T) {
	f := newFleet(t)
	ctx, stream := t.Context(), f.bus.Stream(bus.StreamRecords)
	for _, country := range []string{"DE", "DE", "GB"} { // sequences 1 to 3
		record, err := bus.NewRecord("", records.TypeTransition, time.Now(), struct{}{})
		check(t, err)
		msg, err := bus.RecordFormat.Encode(bus.TransitionSubject("hlr", country), record)
		check(t, err)
		_, err = f.bus.Append(ctx, msg)
		check(t, err)
	}
	f.record(1, 8) // 4 to 10
	reader, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: "alerts"})
	check(t, err)
	readThenExpect := func(count int, want ...uint64) {
		t.Helper()
		for range count {
			msg, err := reader.Next()
			check(t, err)
			check(t, msg.DoubleAck(ctx))
		}
		bustest.Eventually(t, "the stream to be trimmed", func() bool {
			var left []uint64
			for seq := range uint64(10) {
				if _, err := stream.GetMsg(ctx, seq+1); err == nil {
					left = append(left, seq+1)
				}
			}
			return slices.Equal(left, want)
		})
	}
	a := f.start(t.TempDir(), func(a *Auditor) { a.keep, a.trimEvery = 2, 0 })
	readThenExpect(5, 2, 3, 6, 7, 8, 9, 10)
	readThenExpect(5, 2, 3, 9, 10)
	a.tells("0 0 0 1 2 3 4 5 6 7")
}

func TestNewerFolderIsRefused(t *testing.T) {
	f := newFleet(t)
	a := f.start(t.TempDir())
	a.stop()
	check(t, os.WriteFile(filepath.Join(Folder(a.DataDir), "FORMAT"), []byte("2\n"), 0o600))
	if err := f.auditor(a.DataDir).Open(t.Context()); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("Open = %v", err)
	}
}

// These were written by format 1, and must stay readable.
func TestStoredFormats(t *testing.T) {
	f := newFleet(t)
	p, err := decodePosition([]byte(`{"epoch":"E","seq":7,"time":"2026-03-15T12:00:00Z","reread":5,"replaces":"old","yields_to":"other"}`))
	want := position{follower.Position{Position: bus.Position{Epoch: "E", Seq: 7}, Time: time.Date(2026, 3, 15, 12, 0, 0, 0, time.UTC), Reread: 5}, "old", "other"}
	if err != nil || p != want {
		t.Errorf("position = %+v, %v", p, err)
	}
	_, err = f.bus.State.PutString(t.Context(), "audit.head", `{"format":1,"log":"L","size":3,"root":"R","position":{"epoch":"E","seq":7}}`)
	check(t, err)
	if head, _, err := f.bus.AuditHead(t.Context()); head != (bus.AuditHead{Format: 1, Log: "L", Size: 3, Root: "R", Position: want.Position.Position}) {
		t.Errorf("head = %+v, %v", head, err)
	}
}
