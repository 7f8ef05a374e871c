package deliver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// endpointState is what the fleet knows to be wrong with an endpoint. The zero value
// is a healthy one.
type endpointState struct {
	FailingSince  time.Time `json:"failing_since,omitzero"`
	DisabledSince time.Time `json:"disabled_since,omitzero"`
	Error         string    `json:"error,omitempty"`
	// FullSince is set while the backlog is at its bound, DroppingSince while the
	// dead letters are at theirs.
	FullSince     time.Time `json:"full_since,omitzero"`
	DroppingSince time.Time `json:"dropping_since,omitzero"`
	// EnabledAt tells every fuser that an operator wants it tried now.
	EnabledAt time.Time `json:"enabled_at,omitzero"`
}

func (s endpointState) disabled() bool { return !s.DisabledSince.IsZero() }
func (s endpointState) failing() bool  { return !s.FailingSince.IsZero() }

func (s *endpointState) fail(why string) {
	if !s.failing() && !s.disabled() {
		s.FailingSince, s.Error = time.Now().UTC(), why
	}
}

func (s *endpointState) succeed() {
	if s.failing() {
		s.FailingSince, s.Error = time.Time{}, ""
	}
}

func (s *endpointState) disable(why string) {
	if !s.disabled() {
		s.FailingSince, s.DisabledSince, s.Error = time.Time{}, time.Now().UTC(), why
	}
}

func (s *endpointState) enable() {
	s.FailingSince, s.DisabledSince, s.Error, s.EnabledAt = time.Time{}, time.Time{}, "", time.Now().UTC()
}

func setOnce(since *time.Time) {
	if since.IsZero() {
		*since = time.Now().UTC()
	}
}

func (s endpointState) name() string {
	switch {
	case s.disabled():
		return StateDisabled
	case s.failing():
		return StateFailing
	}
	return StateOK
}

const (
	statesKey = "deliver.standings" // as the first release named it
	// replicaLag is how long a read may fail to show our own write.
	replicaLag = 2 * time.Second
)

// stateStore is this process's copy of every endpoint's state. They change
// rarely, so they share one key in the state bucket.
type stateStore struct {
	bus    *bus.Bus
	latest atomic.Pointer[storedStates]
}

type storedStates struct {
	Endpoints map[string]endpointState `json:"endpoints"` // by stateKey
	revision  uint64
	writtenAt time.Time // if this process wrote it
}

func (s *stateStore) of(e *endpoint) endpointState { return s.latest.Load().Endpoints[e.stateKey] }

func (s *stateStore) refresh(ctx context.Context) error {
	_, err := s.read(ctx)
	return err
}

func (s *stateStore) read(ctx context.Context) (*storedStates, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	before, stored := s.latest.Load(), &storedStates{}
	entry, err := s.bus.State.Get(ctx, statesKey)
	if err == nil {
		stored.revision, err = entry.Revision(), json.Unmarshal(entry.Value(), stored)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, fmt.Errorf("read the endpoints' states: %w", err)
	}
	if before != nil && stored.revision < before.revision && time.Since(before.writtenAt) < replicaLag {
		return before, nil
	}
	// If this process has written the states since the read began, its copy is newer.
	s.latest.CompareAndSwap(before, stored)
	return stored, nil
}

// change applies edit to one endpoint's state, and says whether it did anything.
func (s *stateStore) change(ctx context.Context, e *endpoint, edit func(*endpointState)) (bool, error) {
	return s.rewrite(ctx, func(all map[string]endpointState) {
		one := all[e.stateKey]
		edit(&one)
		all[e.stateKey] = one
	})
}

// rewrite applies edit to all the states by compare-and-set, again after a conflict.
// A healthy endpoint's state is not stored.
func (s *stateStore) rewrite(ctx context.Context, edit func(map[string]endpointState)) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*bus.AttemptTimeout)
	defer cancel()
	for {
		old, err := s.read(ctx)
		if err != nil {
			return false, err
		}
		next := &storedStates{Endpoints: map[string]endpointState{}}
		maps.Copy(next.Endpoints, old.Endpoints)
		edit(next.Endpoints)
		maps.DeleteFunc(next.Endpoints, func(_ string, one endpointState) bool { return one == endpointState{} })
		if maps.Equal(next.Endpoints, old.Endpoints) {
			return false, nil
		}
		value, err := json.Marshal(next)
		if err != nil {
			return false, err
		}
		if next.revision, err = s.bus.State.Update(ctx, statesKey, value, old.revision); err == nil {
			next.writtenAt = time.Now()
			s.latest.Store(next)
			return true, nil
		}
		if _, conflict := errors.AsType[*jetstream.APIError](err); !conflict || !bus.Pause(ctx, 5*time.Millisecond) {
			return false, fmt.Errorf("store the endpoints' states: %w", err)
		}
	}
}
