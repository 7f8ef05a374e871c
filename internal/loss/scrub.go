package loss

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	// maxScrubBytes keeps a start from reading days of outcomes.
	maxScrubBytes  = 256 << 20
	rewriteTimeout = 5 * time.Minute
)

// ScrubTables reads through the streams that hold one message for each subject, and mends them.
// A server that was stopped cleanly trusts its index. It then goes on counting a message whose
// checksum is bad, and passes over it in silence. Call it before running any job.
func (m *Monitor) ScrubTables(ctx context.Context) error {
	return m.scrubEach(ctx, func(s shape) bool { return s == tableShape })
}

// Scrub reads the other streams through at once, and all of them whenever NATS comes back, until ctx ends.
func (m *Monitor) Scrub(ctx context.Context) error {
	wanted := func(s shape) bool { return s != tableShape }
	for ctx.Err() == nil {
		reconnected := m.Bus.Reconnected()
		var retry <-chan time.Time
		if err := m.scrubEach(ctx, wanted); err != nil {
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

func (m *Monitor) scrubEach(ctx context.Context, wanted func(shape) bool) error {
	attempt, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	streams, err := m.Bus.Streams(attempt)
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		if info := streams[name]; err == nil && wanted(shapeOf(&info.Config)) && scrubbable(info) {
			err = m.scrub(ctx, name)
		}
	}
	return err
}

func scrubbable(info *jetstream.StreamInfo) bool {
	return inspectable(info) && info.State.Msgs > 0 && info.State.Bytes <= maxScrubBytes
}

// scrub reports the messages that a stream counts and cannot read.
func (m *Monitor) scrub(ctx context.Context, name string) error {
	began := m.now(ctx)
	attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	stream, err := m.Bus.JS.Stream(attempt, name)
	if err != nil || !scrubbable(stream.CachedInfo()) {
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

// rewrite rids a stream of its unreadable messages, since a write to the subject of one stops the
// whole stream. The server can drop one only with its file. So the others are first stored again
// in a new file, each in place of itself, and a crash at any point leaves them all.
func (m *Monitor) rewrite(ctx context.Context, stream jetstream.Stream) error {
	ctx, cancel := context.WithTimeout(ctx, rewriteTimeout)
	defer cancel()
	config := stream.CachedInfo().Config
	filler := bus.FillerSubject(config.Name)
	if !slices.Contains(config.Subjects, filler) {
		config.Subjects = append(config.Subjects, filler)
		if _, err := m.Bus.JS.UpdateStream(ctx, config); err != nil {
			return err
		}
	}
	if err := m.Bus.Roll(ctx, config.Name); err != nil {
		return err
	}
	info, err := stream.Info(ctx)
	if err != nil {
		return err
	}
	end := info.State.LastSeq
	err = m.Bus.Scan(ctx, config.Name, 0, func(old bus.Message) error {
		if old.Seq > end || old.Subject == filler || len(old.Data) == 0 { // an empty one only says that there is none
			return nil
		}
		return m.storeAgain(ctx, old)
	})
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(end+1))
}

func (m *Monitor) storeAgain(ctx context.Context, old bus.Message) error {
	msg := &nats.Msg{Subject: old.Subject, Header: nats.Header{}, Data: old.Data}
	for key, values := range old.Header {
		if !strings.HasPrefix(key, "Nats-") {
			msg.Header[key] = values
		}
	}
	err := bus.Persist(ctx, func(ctx context.Context) error {
		_, err := m.Bus.Put(ctx, msg, old.Seq)
		return err
	})
	if errors.Is(err, bus.ErrConflict) { // its subject has a newer one
		return nil
	}
	return err
}
