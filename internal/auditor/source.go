package auditor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// position is what the log stores with each batch.
type position struct {
	bus.Position
	// Time is when the stream stored the message at Seq. A server that lost its
	// last writes gives their sequence numbers to other messages.
	Time time.Time `json:"time,omitzero"`
	// Reread is how far a rolled-back stream had been read before. Holes up to
	// there are the auditor's own trimming.
	Reread uint64 `json:"reread,omitempty"`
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

// The causes of gaps.
const (
	gapTruncated   = "stream_truncated"
	gapRecreated   = "stream_recreated"
	gapRolledBack  = "stream_rolled_back"
	gapUnreadable  = records.GapUnreadable
	gapLogReplaced = "log_replaced"
)

type gap records.Gap

func (g gap) entry(at time.Time) audit.Entry {
	fields, _ := json.Marshal(g) // cannot fail
	return audit.Entry{Type: records.TypeGap, Time: at, OccurredAt: at, Fields: fields}
}

func (p position) gap(cause string) gap { return gap{Cause: cause, After: p.Time} }

// hole is the gap, if there is one, between p and the sequence number next.
func (p position) hole(next uint64) (gap, bool) {
	first := max(p.Seq, p.Reread) + 1
	if next <= first {
		return gap{}, false
	}
	g := p.gap(gapTruncated)
	g.FirstSeq, g.Missing = first, next-first
	return g, true
}

// errMoved ends a read whose place in the stream no longer holds.
var errMoved = errors.New("the position in the record stream must be taken up again")

// store appends a batch of messages, with a gap wherever some are missing.
func (a *Auditor) store(ctx context.Context, batch []bus.Message) error {
	if same, err := a.sameStream(ctx); err != nil || !same {
		return errors.Join(errMoved, err)
	}
	to := a.at
	entries := make([]audit.Entry, 0, len(batch))
	var gaps []gap
	var unread error
	for _, m := range batch {
		entry, err := entryOf(m)
		if errors.Is(err, bus.ErrNewerFormat) {
			unread = haltf("record %d of the stream was written by a newer release: upgrade the auditor", m.Seq)
			break
		}
		if g, found := to.hole(m.Seq); found {
			gaps, entries = append(gaps, g), append(entries, g.entry(m.Time))
		}
		if err != nil {
			// Its bytes could hold personal data and the log is kept for ever, so only a gap is recorded.
			g := gap{Cause: gapUnreadable, FirstSeq: m.Seq, Missing: 1}
			gaps, entry = append(gaps, g), g.entry(m.Time)
			entry.ID = fmt.Sprintf("unreadable/%d/%d", m.Seq, m.Time.UnixNano())
		}
		entries = append(entries, entry)
		to.Position, to.Time = m.Position, m.Time
	}
	if len(entries) == 0 {
		return unread
	}
	return errors.Join(unread, a.commit(ctx, entries, gaps, to))
}

const maxRecordBytes = 1 << 20

// entryOf depends on nothing but the message, so a restored backup that reads
// the stream again builds the same log again.
func entryOf(m bus.Message) (audit.Entry, error) {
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
	return audit.Entry{ID: r.ID, Type: r.Type, Time: m.Time, OccurredAt: r.OccurredAt, Fields: r.Fields}, nil
}

// sameStream reports whether the message at the position, if it is still
// there, is the one that was read.
func (a *Auditor) sameStream(ctx context.Context) (bool, error) {
	if a.at.Seq == 0 {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	msg, err := a.Bus.Stream(bus.StreamRecords).GetMsg(ctx, a.at.Seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return true, nil
	}
	return err == nil && msg.Time.Equal(a.at.Time), err
}

// checkStream looks for losses that no message will reveal. It records what it finds
// and returns errMoved.
func (a *Auditor) checkStream(ctx context.Context) error {
	backlog, err := a.measure(ctx)
	if err != nil {
		return err
	}
	same, err := a.sameStream(ctx)
	if err != nil {
		return err
	}
	start := position{Position: bus.Position{Epoch: backlog.End.Epoch}}
	var to position
	var gaps []gap
	switch {
	case a.at.Epoch == "":
		to = start
	case a.at.Epoch != backlog.End.Epoch:
		to, gaps = start, []gap{a.at.gap(gapRecreated)}
	case a.at.Seq > backlog.End.Seq || !same:
		// Where the two histories part is unknown, so all is read again. The log
		// drops the records whose ids it has.
		to, gaps = start, []gap{a.at.gap(gapRolledBack)}
		to.Reread = min(a.at.Seq, backlog.End.Seq)
	case backlog.Records > 0 && backlog.Oldest.IsZero():
		to = a.at
		to.Position = backlog.End
		if g, found := a.at.hole(backlog.End.Seq + 1); found {
			gaps = []gap{g}
		}
	default:
		return nil
	}
	var entries []audit.Entry
	for _, g := range gaps {
		at, err := a.gapTime(ctx, to.Position)
		if err != nil {
			return err
		}
		entries = append(entries, g.entry(at))
	}
	if err := a.commit(ctx, entries, gaps, to); err != nil {
		return err
	}
	return errMoved
}

// gapTime gives a gap the time of the first record after it. The log's time never
// decreases, so a gap stamped with the present would restamp all that follow it.
func (a *Auditor) gapTime(ctx context.Context, after bus.Position) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	now := time.Now()
	backlog, err := a.Bus.BacklogAfter(ctx, bus.StreamRecords, after)
	if backlog.Oldest.IsZero() {
		return now, err
	}
	return backlog.Oldest, err
}

// measure reads the backlog, and shows it in the metrics.
func (a *Auditor) measure(ctx context.Context) (bus.Backlog, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	backlog, err := a.Bus.BacklogAfter(ctx, bus.StreamRecords, a.at.Position)
	if h := a.halted.Load(); h != nil && h.otherLog {
		backlog, err = a.Bus.AuditBacklog(ctx)
	}
	if err == nil {
		a.metrics.setLag(backlog)
	}
	return backlog, err
}
