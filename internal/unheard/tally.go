package unheard

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	jobKind = "tally"
	// The fleet has one tally of swap checks, one for each provider that is being
	// given up on, and one for each tenant and minute in which that happened. So
	// none grows with the traffic or with the number of tenants.
	queueSwaps     = "swaps"
	queueProviders = "providers"
	queueMinutes   = "minutes"

	// evaluateEvery is how soon new counts are evaluated.
	evaluateEvery = time.Second
	// maxAdditions is how many additions a tally remembers having taken.
	maxAdditions = 64
)

// tally is a job's state. One of Swaps, Provider and Minute is set, until it
// has made its last report.
type tally struct {
	Swaps    *swapTally     `json:"swaps,omitempty"`
	Provider *providerTally `json:"provider,omitempty"`
	Minute   *minuteTally   `json:"minute,omitempty"`
	// Unsent is stored before it is sent, so that a crash repeats it and loses nothing.
	Unsent *report `json:"unsent,omitempty"`
	// Additions are the latest ids, so that a write that was stored but not
	// confirmed is not counted again when it is retried.
	Additions []string `json:"additions,omitempty"`
}

// report is the condition and the audit records that one evaluation gives.
type report struct {
	ID          string               `json:"id"`
	At          time.Time            `json:"at"`
	Condition   *records.Condition   `json:"condition,omitempty"`
	SwapOutages []records.SwapOutage `json:"swap_outages,omitempty"`
	Unheard     []records.Unheard    `json:"unheard,omitempty"`
}

func (r report) empty() bool { return r.Condition == nil && len(r.SwapOutages)+len(r.Unheard) == 0 }

// evaluate applies the tally's rules, and says when to do so again: zero for never.
func (t *tally) evaluate(now time.Time) (r report, next time.Time) {
	switch {
	case t.Swaps != nil:
		r, next = t.Swaps.evaluate(now)
	case t.Provider != nil:
		r, next = t.Provider.evaluate(now)
	case t.Minute != nil:
		r, next = t.Minute.evaluate(now)
	}
	if next.IsZero() {
		t.Swaps, t.Provider, t.Minute = nil, nil, nil
	}
	return r, next
}

func (t *tally) finished() bool {
	return t.Swaps == nil && t.Provider == nil && t.Minute == nil && t.Unsent == nil
}

// tallies reads and writes the fleet's tallies.
type tallies struct {
	bus   *bus.Bus
	store *jobs.Store
	now   func() time.Time
}

// addition is one fuser's counts for one tally.
type addition struct {
	id, queue, key string
	// due is the latest time at which the tally must then be evaluated.
	due time.Time
	// apply reports whether it changed the tally.
	apply func(*tally) bool
}

// add tries until ctx ends, and counts the addition once.
func (s *tallies) add(ctx context.Context, a addition) error {
	change := func(j *jobs.Job) error {
		err := edit(j, func(t *tally) bool {
			if slices.Contains(t.Additions, a.id) || !a.apply(t) {
				return false
			}
			t.Additions = append(t.Additions[max(0, len(t.Additions)+1-maxAdditions):], a.id)
			return true
		})
		if a.due.Before(j.Due) {
			j.Due = a.due
		}
		return err
	}
	blank := jobs.Job{Kind: jobKind, Queue: a.queue, Key: a.key, Due: a.due, State: []byte("{}")}
	return bus.Persist(ctx, func(ctx context.Context) error { return s.store.ModifyOrCreate(ctx, blank, change) })
}

// handle sends a tally's unsent report, and evaluates it again. It is safe for two
// fusers to run it at once.
func (s *tallies) handle(ctx context.Context, j *jobs.Job) (done bool, err error) {
	t, err := jobs.StateOf[tally](j)
	if err != nil || t.finished() {
		return err == nil, err
	}
	for unsent := t.Unsent; ; {
		if unsent != nil {
			if err := s.send(ctx, unsent); err != nil {
				return false, err
			}
		}
		if unsent, err = s.advance(ctx, j.Queue, j.Key, unsent); err != nil || unsent == nil {
			return false, err
		}
	}
}

// advance forgets the report that was sent, and stores and returns the next, if
// there is one. It writes through the store, because the runner drops a handler's
// own changes whenever a fuser has added counts meanwhile.
func (s *tallies) advance(ctx context.Context, queue, key string, sent *report) (unsent *report, err error) {
	err = s.store.Modify(ctx, jobKind, queue, key, func(j *jobs.Job) error {
		return edit(j, func(t *tally) bool {
			unsent = nil // Modify may call this again
			if t.Unsent != nil && (sent == nil || sent.ID != t.Unsent.ID) {
				return false // another fuser has made it, and the job is due until it is sent
			}
			now := s.now()
			r, next := t.evaluate(now)
			if !r.empty() {
				r.ID, r.At, unsent, next = rand.Text(), now, &r, now
			}
			t.Unsent, j.Due = unsent, next
			return true
		})
	})
	if errors.Is(err, jobs.ErrNotFound) {
		return nil, nil
	}
	return unsent, err
}

// send can be repeated: the auditor keeps one record of each id.
func (s *tallies) send(ctx context.Context, r *report) error {
	if r.Condition != nil {
		if err := s.bus.Raise(ctx, *r.Condition); err != nil {
			return fmt.Errorf("raise %s: %w", r.Condition.Key, err)
		}
	}
	for _, o := range r.SwapOutages {
		if err := s.bus.Record(ctx, bus.Hash(r.ID, o.Country), records.TypeSwapOutage, r.At, o); err != nil {
			return fmt.Errorf("record missed swap checks: %w", err)
		}
	}
	for _, u := range r.Unheard {
		if err := s.bus.Record(ctx, bus.Hash(r.ID, u.Provider, u.Country), records.TypeUnheard, u.Minute, u); err != nil {
			return fmt.Errorf("record an unheard provider: %w", err)
		}
	}
	return nil
}

// edit changes a job's tally, or returns jobs.ErrSkipWrite if change reports false.
func edit(j *jobs.Job, change func(*tally) bool) error {
	t, err := jobs.StateOf[tally](j)
	if err != nil {
		return err
	}
	if !change(&t) {
		return jobs.ErrSkipWrite
	}
	j.State, err = json.Marshal(t)
	return err
}
