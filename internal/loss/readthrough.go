package loss

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// maxReadBytes keeps a start from reading days of outcomes.
const maxReadBytes = 256 << 20

// ReadTablesThrough reads through the streams that hold one message for each subject, and mends them.
// A server that was stopped cleanly trusts its index. It then goes on counting a message whose
// checksum is bad, and passes over it in silence. Call it before running any job.
func (m *Monitor) ReadTablesThrough(ctx context.Context) error {
	return m.readEachThrough(ctx, func(s shape) bool { return s == tableShape })
}

// ReadOthersThrough reads the other streams through at once, and all of them whenever NATS comes back, until ctx ends.
func (m *Monitor) ReadOthersThrough(ctx context.Context) error {
	wanted := func(s shape) bool { return s != tableShape }
	for ctx.Err() == nil {
		reconnected := m.Bus.Reconnected()
		var retry <-chan time.Time
		if err := m.readEachThrough(ctx, wanted); err != nil {
			m.Log.Debug("the streams were not read through", "err", err)
			retry = time.After(time.Minute)
		}
		select {
		case <-ctx.Done():
		case <-reconnected:
			wanted = func(shape) bool { return true }
		case <-retry:
		}
	}
	return nil
}

func (m *Monitor) readEachThrough(ctx context.Context, wanted func(shape) bool) error {
	attempt, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	streams, err := m.Bus.Streams(attempt)
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		if info := streams[name]; err == nil && wanted(shapeOf(&info.Config)) && worthReading(info) {
			err = m.readThrough(ctx, name)
		}
	}
	return err
}

func worthReading(info *jetstream.StreamInfo) bool {
	return inspectable(info) && info.State.Msgs > 0 && info.State.Bytes <= maxReadBytes
}

// readThrough reports the messages that a stream counts and cannot read.
func (m *Monitor) readThrough(ctx context.Context, name string) error {
	began := m.now(ctx)
	attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	stream, err := m.Bus.JS.Stream(attempt, name)
	if err != nil || !worthReading(stream.CachedInfo()) {
		return err
	}
	info := stream.CachedInfo()
	var read []uint64
	if err := m.Bus.Scan(ctx, name, 0, func(msg bus.Message) error { read = append(read, msg.Seq); return nil }); err != nil {
		return err
	}
	// What was removed during the scan is among the deleted by now.
	after, err := m.Bus.Inspect(ctx, name)
	if err != nil || after.Epoch != bus.Epoch(info) {
		return err
	}
	var unreadable []uint64
	for seq := max(after.First, 1); seq <= min(info.State.LastSeq, after.Last); seq++ {
		if !has(read, seq) && !has(after.Deleted, seq) {
			unreadable = append(unreadable, seq)
		}
	}
	if len(unreadable) == 0 {
		return nil
	}
	f := recentFinding(records.StorageLoss{Stream: name, Cause: causeDamaged, Missing: uint64(len(unreadable))}, began)
	f.signature = fmt.Sprintf("unreadable/%s/%d/%d", after.Epoch, unreadable[len(unreadable)-1], len(unreadable))
	if name == bus.StreamState {
		// The register may be what is unreadable. Other processes will miss a key once the
		// rewrite is done, so the loss is found only then.
		err, f.foundAt = m.rewrite(ctx, stream), m.now(ctx)
		return errors.Join(err, m.report(ctx, *f))
	}
	// The report comes first, since the rewrite leaves no trace.
	if err := m.report(ctx, *f); err != nil || shapeOf(&info.Config) != tableShape {
		return err
	}
	return m.rewrite(ctx, stream)
}

func has(sorted []uint64, seq uint64) bool {
	_, found := slices.BinarySearch(sorted, seq)
	return found
}
