// Package holds keeps each verdict that is not final until it is: by a recheck
// once the providers are back, by an operator, or by running out of time.
//
// A hold is a job with its own copy of the order and the verdict, so the
// retention of verdicts never touches it.
package holds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/node"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
)

const kind = "hold"

// state is a hold's job.
type state struct {
	Order   *verdicts.Order `json:"order"`
	Verdict json.RawMessage `json:"verdict"`
	Until   time.Time       `json:"until"`
	// WaitingFor are the providers whose outage this is. With none, asking
	// again would change nothing.
	WaitingFor []string `json:"waiting_for,omitempty"`
	// Held is set once any revision has had the decision hold.
	Held     bool `json:"held,omitempty"`
	Rechecks int  `json:"rechecks,omitempty"`
	// Unannounced is set while the copy is a revision of the hold's own making
	// that not everyone has been told of.
	Unannounced bool `json:"unannounced,omitempty"`

	kept *verdicts.Revision
}

func readState(j *jobs.Job) (*state, error) {
	s := &state{}
	err := json.Unmarshal(j.State, s)
	if err == nil && (s.Order == nil || s.Order.Plan == nil) {
		err = errors.New("no order")
	}
	if err == nil {
		s.kept, err = verdicts.ReadRevision(s.Verdict, s.Order.BodyHash)
	}
	if err != nil {
		return nil, fmt.Errorf("read a hold: %w", err)
	}
	return s, nil
}

func (s *state) keep(r *verdicts.Revision) {
	s.kept, s.Verdict = r, r.JSON
	s.Held = s.Held || r.Decision == string(fusion.Hold)
}

func (s *state) writeTo(j *jobs.Job, wait time.Duration) (err error) {
	if j.Due = time.Now().Add(wait); j.Due.After(s.Until) && s.Until.After(time.Now()) {
		j.Due = s.Until
	}
	j.State, err = wire.Marshal(s)
	return err
}

// Keeper reads and writes holds, in any role.
type Keeper struct {
	env  *node.Env
	jobs *jobs.Store
}

// NewKeeper opens the store of holds.
func NewKeeper(ctx context.Context, env *node.Env, store *jobs.Store) (*Keeper, error) {
	return &Keeper{env: env, jobs: store}, store.Prepare(ctx, kind)
}

// Expiry is when an order's hold runs out.
func Expiry(o *verdicts.Order) time.Time { return verdicts.Stamp(o.Received.Add(o.Plan.HoldFor)) }

// Keep stores a copy of r, before r itself is stored. It returns the copy that
// stands, which is another if an earlier attempt got this far, or jobs.ErrFull.
func (k *Keeper) Keep(ctx context.Context, o *verdicts.Order, r *verdicts.Revision, waitingFor []string) (*verdicts.Revision, error) {
	s := &state{Order: o, Until: Expiry(o), WaitingFor: waitingFor}
	s.keep(r)
	job := jobs.Job{Kind: kind, Key: o.Key()}
	if err := s.writeTo(&job, firstPause); err != nil {
		return nil, err
	}
	err := k.jobs.Create(ctx, job)
	if errors.Is(err, jobs.ErrExists) {
		err = k.jobs.Modify(ctx, kind, "", job.Key, func(j *jobs.Job) (err error) {
			if s, err = readState(j); err != nil {
				return err
			}
			if r.Revision > s.kept.Revision {
				s.keep(r)
				s.WaitingFor = waitingFor
			}
			return s.writeTo(j, firstPause)
		})
	}
	if err != nil {
		return nil, err
	}
	return s.kept, k.recordPlaced(ctx, s)
}

// Find gives a hold's copy of its verdict, or bus.ErrNotFound.
func (k *Keeper) Find(ctx context.Context, key string) (*verdicts.Revision, error) {
	s, err := k.get(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.kept, nil
}

func (k *Keeper) get(ctx context.Context, key string) (*state, error) {
	job, err := k.jobs.Get(ctx, kind, "", key)
	if errors.Is(err, jobs.ErrNotFound) {
		return nil, bus.ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	return readState(&job)
}

// stored reads the verdict stream's newest revision of a hold, or nil.
func (k *Keeper) stored(ctx context.Context, s *state) (*verdicts.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	r, err := verdicts.Latest(ctx, k.env.Bus, s.Order.Key())
	if errors.Is(err, bus.ErrNotFound) {
		return nil, nil
	}
	return r, err
}

// inLane reports whether a fuser is still at work on the order. Until it is
// done, the first verdict and any late veto are that fuser's to publish.
func (k *Keeper) inLane(ctx context.Context, o *verdicts.Order) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	_, err := k.env.Bus.Last(ctx, bus.LaneStream(o.Class), bus.LaneSubject(o.Class, o.Key()))
	if errors.Is(err, bus.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// settled is the revision after r that keeps its status and ends the wait.
func settled(o *verdicts.Order, r *verdicts.Revision, decision fusion.Decision, cause string) (*verdicts.Revision, error) {
	v := r.Verdict
	v.Revision++
	v.Cause, v.Decision, v.Final = cause, string(decision), true
	v.DecidedAt, v.HeldUntil = verdicts.Now(), time.Time{}
	return verdicts.NewRevision(o, v)
}

func (k *Keeper) recordPlaced(ctx context.Context, s *state) error {
	if s.kept.Decision != string(fusion.Hold) {
		return nil
	}
	return k.record(ctx, s, bus.TypeHoldPlaced, bus.HoldRecord{HeldUntil: s.Until})
}

func (k *Keeper) recordSettled(ctx context.Context, s *state) error {
	if !s.Held {
		return nil
	}
	return k.record(ctx, s, bus.TypeHoldSettled, bus.HoldRecord{Decision: s.kept.Decision, Cause: s.kept.Cause})
}

func (k *Keeper) record(ctx context.Context, s *state, recordType string, r bus.HoldRecord) error {
	o := s.Order
	r.ID, r.Tenant, r.Feature, r.Country = o.ID, o.Tenant, o.Plan.Feature, o.Country
	id := bus.Hash(recordType, o.Tenant, o.ID, o.Received.UTC().Format(time.RFC3339Nano))
	return k.env.Bus.Record(ctx, id, recordType, s.kept.DecidedAt, r)
}
