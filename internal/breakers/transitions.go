package breakers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// reconcileEvery is how often each process compares what it knows with the record stream.
const reconcileEvery = 15 * time.Second

// transitionLog is the breakers' part of the record stream: a subject for each key,
// on which generations only rise.
type transitionLog struct{ bus *bus.Bus }

func decodeTransition(header nats.Header, data []byte) (health.Transition, error) {
	var record bus.Record
	if err := bus.RecordFormat.Decode(header, data, &record); err != nil {
		return health.Transition{}, err
	}
	var fields records.Transition
	if err := json.Unmarshal(record.Fields, &fields); err != nil {
		return health.Transition{}, fmt.Errorf("decode a transition: %w", err)
	}
	t := fields.Restore(record.OccurredAt)
	return t, checkKey(t.Key)
}

func encodeTransition(t health.Transition) (*nats.Msg, error) {
	// The time keeps ids apart when every stream was lost and generations start again.
	id := fmt.Sprintf("breaker/%s/%d/%d", t.Key, t.Generation, t.At.UnixMicro())
	record, err := bus.NewRecord(id, records.TypeTransition, t.At, records.TransitionOf(t))
	if err != nil {
		return nil, err
	}
	return bus.RecordFormat.Encode(bus.TransitionSubject(t.Provider, t.Country), record)
}

// last gives a subject's newest transition and its sequence. The transition
// has generation zero if there is none, or none that can be read.
func (log transitionLog) last(ctx context.Context, subject string) (health.Transition, uint64, error) {
	msg, err := log.bus.Last(ctx, bus.StreamRecords, subject)
	if errors.Is(err, bus.ErrNotFound) {
		return health.Transition{}, 0, nil
	}
	if err != nil {
		return health.Transition{}, 0, err
	}
	if t, err := decodeTransition(msg.Header, msg.Data); err == nil {
		return t, msg.Sequence, nil
	}
	return health.Transition{}, msg.Sequence, nil
}

// publish stores t unless its generation is there already, and says whether it
// did. It keeps trying until ctx ends.
func (log transitionLog) publish(ctx context.Context, t health.Transition) (stored bool, err error) {
	msg, err := encodeTransition(t)
	if err != nil {
		return false, err
	}
	for {
		err := bus.Persist(ctx, func(ctx context.Context) error {
			last, seq, err := log.last(ctx, msg.Subject)
			if err != nil || last.Generation >= t.Generation {
				return err
			}
			if t.Generation > last.Generation+1 {
				if err := log.recordGap(ctx, last, t); err != nil {
					return err
				}
			}
			_, err = log.bus.Put(ctx, msg, seq)
			stored = err == nil
			return err
		})
		if !errors.Is(err, bus.ErrConflict) {
			return stored, err
		}
	}
}

// recordGap says that the stream lacks the transitions between last and next.
// It gives no count, since the auditor may have read them before they were lost.
func (log transitionLog) recordGap(ctx context.Context, last, next health.Transition) error {
	id := fmt.Sprintf("gap/%s/%d/%d/%d", next.Key, last.Generation, next.Generation, next.At.UnixMicro())
	return log.bus.Record(ctx, id, records.TypeGap, next.At, records.TransitionGap{
		Cause: "transitions_lost", After: last.At.UTC(), Provider: next.Provider, Country: next.Country,
	})
}

// reconcile publishes those of the known transitions that the stream has lost, and
// returns the published ones that should replace what is known. Since every
// process does so, the highest generation that anyone remembers prevails.
func (log transitionLog) reconcile(ctx context.Context, known map[health.Key]health.Transition) ([]health.Transition, error) {
	ctx, cancel := context.WithTimeout(ctx, reconcileEvery)
	defer cancel()
	published, err := log.all(ctx)
	if err != nil {
		return nil, err
	}
	for key, t := range known {
		if t.Generation > published[key].Generation {
			if _, err := log.publish(ctx, t); err != nil {
				return nil, err
			}
		}
	}
	var newer []health.Transition
	for key, t := range published {
		if t.Supersedes(known[key]) {
			newer = append(newer, t)
		}
	}
	return newer, nil
}

func (log transitionLog) all(ctx context.Context) (map[health.Key]health.Transition, error) {
	var info *jetstream.StreamInfo
	err := bus.Persist(ctx, func(ctx context.Context) error {
		// Info writes to its handle, so the shared one will not do.
		stream, err := log.bus.JS.Stream(ctx, bus.StreamRecords)
		if err == nil {
			info, err = stream.Info(ctx, jetstream.WithSubjectFilter(bus.SubjectTransitions))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list the breakers: %w", err)
	}
	all := map[health.Key]health.Transition{}
	for subject := range info.State.Subjects {
		err := bus.Persist(ctx, func(ctx context.Context) error {
			t, _, err := log.last(ctx, subject)
			if t.Generation > 0 {
				all[t.Key] = t
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (log transitionLog) recordProbe(ctx context.Context, p health.Probe) error {
	return log.bus.Record(ctx, fmt.Sprintf("probe/%s/%x", p.Key, p.Lease), records.TypeProbe, p.At, records.Probe{
		Provider: p.Provider, Country: p.Country, Result: p.Result, LatencyMS: p.Latency.Milliseconds(),
		Successes: p.Successes, Needed: p.Needed, Drill: p.Drill, Detail: p.Detail,
	})
}
