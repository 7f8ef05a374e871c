package auditor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/records"
)

// position is what the log stores with each batch.
type position struct {
	follower.Position
	// Replaces is the id of a lost log, whose place this new one may take.
	Replaces string `json:"replaces,omitempty"`
	// YieldsTo is the id of another log that was seen to have the records. If
	// NATS is then rebuilt, that log goes on, and this one does not race it.
	YieldsTo string `json:"yields_to,omitempty"`
}

func (p position) encode() []byte {
	data, _ := json.Marshal(p) // cannot fail
	return data
}

func decodePosition(data []byte) (p position, _ error) {
	if data == nil {
		return p, nil
	}
	if err := json.Unmarshal(data, &p); err != nil {
		return p, fmt.Errorf("the audit log's position: %w", err)
	}
	return p, nil
}

const gapLogReplaced = "log_replaced"

func gapEntry(g *records.Gap, at time.Time) audit.Entry {
	fields, _ := json.Marshal(g) // cannot fail
	entry := audit.Entry{Type: records.TypeGap, Time: at, OccurredAt: at, Fields: fields}
	if g.Cause == records.GapUnreadable {
		// Its bytes could hold personal data and the log is kept for ever, so only the gap is recorded.
		entry.ID = fmt.Sprintf("unreadable/%d/%d", g.FirstSeq, at.UnixNano())
	}
	return entry
}

// Position implements [follower.Store].
func (a *Auditor) Position() follower.Position { return a.at.Position }

const maxRecordBytes = 1 << 20

// Decode implements [follower.Store]. It depends on nothing but the message, so a
// restored backup that reads the stream again builds the same log again.
func (a *Auditor) Decode(m bus.Message) (audit.Entry, error) {
	var r bus.Record
	if err := bus.RecordFormat.Decode(m.Header, m.Data, &r); err != nil {
		return audit.Entry{}, err
	}
	if string(r.Fields) == "null" {
		r.Fields = nil
	}
	if r.Type == "" || len(m.Data) > maxRecordBytes || len(r.Fields) > 0 && r.Fields[0] != '{' {
		return audit.Entry{}, errors.New("not a record")
	}
	if r.OccurredAt.IsZero() {
		r.OccurredAt = m.Time
	}
	return audit.Entry{ID: r.ID, Type: r.Type, Time: m.Time, OccurredAt: r.OccurredAt, Fields: r.Fields,
		LinkTenants: r.Type == records.TypeTenantsLinked}, nil
}

// Commit implements [follower.Store]. It appends the entries, and releases them.
func (a *Auditor) Commit(ctx context.Context, batch []follower.Entry[audit.Entry], to follower.Position) error {
	entries := make([]audit.Entry, len(batch))
	var gaps []*records.Gap
	for i, e := range batch {
		if entries[i] = e.Value; e.Gap != nil {
			entries[i], gaps = gapEntry(e.Gap, e.Time), append(gaps, e.Gap)
		}
	}
	if len(entries) > 0 && a.log.Head().Size == 0 {
		entries[0].LinkTenants = true
	}
	if a.behind.Load() && len(gaps) > 0 {
		return follower.Haltf("this copy of the log %s is older than its last checkpoint, and the stream no longer has the records between: %s", a.log.Head().Log, howToRecover)
	}
	for _, e := range batch {
		// A new log starts where the stream was trimmed to, which is no loss of the stream's.
		if g := e.Gap; g != nil && (a.at.Seq > 0 || g.Cause != records.GapTruncated) {
			if err := a.ReportGap(ctx, bus.StreamRecords, g, e.Time); err != nil {
				return err
			}
		}
	}
	if err := a.log.Append(entries, position{Position: to}.encode()); err != nil {
		return &follower.Halt{Err: err}
	}
	a.at = position{Position: to}
	for _, g := range gaps {
		a.gaps.WithLabelValues(g.Cause).Inc()
		a.Log.Warn("the audit log has a gap", "cause", g.Cause, "missing", g.Missing)
	}
	return a.release(ctx)
}

// Check implements [follower.Store]. The head on NATS can change while no record arrives.
func (a *Auditor) Check(ctx context.Context) error { return a.release(ctx) }
