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

// standing is what the fleet holds against an endpoint. The zero value is nothing.
type standing struct {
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

func (s standing) disabled() bool { return !s.DisabledSince.IsZero() }
func (s standing) failing() bool  { return !s.FailingSince.IsZero() }

func (s *standing) fail(why string) {
	if !s.failing() && !s.disabled() {
		s.FailingSince, s.Error = time.Now().UTC(), why
	}
}

func (s *standing) recover() {
	if s.failing() {
		s.FailingSince, s.Error = time.Time{}, ""
	}
}

func (s *standing) disable(why string) {
	if !s.disabled() {
		s.FailingSince, s.DisabledSince, s.Error = time.Time{}, time.Now().UTC(), why
	}
}

func (s *standing) enable() {
	s.FailingSince, s.DisabledSince, s.Error, s.EnabledAt = time.Time{}, time.Time{}, "", time.Now().UTC()
}

func setOnce(since *time.Time) {
	if since.IsZero() {
		*since = time.Now().UTC()
	}
}

const (
	standingsKey = "deliver.standings"
	// replicaLag is how long a read may fail to show our own write.
	replicaLag = 2 * time.Second
)

// standings is this process's copy of every endpoint's standing. They change
// rarely, so they share one key.
type standings struct {
	bus    *bus.Bus
	latest atomic.Pointer[ledger]
}

type ledger struct {
	Endpoints map[string]standing `json:"endpoints"` // by standingKey
	revision  uint64
	writtenAt time.Time // if this process wrote it
}

func (s *standings) of(e *endpoint) standing {
	if l := s.latest.Load(); l != nil {
		return l.Endpoints[e.standingKey]
	}
	return standing{}
}

func (s *standings) refresh(ctx context.Context) error {
	_, err := s.read(ctx)
	return err
}

func (s *standings) read(ctx context.Context) (*ledger, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	before, l := s.latest.Load(), &ledger{}
	entry, err := s.bus.State.Get(ctx, standingsKey)
	if err == nil {
		l.revision, err = entry.Revision(), json.Unmarshal(entry.Value(), l)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, fmt.Errorf("read the endpoints' standing: %w", err)
	}
	if before != nil && l.revision < before.revision && time.Since(before.writtenAt) < replicaLag {
		return before, nil
	}
	// A write of ours that ended meanwhile is newer.
	s.latest.CompareAndSwap(before, l)
	return l, nil
}

// change applies edit to one endpoint's standing, and says whether it did anything.
func (s *standings) change(ctx context.Context, e *endpoint, edit func(*standing)) (bool, error) {
	return s.rewrite(ctx, func(all map[string]standing) {
		one := all[e.standingKey]
		if edit(&one); one == (standing{}) {
			delete(all, e.standingKey)
		} else {
			all[e.standingKey] = one
		}
	})
}

func (s *standings) rewrite(ctx context.Context, edit func(map[string]standing)) (changed bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*bus.AttemptTimeout)
	defer cancel()
	for {
		old, err := s.read(ctx)
		if err != nil {
			return false, err
		}
		next := &ledger{Endpoints: map[string]standing{}}
		maps.Copy(next.Endpoints, old.Endpoints)
		if edit(next.Endpoints); maps.Equal(next.Endpoints, old.Endpoints) {
			return false, nil
		}
		value, err := json.Marshal(next)
		if err != nil {
			return false, err
		}
		if next.revision, err = s.bus.State.Update(ctx, standingsKey, value, old.revision); err == nil {
			next.writtenAt = time.Now()
			s.latest.Store(next)
			return true, nil
		}
		if _, conflict := errors.AsType[*jetstream.APIError](err); !conflict || !bus.Pause(ctx, 5*time.Millisecond) {
			return false, fmt.Errorf("store the endpoints' standing: %w", err)
		}
	}
}
