package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const auditHeadKey = "audit.head"

// AuditHeadFormat is the format of an AuditHead.
var AuditHeadFormat = Format{Name: "audit head", Newest: 1}

// AuditHead is the audit log's latest checkpoint, and how much of the record
// stream it covers. Only a log that extends it may replace it.
type AuditHead struct {
	Format   int      `json:"format"`
	Log      string   `json:"log"`
	Size     int64    `json:"size"`
	Root     string   `json:"root"`
	Position Position `json:"position"`
}

// AuditHead returns the head with its revision, which is 0 if there is none.
func (b *Bus) AuditHead(ctx context.Context) (head AuditHead, revision uint64, _ error) {
	entry, err := b.State.Get(ctx, auditHeadKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return head, 0, nil
	}
	if err == nil {
		err = json.Unmarshal(entry.Value(), &head)
	}
	if err == nil {
		err = AuditHeadFormat.Check(head.Format)
	}
	if err != nil {
		return AuditHead{}, 0, fmt.Errorf("read the audit head: %w", err)
	}
	return head, entry.Revision(), nil
}

// PutAuditHead replaces the head if it still has that revision.
func (b *Bus) PutAuditHead(ctx context.Context, head AuditHead, revision uint64) error {
	head.Format = AuditHeadFormat.Written()
	value, err := json.Marshal(head)
	if err == nil && revision == 0 {
		_, err = b.State.Create(ctx, auditHeadKey, value)
	} else if err == nil {
		_, err = b.State.Update(ctx, auditHeadKey, value, revision)
	}
	if err != nil {
		return fmt.Errorf("write the audit head: %w", err)
	}
	return nil
}

// Backlog is the part of the record stream after some position.
type Backlog struct {
	// Records counts sequence numbers, so it includes any that were deleted.
	Records uint64
	// Oldest is when the first of them was stored, or zero if none is left.
	Oldest time.Time
	// End is the stream's last position.
	End Position
}

// AuditBacklog returns what waits for the auditor. Any process may ask,
// whether or not an auditor runs or ever has.
func (b *Bus) AuditBacklog(ctx context.Context) (Backlog, error) {
	head, _, err := b.AuditHead(ctx)
	if err != nil {
		return Backlog{}, err
	}
	return b.RecordsAfter(ctx, head.Position)
}

// RecordsAfter measures the record stream from a position. If that is in an
// earlier stream, the whole of this one counts.
func (b *Bus) RecordsAfter(ctx context.Context, p Position) (Backlog, error) {
	stream, err := b.JS.Stream(ctx, StreamRecords)
	if err != nil {
		return Backlog{}, fmt.Errorf("read %s: %w", StreamRecords, err)
	}
	info := stream.CachedInfo()
	if info.Config.Replicas > 1 && (info.Cluster == nil || info.Cluster.Leader == "") {
		return Backlog{}, fmt.Errorf("%s has no leader", StreamRecords) // a replica's state may lag
	}
	backlog := Backlog{End: Position{Epoch: Epoch(info), Seq: info.State.LastSeq}}
	if p.Epoch != backlog.End.Epoch || p.Seq > backlog.End.Seq {
		p.Seq = 0
	}
	if backlog.Records = backlog.End.Seq - p.Seq; backlog.Records == 0 {
		return backlog, nil
	}
	switch next, err := stream.GetMsg(ctx, p.Seq+1, jetstream.WithGetMsgSubject(SubjectRecords)); {
	case err == nil:
		backlog.Oldest = next.Time
	case !errors.Is(err, jetstream.ErrMsgNotFound):
		return Backlog{}, fmt.Errorf("read %s: %w", StreamRecords, err)
	}
	return backlog, nil
}
