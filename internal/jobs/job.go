// Package jobs is a durable timer. Holds, calls and deliveries are all
// jobs: a state that is kept on NATS, and a time at which to look at it again.
//
// A job is one message on a subject of its own, and every change to it is a
// compare-and-set. A runner claims a job by writing its own name into it, and
// holds it by the rules of package lease while the handler runs. So a handler runs
// at least once for each due time, and no two run at once unless a runner is cut
// off from NATS.
//
// Each kind has its own stream and its own bound. Store and Runner are safe for
// concurrent use.
package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	// ErrExists means that a job with the same kind, queue and key is stored.
	ErrExists = errors.New("job exists")
	// ErrNotFound means that no such job is stored.
	ErrNotFound = errors.New("job not found")
	// ErrChanged means that the job was changed or deleted after it was read.
	ErrChanged = errors.New("job changed since it was read")
	// ErrFull means that the store takes no new job of this kind, or of this owner, for now.
	// Stored jobs can still be updated and finished.
	ErrFull = errors.New("job store is full")
	// ErrSkipWrite is how a change tells Modify that the job needs no write.
	ErrSkipWrite = errors.New("job needs no write")
)

// Job is a state, and the time at which its kind's handler is next run on it.
type Job struct {
	// Kind names the handler: lower-case letters, digits and hyphens.
	Kind string
	// Queue groups the jobs that share seats. Any text, or none.
	Queue string
	// Key is unique within the queue. Any text; it never appears in a subject.
	Key string
	// Owner is whom the job is for. Within a queue, owners take turns among the
	// jobs that are due, and each has its share of the kind: see Store.ShareAmong.
	// Only a hash is stored, so a job that is read has it
	// empty, and keeps its owner unless this is set again.
	Owner string
	// Due is when to run the handler. The zero time means now.
	Due time.Time
	// WaitsFor names gates, any of which can let the job run before Due: see
	// Options.Gate. The names are stored as they are, so they must be short, on
	// one line, and free of personal data. Like Due, it stays until it is changed.
	WaitsFor []string
	// Attempts counts the runs begun, the current one included. The runner keeps it.
	Attempts int
	// State is the handler's own. It is stored byte for byte.
	State json.RawMessage
	// Format is the version of State, and is stored whenever State is. Zero means
	// 1. A release that does not read it leaves the job alone: see Store.Declare.
	Format int
	// Revision is what Update compares.
	Revision uint64

	lease     leaseState
	failures  int    // handler errors in a row
	ownerHash string // as stored

	// These are set only in the job that a handler is given.
	claim   *claim
	started func()
}

// StateOf decodes a job's State from JSON.
func StateOf[T any](j *Job) (state T, err error) {
	if err := json.Unmarshal(j.State, &state); err != nil {
		return state, fmt.Errorf("decode the state of a job of kind %s: %w", j.Kind, err)
	}
	return state, nil
}

// Started tells the runner that the handler has passed the limit that it waited for: see
// Options.SeatUntilStarted. Any goroutine may call it, any number of times.
func (j *Job) Started() {
	if j.started != nil {
		j.started()
	}
}

// Running reports whether a runner had the job when it was read. An Update would drop that run's result.
func (j *Job) Running() bool { return j.lease.holder != "" }

// adopt takes from a handler's job all that the handler may change.
func (j *Job) adopt(from *Job) {
	j.Owner, j.Due, j.WaitsFor, j.State = from.Owner, from.Due, slices.Clone(from.WaitsFor), slices.Clone(from.State)
	j.Format = from.Format
}

// Save stores Owner, Due, WaitsFor, State and Format from inside a handler, which
// keeps its claim. Call it before an effect that a later run must know about. It
// returns ErrChanged if the job was updated from outside: the handler should
// return that error.
func (j *Job) Save(ctx context.Context) error {
	if j.claim == nil {
		return errors.New("save a job outside its handler")
	}
	return j.claim.save(ctx, j)
}

// leaseState says who is running a job.
type leaseState struct {
	// holder is unique to one run, and empty while the job waits.
	holder string
	// superseded marks an update from outside during the run. It lets the holder
	// tell such an update from a write of its own that went unconfirmed.
	superseded bool
	// renewed is the revision of the holder's last write, if others have written
	// since. Their updates must not count as renewals, or a dead holder's lease
	// would never expire.
	renewed uint64
}

// renewal is the revision that its holder last wrote, or zero if the job waits.
func (j *Job) renewal() uint64 {
	if j.lease.holder == "" {
		return 0
	}
	return cmp.Or(j.lease.renewed, j.Revision)
}
