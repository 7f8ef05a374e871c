package bus

import (
	"context"
	"fmt"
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
	revision, err := b.getState(ctx, auditHeadKey, &head)
	if err == nil {
		err = AuditHeadFormat.Check(head.Format)
	}
	if err != nil {
		return AuditHead{}, 0, fmt.Errorf("read the audit head: %w", err)
	}
	return head, revision, nil
}

// PutAuditHead replaces the head if it still has that revision.
func (b *Bus) PutAuditHead(ctx context.Context, head AuditHead, revision uint64) error {
	head.Format = AuditHeadFormat.Written()
	if err := b.WriteState(ctx, auditHeadKey, head, revision); err != nil {
		return fmt.Errorf("write the audit head: %w", err)
	}
	return nil
}

// AuditBacklog returns what waits for the auditor. Any process may ask,
// whether or not an auditor runs or ever has.
func (b *Bus) AuditBacklog(ctx context.Context) (Backlog, error) {
	head, _, err := b.AuditHead(ctx)
	if err != nil {
		return Backlog{}, err
	}
	return b.BacklogAfter(ctx, StreamRecords, head.Position)
}
