package breakers

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

const snapshotKey = "health.snapshot"

var stateFormat = bus.Format{Name: "health snapshot", Newest: 1}

// state is everything that follows from the outcome stream up to a position.
//
// It is stored as gzipped JSON in two places: every few seconds in the state
// bucket, for the next consumer, and now and then in the stream itself, as a
// checkpoint from which a replay can start once older entries have expired.
type state struct {
	Format   int          `json:"format"`
	Position bus.Position `json:"position"`
	// At is when the entry at Position was stored.
	At time.Time `json:"at"`
	// Checkpointed is when the last checkpoint was.
	Checkpointed time.Time       `json:"checkpointed,omitzero"`
	Machine      *health.Machine `json:"machine"`
	Anomalies    anomalies       `json:"watch"`
	// Inconclusive counts the inconclusive probes since each key's last transition.
	Inconclusive map[string]int `json:"inconclusive"`
}

func newState() *state {
	return &state{Format: stateFormat.Written(), Machine: &health.Machine{}, Anomalies: newAnomalies(), Inconclusive: map[string]int{}}
}

// maxInconclusive keeps a flood of bad numbers at a half-open breaker out of
// the audit log, which is for ever.
const maxInconclusive = 10

// effects are what an entry gives the consumer to publish, in this order.
type effects struct {
	probes      []health.Probe
	transitions []health.Transition
	conditions  []records.Condition
	refusal     string
}

func (e effects) any() bool { return len(e.probes)+len(e.transitions)+len(e.conditions) > 0 }

func (s *state) apply(msg bus.Message, e Entry) effects {
	s.Position, s.At = msg.Position, msg.Time.UTC()
	if msg.Subject == SubjectCheckpoints {
		s.Checkpointed = s.At
	}
	s.Machine.Advance(msg.Seq, msg.Time)
	out := effects{refusal: e.ApplyTo(s.Machine)}
	probes, transitions := s.Machine.Drain()
	for _, p := range probes {
		if p.Result == health.ProbeInconclusive {
			if s.Inconclusive[p.String()]++; s.Inconclusive[p.String()] > maxInconclusive {
				continue
			}
		}
		out.probes = append(out.probes, p)
	}
	for _, t := range transitions {
		delete(s.Inconclusive, t.String())
	}
	out.transitions = transitions
	out.conditions = s.Anomalies.apply(s.At, e, s.Machine.Settings())
	return out
}

func compress(data []byte) []byte {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	_, _ = w.Write(data) // a bytes.Buffer takes everything
	_ = w.Close()
	return buf.Bytes()
}

func decodeState(data []byte) (*state, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("read a health snapshot: %w", err)
	}
	s := newState()
	if err := json.NewDecoder(r).Decode(s); err != nil {
		return nil, fmt.Errorf("read a health snapshot: %w", err)
	}
	if err := stateFormat.Check(s.Format); err != nil {
		return nil, err
	}
	return s, nil
}

// Checkpoint is the breakers as they were at one position of the outcome stream.
type Checkpoint struct {
	Position bus.Position
	// At is when the entry at Position was stored.
	At      time.Time
	Machine *health.Machine
}

// DecodeCheckpoint reads a message on [SubjectCheckpoints].
func DecodeCheckpoint(data []byte) (*Checkpoint, error) {
	s, err := decodeState(data)
	if err != nil {
		return nil, err
	}
	return &Checkpoint{Position: s.Position, At: s.At, Machine: s.Machine}, nil
}

// loadState gives the snapshot, or else the last checkpoint, or else the state
// before the stream's first entry. It fails only when ctx ends.
func (c *Consumer) loadState(ctx context.Context) (*state, error) {
	b := c.deps.Bus
	sources := []func(context.Context) ([]byte, error){
		func(ctx context.Context) ([]byte, error) {
			stored, err := b.State.Get(ctx, snapshotKey)
			if errors.Is(err, jetstream.ErrKeyNotFound) {
				return nil, bus.ErrNotFound
			}
			if err != nil {
				return nil, err
			}
			return stored.Value(), nil
		},
		func(ctx context.Context) ([]byte, error) {
			stored, err := b.Last(ctx, bus.StreamOutcomes, SubjectCheckpoints)
			if err != nil {
				return nil, err
			}
			return stored.Data, nil
		},
	}
	for _, read := range sources {
		var data []byte
		err := bus.Persist(ctx, func(ctx context.Context) (err error) {
			data, err = read(ctx)
			return err
		})
		if errors.Is(err, bus.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		s, err := decodeState(data)
		if err == nil {
			return s, nil
		}
		c.deps.Log.Warn("a health snapshot is unreadable, so an earlier one is used", "err", err)
	}
	return newState(), nil
}
