// Package auditor is the role that keeps the audit log. It copies the record
// stream into the log, each record once and in order, and serves the log on
// the operator API.
//
// The order of effects is: append to the log, with the position in the stream;
// extend the head on NATS by compare-and-set; release; trim the stream. A crash
// between any two loses nothing, and nothing is signed that another copy of the
// log has contradicted.
package auditor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/node"
)

const (
	maxBatch   = 1000
	linger     = 25 * time.Millisecond // how long a record waits for others to share its sync
	checkEvery = time.Second
	retryAfter = 250 * time.Millisecond
	drainFor   = 2 * time.Second
)

// Folder is where the log is kept within a data folder.
func Folder(dataDir string) string { return filepath.Join(dataDir, "audit") }

// Options say how the role fits into its process.
type Options struct {
	// Standby keeps the process ready while another auditor keeps the log, for
	// a process that has other work and may be one of several.
	Standby bool

	disk func() (vfs.DiskUsage, error) // nil: the real one
}

// Auditor keeps one log.
type Auditor struct {
	env     *node.Env
	log     *audit.Log
	metrics *metrics

	// What tests replace.
	disk      func() (vfs.DiskUsage, error)
	keep      uint64
	trimEvery time.Duration

	halted   atomic.Pointer[halt]         // nil while all is well
	released atomic.Pointer[bus.Position] // how much of the stream readers can see

	// Run's own.
	at        position
	behind    bool // the head on NATS is of more records than this copy has
	trimmed   bus.Position
	trimmedAt time.Time
}

// halt is a reason to take no records. Unlike an outage of NATS, it makes the
// process unready.
type halt struct {
	error
	otherLog bool
}

func haltf(format string, args ...any) *halt { return &halt{error: fmt.Errorf(format, args...)} }

var errStarting = haltf("starting")

// New opens the log in env's data folder, once the disk has room for that.
// Run closes it.
func New(ctx context.Context, env *node.Env, o Options) (_ *Auditor, err error) {
	dir := Folder(env.DataDir)
	a := &Auditor{env: env, disk: o.disk, keep: keepBehind, trimEvery: time.Minute}
	if a.disk == nil {
		a.disk = func() (vfs.DiskUsage, error) { return diskUsage(dir) }
	}
	a.halted.Store(errStarting)
	a.released.Store(&bus.Position{})
	env.Ready.Check("audit log", func() error {
		if h := a.halted.Load(); h != nil && (!o.Standby || !h.otherLog) {
			return h
		}
		return nil
	})
	if err := a.awaitRoomToOpen(ctx); err != nil {
		return nil, err
	}
	if a.log, err = audit.Open(dir, env.Log); err != nil {
		return nil, err
	}
	if a.at, err = decodePosition(a.log.Position()); err != nil {
		return nil, errors.Join(err, a.log.Close())
	}
	a.metrics = newMetrics(a)
	return a, nil
}

// Run keeps the log until ctx ends, and then for the moment that it takes to
// store what the stream already holds.
func (a *Auditor) Run(ctx context.Context) error {
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() {
		defer stop()
		a.catchUp(work, drainFor)
	})
	for {
		err := a.follow(work)
		if h, isHalt := errors.AsType[*halt](err); isHalt {
			a.setHalt(h)
			_, _ = a.measure(work) // for the metrics alone
		} else {
			a.env.Log.Debug("the auditor is interrupted", "err", err)
		}
		if !bus.Pause(work, retryAfter) {
			return a.log.Close()
		}
	}
}

func (a *Auditor) setHalt(h *halt) {
	switch before := a.halted.Swap(h); {
	case h == nil && before != nil:
		a.env.Log.Info("the auditor is taking records", "log", a.log.Head().Log, "records", a.log.Released())
	case h != nil && (before == nil || before.Error() != h.Error()):
		a.env.Log.Error("the auditor is not up to date, and records wait in the stream", "why", h.Error())
	}
}

// follow works from the stored position until something goes wrong.
func (a *Auditor) follow(ctx context.Context) error {
	if err := a.lookAround(ctx, resumeMargin); err != nil && !errors.Is(err, errMoved) {
		return err
	}
	// With a backlog, the first batch shows whether the last halt is over.
	if backlog, err := a.measure(ctx); err == nil && backlog.Records == 0 && !a.behind {
		a.setHalt(nil)
	}
	messages, stop := a.read(ctx)
	defer stop()
	checks := time.NewTicker(checkEvery)
	defer checks.Stop()
	for {
		var err error
		select {
		case first, open := <-messages:
			if !open {
				return errMoved
			}
			err = a.store(ctx, gather(first, messages))
		case <-checks.C:
			err = a.lookAround(ctx, 0)
			a.trim(ctx)
		}
		if err != nil {
			return err
		}
		if !a.behind {
			a.setHalt(nil)
		}
	}
}

// lookAround checks the disk, the head and the stream, any of which can change
// while no record arrives.
func (a *Auditor) lookAround(ctx context.Context, diskMargin uint64) error {
	if err := a.checkDisk(diskMargin); err != nil {
		return err
	}
	if err := a.release(ctx); err != nil {
		return err
	}
	return a.checkStream(ctx)
}

// read delivers the stream from the stored position. It closes the channel when
// ctx ends or the stream is replaced.
func (a *Auditor) read(ctx context.Context) (_ <-chan bus.Message, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	messages := make(chan bus.Message, maxBatch)
	following := bus.Following{
		Stream: bus.StreamRecords, After: a.at.Position,
		Replaced: func(*jetstream.StreamInfo) error { return errMoved },
		Handle: func(m bus.Message) error {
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
		_ = a.env.Bus.Follow(ctx, following) // fails only for the two reasons above
	}()
	return messages, func() {
		cancel()
		for range messages {
		}
	}
}

func gather(first bus.Message, messages <-chan bus.Message) []bus.Message {
	batch := []bus.Message{first}
	timer := time.NewTimer(linger)
	defer timer.Stop()
	for len(batch) < maxBatch {
		select {
		case m, open := <-messages:
			if !open {
				return batch
			}
			batch = append(batch, m)
		case <-timer.C:
			return batch
		}
	}
	return batch
}

// commit appends entries, moves the position with them, and releases them.
func (a *Auditor) commit(ctx context.Context, entries []audit.Entry, gaps []gap, to position) error {
	if a.behind && len(gaps) > 0 {
		return haltf("this copy of the log %s is older than its last checkpoint, and the stream no longer has the records between: %s", a.log.Head().Log, wayOut)
	}
	if err := a.checkDisk(0); err != nil {
		return err
	}
	if err := a.log.Append(entries, to.encode()); err != nil {
		return &halt{error: err}
	}
	a.at = to
	for _, g := range gaps {
		a.metrics.gaps.WithLabelValues(g.Cause).Inc()
		a.env.Log.Warn("the audit log has a gap", "cause", g.Cause, "missing", g.Missing)
	}
	return a.release(ctx)
}

// catchUp waits until readers can see all that the stream holds now, and
// reports whether they can.
func (a *Auditor) catchUp(ctx context.Context, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	backlog, err := a.env.Bus.RecordsAfter(ctx, *a.released.Load())
	if err != nil {
		return false
	}
	for {
		if at := a.released.Load(); at.Epoch == backlog.End.Epoch && at.Seq >= backlog.End.Seq {
			return true
		}
		if h := a.halted.Load(); h != nil && h != errStarting || !bus.Pause(ctx, 5*time.Millisecond) {
			return false
		}
	}
}
