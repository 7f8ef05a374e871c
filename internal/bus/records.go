package bus

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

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
	return b.record(ctx, "fl.record.event."+recordType, id, recordType, occurredAt, fields)
}

// Raise stores a change in a condition, for the alerts and the auditor.
func (b *Bus) Raise(ctx context.Context, c Condition) error {
	id := ""
	if !c.CountedAt.IsZero() {
		id = fmt.Sprintf("condition/%s/%d", c.Key, c.CountedAt.UnixNano())
	}
	return b.record(ctx, SubjectConditions, id, TypeCondition, time.Now(), c)
}

// RaiseFor is Raise for a change that a message caused, and that whoever reads
// the message again will raise again. The auditor keeps one of them.
func (b *Bus) RaiseFor(ctx context.Context, cause Message, c Condition) error {
	// The time keeps ids apart when a stream gives a sequence number out twice.
	id := fmt.Sprintf("condition/%s/%t/%d/%d", c.Key, c.Firing, cause.Seq, cause.Time.UnixNano())
	return b.record(ctx, SubjectConditions, id, TypeCondition, time.Now(), c)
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

// The types of the records that more than one package reads or writes.
const (
	TypeTransition  = "breaker.transition"
	TypeCondition   = "alert.condition"      // Condition
	TypeVerdict     = "verification.decided" // VerdictRecord
	TypeFeedback    = "verification.feedback"
	TypeHoldPlaced  = "hold.placed"          // HoldRecord
	TypeHoldSettled = "hold.settled"         // HoldRecord
	TypeUnheard     = "verification.unheard" // UnheardRecord
	TypeSwapOutage  = "swap_check.outage"    // SwapOutageRecord
	TypeOperator    = "operator.action"
	TypeConfig      = "config.loaded"
)

// Condition is something that an operator should hear of when it starts and
// when it ends. Raising the same state twice changes nothing, unless CountedAt is set.
type Condition struct {
	// Key is the same for a condition's start and its end, such as "no_data/vonage/DE".
	Key       string    `json:"key"`
	Firing    bool      `json:"firing"`
	Summary   string    `json:"summary"`             // what broke
	Meanwhile string    `json:"meanwhile,omitempty"` // what users get until it ends
	Since     time.Time `json:"since"`
	Provider  string    `json:"provider,omitempty"`
	Country   string    `json:"country,omitempty"`
	Tenant    string    `json:"tenant,omitempty"`
	// Severity is one of the Severity constants. Empty means a warning.
	Severity string `json:"severity,omitempty"`
	// Countries is for a condition that spans several, and Details has a line for each.
	Countries []string `json:"countries,omitempty"`
	Details   []string `json:"details,omitempty"`
	// CountedAt is set if the text holds a running count. The condition with the
	// latest one replaces the others, so its end can give the final count.
	CountedAt time.Time `json:"counted_at,omitzero"`
}

// The severities of an alert, which are also PagerDuty's.
const (
	SeverityInfo     = "info"
	SeverityWarning  = "warning"
	SeverityError    = "error"
	SeverityCritical = "critical"
)

// UnheardRecord counts the verifications that gave up on a provider in one minute.
type UnheardRecord struct {
	Tenant   string    `json:"tenant"`
	Provider string    `json:"provider"`
	Country  string    `json:"country"`
	Minute   time.Time `json:"minute"`
	Count    int64     `json:"count"`
}

// SwapOutageRecord counts the verdicts that went without a swap check in one
// country, once that has stopped. Since and Until are the first and the last.
type SwapOutageRecord struct {
	Country    string    `json:"country"`
	Since      time.Time `json:"since"`
	Until      time.Time `json:"until"`
	Allowed    int64     `json:"allowed"`
	NotAllowed int64     `json:"not_allowed"`
}

// VerdictRecord is what the audit log keeps of one revision of a verdict.
type VerdictRecord struct {
	ID         string         `json:"id"`
	Revision   int            `json:"revision"`
	Cause      string         `json:"cause"`
	Tenant     string         `json:"tenant"`
	Feature    string         `json:"feature"`
	Country    string         `json:"country"`
	Carrier    string         `json:"carrier,omitempty"`
	Status     string         `json:"status"`
	Decision   string         `json:"decision"`
	Score      float64        `json:"score"`
	Degraded   bool           `json:"degraded"`
	Findings   []string       `json:"findings"`
	Signals    []SignalRecord `json:"signals"`
	ConfigHash string         `json:"config_hash"`
	// Unheard are the providers that could see a watched fact and had not been heard.
	Unheard []string `json:"unheard,omitempty"`
	// Overturned marks a veto that replaces an allow. The allow may not be in
	// the log, and records stored before this field existed lack it.
	Overturned bool `json:"overturned,omitempty"`
}

// SignalRecord is one provider's part in a VerdictRecord.
type SignalRecord struct {
	Provider string   `json:"provider"`
	Source   string   `json:"source"`
	Weight   float64  `json:"weight"`
	Score    *float64 `json:"score,omitempty"`
	Reason   string   `json:"reason,omitempty"`
	// Findings are the bad facts that this provider reported itself. Its
	// score also reflects what only the others could see.
	Findings []string `json:"findings,omitempty"`
}

// FeedbackRecord is a tenant's word on how a verification turned out.
type FeedbackRecord struct {
	ID      string `json:"id"`
	Tenant  string `json:"tenant"`
	Outcome string `json:"outcome"`
}

// HoldRecord is a hold's start or its end.
type HoldRecord struct {
	ID        string    `json:"id"`
	Tenant    string    `json:"tenant"`
	Feature   string    `json:"feature"`
	Country   string    `json:"country"`
	HeldUntil time.Time `json:"held_until,omitzero"`
	Decision  string    `json:"decision,omitempty"`
	Cause     string    `json:"cause,omitempty"`
}

// OperatorRecord is something done through the operator API.
type OperatorRecord struct {
	Operator string `json:"operator"` // the token's name
	Action   string `json:"action"`   // such as "breaker.open"
	Reason   string `json:"reason"`
	Provider string `json:"provider,omitempty"`
	Country  string `json:"country,omitempty"`
	Tenant   string `json:"tenant,omitempty"`
	Target   string `json:"target,omitempty"` // an id or an endpoint's name
}

// ConfigRecord is one process loading a config.
type ConfigRecord struct {
	ConfigHash string   `json:"config_hash"`
	Process    string   `json:"process"`
	Version    string   `json:"version"`
	Changes    []string `json:"changes,omitempty"`
}
