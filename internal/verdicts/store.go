package verdicts

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Why a revision was made.
const (
	CauseRequest    = "request"
	CauseRecheck    = "recheck"
	CauseLateAnswer = "late_answer"
	CauseOperator   = "operator"
	CauseExpired    = "expired"
)

const bodyHashHeader = "Fl-Body"

var verdictFormat = bus.Format{Name: "verdict", Newest: 1}

// Revision is one revision of a verdict.
type Revision struct {
	streams.Verdict
	// JSON is the bytes that every reader gets.
	JSON     []byte
	BodyHash string
	// Seq is its place in the verdict stream; zero when it is not there.
	Seq uint64
}

// NewRevision encodes a verdict of an order.
func NewRevision(o *Order, v streams.Verdict) (*Revision, error) {
	data, err := wire.Marshal(&v)
	if err != nil {
		return nil, fmt.Errorf("encode a verdict: %w", err)
	}
	return &Revision{Verdict: v, JSON: data, BodyHash: o.BodyHash}, nil
}

// ReadRevision is the reverse of NewRevision.
func ReadRevision(data []byte, bodyHash string) (*Revision, error) {
	r := &Revision{JSON: data, BodyHash: bodyHash}
	if err := json.Unmarshal(data, &r.Verdict); err != nil {
		return nil, fmt.Errorf("decode a verdict: %w", err)
	}
	return r, nil
}

// Latest reads the newest revision under key, or returns bus.ErrNotFound.
func Latest(ctx context.Context, b *bus.Bus, key string) (*Revision, error) {
	msg, err := b.Last(ctx, bus.StreamVerdicts, bus.VerdictSubject(key))
	if err != nil {
		return nil, err
	}
	if _, err := verdictFormat.Version(msg.Header); err != nil {
		return nil, err
	}
	r, err := ReadRevision(msg.Data, msg.Header.Get(bodyHashHeader))
	if err != nil {
		return nil, err
	}
	r.Seq = msg.Sequence
	return r, nil
}

// Store writes r after the revision at sequence last (zero: as the first),
// trying until ctx ends. It returns bus.ErrConflict if there is a newer one,
// which may be r itself, from an attempt that went unconfirmed.
func Store(ctx context.Context, b *bus.Bus, key string, r *Revision, last uint64) error {
	msg := verdictFormat.NewMsg(bus.VerdictSubject(key), r.JSON)
	msg.Header.Set(bodyHashHeader, r.BodyHash)
	return bus.Persist(ctx, func(ctx context.Context) (err error) {
		r.Seq, err = b.Put(ctx, msg, last)
		return err
	})
}
