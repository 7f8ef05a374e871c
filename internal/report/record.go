package report

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/records"
)

// record is a line of the log, valid until the next is read.
type record []byte

// recordType needs no parsing: it is the fourth member, after a number and two times.
func (r record) recordType() string {
	_, rest, _ := bytes.Cut(r, []byte(`,"type":"`))
	name, _, _ := bytes.Cut(rest, []byte(`"`))
	return string(name)
}

// decode fills what it can: another type's field may share a name with v's.
func (r record) decode(v any) error {
	err := json.Unmarshal(r, v)
	if _, mismatch := errors.AsType[*json.UnmarshalTypeError](err); mismatch {
		return nil
	}
	return err
}

// header is the members that every record has.
type header struct {
	Index      int64     `json:"index"`
	Time       time.Time `json:"time"`
	OccurredAt time.Time `json:"occurred_at"`
}

type verdict struct {
	header
	records.Verdict
}

// verificationKey names a verification across its revisions.
type verificationKey struct{ tenant, id string }

// scan hands use each record of a time range, until it fails or ctx ends.
func scan(ctx context.Context, log *audit.Log, from, to time.Time, use func(record) error) error {
	for line, err := range log.Records(from, to) {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if err := use(line); err != nil {
			return err
		}
	}
	return nil
}

// rawID is a verdict's id up to its first quote, escaped or not.
func (r record) rawID() []byte {
	_, rest, _ := bytes.Cut(r, []byte(`,"id":"`))
	id, _, _ := bytes.Cut(rest, []byte(`"`))
	return id
}
