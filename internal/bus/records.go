package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

// RecordFormat is the format of a Record.
var RecordFormat = Format{Name: "record", Newest: 1}

// Record is every message of the record stream. It ends in a log that is kept
// for ever, so it holds nothing about a person.
type Record struct {
	// ID is the same on every repeat of one record; the auditor keeps the first.
	ID         string    `json:"id"`
	Type       string    `json:"type"`
	OccurredAt time.Time `json:"occurred_at"`
	// Fields is a JSON object, exported beside index, time, occurred_at and type.
	Fields json.RawMessage `json:"fields"`
}

// NewRecord makes a record of a struct. Derive id from the event wherever a
// crash could make it be recorded again; an empty id is made up.
func NewRecord(id, recordType string, occurredAt time.Time, fields any) (Record, error) {
	if id == "" {
		id = rand.Text()
	}
	data, err := wire.Marshal(fields)
	if err != nil {
		return Record{}, fmt.Errorf("encode a %s record: %w", recordType, err)
	}
	return Record{ID: id, Type: recordType, OccurredAt: occurredAt.UTC(), Fields: data}, nil
}

// Record stores a NewRecord for the auditor, trying until ctx ends.
func (b *Bus) Record(ctx context.Context, id, recordType string, occurredAt time.Time, fields any) error {
	return b.record(ctx, eventSubject(recordType), id, recordType, occurredAt, fields)
}

// AppendRecord tries once to store a NewRecord for the auditor.
func (b *Bus) AppendRecord(ctx context.Context, r Record) error {
	msg, err := RecordFormat.Encode(eventSubject(r.Type), r)
	if err == nil {
		_, err = b.Append(ctx, msg)
	}
	return err
}

func eventSubject(recordType string) string { return "fl.record.event." + recordType }

// Raise stores a change in a condition, for the alerts and the auditor.
func (b *Bus) Raise(ctx context.Context, c records.Condition) error {
	id := ""
	if !c.CountedAt.IsZero() {
		id = fmt.Sprintf("condition/%s/%d", c.Key, c.CountedAt.UnixNano())
	}
	return b.record(ctx, SubjectConditions, id, records.TypeCondition, time.Now(), c)
}

// RaiseFor is Raise for a change that a message caused, and that whoever reads
// the message again will raise again. The auditor keeps one of them.
func (b *Bus) RaiseFor(ctx context.Context, cause Message, c records.Condition) error {
	// The time keeps ids apart when a stream gives a sequence number out twice.
	id := fmt.Sprintf("condition/%s/%t/%d/%d", c.Key, c.Firing, cause.Seq, cause.Time.UnixNano())
	return b.record(ctx, SubjectConditions, id, records.TypeCondition, time.Now(), c)
}

func (b *Bus) record(ctx context.Context, subject, id, recordType string, occurredAt time.Time, fields any) error {
	r, err := NewRecord(id, recordType, occurredAt, fields)
	if err != nil {
		return err
	}
	msg, err := RecordFormat.Encode(subject, r)
	if err != nil {
		return err
	}
	return Persist(ctx, func(ctx context.Context) error {
		_, err := b.Append(ctx, msg)
		return err
	})
}
