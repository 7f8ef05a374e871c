package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	stateBucket = "STATE"
	// statePrefix and a key make a subject of StreamState.
	statePrefix   = "$KV." + stateBucket + "."
	stateSubjects = statePrefix + ">"
)

// setUpState makes the state bucket, with at least so many replicas.
func (b *Bus) setUpState(ctx context.Context, replicas int) error {
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	stream, err := b.JS.Stream(ctx, StreamState)
	if err == nil {
		replicas = max(replicas, stream.CachedInfo().Config.Replicas)
	} else if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("set up bucket %s: %w", stateBucket, err)
	}
	state, err := b.JS.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: stateBucket, Replicas: max(1, replicas)})
	if err != nil {
		return fmt.Errorf("set up bucket %s: %w", stateBucket, err)
	}
	if b.State == nil { // set only once: the handle stays valid, and other goroutines use it
		b.State = notedState{state, b}
	}
	return nil
}

// ReadState decodes a value of the state bucket, and gives its revision: 0 if there is none.
// The bucket's leader answers, so it sees every confirmed write.
func (b *Bus) ReadState(ctx context.Context, key string, v any) (revision uint64, _ error) {
	msg, err := b.PeekLast(ctx, StreamState, statePrefix+key)
	if errors.Is(err, ErrNotFound) {
		return 0, nil
	}
	if err != nil || len(msg.Data) == 0 { // it was deleted
		return 0, err
	}
	return msg.Seq, json.Unmarshal(msg.Data, v)
}

// getState is ReadState from any replica. It works during an election, and may give an older value.
func (b *Bus) getState(ctx context.Context, key string, v any) (revision uint64, _ error) {
	entry, err := b.State.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return entry.Revision(), json.Unmarshal(entry.Value(), v)
}

// WriteState replaces a value if it still has that revision, and otherwise returns ErrConflict.
func (b *Bus) WriteState(ctx context.Context, key string, v any, revision uint64) error {
	value, err := json.Marshal(v)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	if revision == 0 {
		_, err = b.State.Create(ctx, key, value)
	} else {
		_, err = b.State.Update(ctx, key, value, revision)
	}
	if errors.Is(err, jetstream.ErrKeyExists) {
		return ErrConflict
	}
	return err
}

// notedState is the state bucket, with the outcome of its writes noted as Append's are.
type notedState struct {
	jetstream.KeyValue
	bus *Bus
}

func (s notedState) noted(revision uint64, err error) (uint64, error) {
	refusal, refused := errors.AsType[*jetstream.APIError](err)
	if !refused || refusal.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequenceConstant {
		s.bus.noteWrite(stateSubjects, err)
	}
	return revision, err
}

func (s notedState) Put(ctx context.Context, key string, value []byte) (uint64, error) {
	return s.noted(s.KeyValue.Put(ctx, key, value))
}

func (s notedState) Create(ctx context.Context, key string, value []byte, options ...jetstream.KVCreateOpt) (uint64, error) {
	return s.noted(s.KeyValue.Create(ctx, key, value, options...))
}

func (s notedState) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	return s.noted(s.KeyValue.Update(ctx, key, value, revision))
}
