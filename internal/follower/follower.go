// Package follower copies a stream into a store on the local disk, each message
// once and in order. The auditor and the archivist are both built on it.
//
// The store takes each batch together with its position in the stream, so after a
// crash the copy goes on from exactly there. Where the stream has lost messages,
// the store is given a gap in their place.
package follower

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/disk"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	maxBatch     = 1000
	linger       = 25 * time.Millisecond // how long a message waits for others to share its batch
	retryPause   = 250 * time.Millisecond
	drainTimeout = 2 * time.Second
)

// Store is where messages go, as values of type T. One goroutine calls its methods. After
// an error from one of them, the follower starts again from Position.
type Store[T any] interface {
	// Position is the one that was last committed.
	Position() Position
	// Decode reads a message. One that it cannot read becomes a gap, unless the error
	// is bus.ErrNewerFormat, which halts the follower.
	Decode(bus.Message) (T, error)
	// Commit stores the entries and the position, all or nothing.
	Commit(ctx context.Context, entries []Entry[T], to Position) error
	// Check is called before the first read, and then every Options.CheckEvery.
	Check(context.Context) error
}

// Entry is a message's value, or else a gap.
type Entry[T any] struct {
	Value T
	Gap   *records.Gap
	// Time is when the stream stored the message, or the first one after the gap.
	Time time.Time
}

// Options say what is followed, and by whom.
type Options struct {
	Bus    *bus.Bus
	Stream string
	// Role names the follower in its errors and its log, such as "auditor".
	Role string
	Log  *slog.Logger
	// Dir is the store's folder, on the disk that must not fill.
	Dir        string
	CheckEvery time.Duration
	Metrics    prometheus.Registerer
	// MetricPrefix is such as "fuseline_audit_".
	MetricPrefix string
	// CommitBeforeGap is for a store that goes over all that it has when it meets a gap.
	CommitBeforeGap bool
	// Tidy, if set, is called after each check that found nothing wrong.
	Tidy func(context.Context)
	// Backlog, if set, gives the lag to show while the follower is halted.
	Backlog func(context.Context) (bus.Backlog, error)
}

// Follower keeps one store up to date. Only Run may not be called concurrently.
type Follower[T any] struct {
	Options
	// Disk measures the disk. Tests replace it.
	Disk func() (vfs.DiskUsage, error)

	store    Store[T]
	metrics  *metrics
	halted   atomic.Pointer[Halt] // nil while all is well
	progress progress
	unstored unstored
}

// Halt is a reason to take no messages. Unlike an outage of NATS, it makes the process unready.
type Halt struct{ Err error }

// Haltf makes a Halt as fmt.Errorf makes an error.
func Haltf(format string, args ...any) *Halt { return &Halt{fmt.Errorf(format, args...)} }

func (h *Halt) Error() string { return h.Err.Error() }
func (h *Halt) Unwrap() error { return h.Err }

// ErrStarting is what Halted gives until the store is first up to date.
var ErrStarting = Haltf("starting")

// New makes a follower that is halted until it runs.
func New[T any](o Options, store Store[T]) *Follower[T] {
	f := &Follower[T]{Options: o, store: store}
	f.progress.init()
	f.Disk = func() (vfs.DiskUsage, error) { return disk.Usage(o.Dir) }
	f.halted.Store(ErrStarting)
	f.metrics = newMetrics(o, f.Halted)
	return f
}

// Halted says why the store is not being kept up to date, if it is not.
func (f *Follower[T]) Halted() error {
	if h := f.halted.Load(); h != nil {
		return h
	}
	return nil
}

// SetHalt sets what Halted gives, until the follower next gets on.
func (f *Follower[T]) SetHalt(h *Halt) {
	switch before := f.halted.Swap(h); {
	case h == nil && before != nil:
		f.Log.Info("the store is following its stream", "role", f.Role, "stream", f.Stream)
	case h != nil && (before == nil || before.Error() != h.Error()):
		f.Log.Error("the store is not up to date, and messages wait in the stream", "role", f.Role, "why", h.Error())
	}
}

// Run follows until ctx ends, and then for the moment that it takes to store what
// the stream already holds.
func (f *Follower[T]) Run(ctx context.Context) {
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() {
		defer stop()
		f.CatchUp(work, drainTimeout)
	})()
	for {
		err := f.follow(work)
		if h, isHalt := errors.AsType[*Halt](err); isHalt {
			f.SetHalt(h)
			f.showHaltedLag(work)
		} else {
			f.Log.Debug("following is interrupted", "role", f.Role, "err", err)
		}
		if !bus.Pause(work, retryPause) {
			return
		}
	}
}

// follow works from the stored position until something goes wrong.
func (f *Follower[T]) follow(ctx context.Context) error {
	if err := f.check(ctx, resumeMargin); err != nil && !errors.Is(err, errMoved) {
		return err
	}
	// With a backlog, a halt is lifted only once a batch has been stored.
	if backlog, err := f.measure(ctx); err == nil && backlog.Records == 0 {
		f.SetHalt(nil)
	}
	messages, stop := f.read(ctx)
	defer stop()
	checks := time.Tick(f.CheckEvery)
	for {
		var err error
		select {
		case first, open := <-messages:
			if !open {
				return errMoved
			}
			batch := f.gather(first, messages)
			if err = f.storeBatch(ctx, batch); err == nil {
				f.unstored.drop(len(batch))
			}
		case <-checks:
			if err = f.check(ctx, 0); err == nil && f.Tidy != nil {
				f.Tidy(ctx)
			}
		}
		if err != nil {
			return err
		}
		f.SetHalt(nil)
	}
}

// check looks at the disk, the store and the stream, any of which can change while no message arrives.
func (f *Follower[T]) check(ctx context.Context, diskMargin uint64) error {
	if err := f.checkDisk(diskMargin); err != nil {
		return err
	}
	if err := f.store.Check(ctx); err != nil {
		return err
	}
	return f.checkStream(ctx)
}

// read delivers the stream from the stored position. It closes the channel when
// ctx ends or the stream is replaced.
func (f *Follower[T]) read(ctx context.Context) (_ <-chan bus.Message, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	messages := make(chan bus.Message, maxBatch)
	following := bus.Following{
		Stream: f.Stream, After: f.store.Position().Position,
		Replaced: func(*jetstream.StreamInfo) error { return errMoved },
		Handle: func(m bus.Message) error {
			f.unstored.add(m)
			select {
			case messages <- m:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	}
	go func() {
		defer close(messages)
		_ = f.Bus.Follow(ctx, following) // fails only for the two reasons above
	}()
	return messages, func() {
		cancel()
		for range messages {
		}
		f.unstored.drop(math.MaxInt)
	}
}

// gather makes a batch. It does not linger once it has what a reader waits for.
func (f *Follower[T]) gather(first bus.Message, messages <-chan bus.Message) []bus.Message {
	batch := []bus.Message{first}
	lingered := time.After(linger)
	for len(batch) < maxBatch {
		if wanted := f.progress.wanted.Load(); len(messages) == 0 && first.Seq <= wanted && wanted <= batch[len(batch)-1].Seq {
			break
		}
		select {
		case m, open := <-messages:
			if !open {
				return batch
			}
			batch = append(batch, m)
		case <-f.progress.hurry:
		case <-lingered:
			return batch
		}
	}
	return batch
}

func (f *Follower[T]) commit(ctx context.Context, entries []Entry[T], to Position) error {
	if err := f.checkDisk(0); err != nil {
		return err
	}
	return f.store.Commit(ctx, entries, to)
}
