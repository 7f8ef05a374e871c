// Package auditor is the role that keeps the audit log. It copies the record
// stream into the log, each record once and in order, and serves the log on
// the operator API.
//
// Each batch goes through four steps, and a crash between any two loses nothing:
//
//  1. It is appended to the log, together with its position in the stream.
//  2. The log's new head is stored on NATS by compare-and-set. This fails if
//     another copy of the log has gone on differently.
//  3. Only then is it released, so that it can be read and signed.
//  4. Much later it is trimmed from the stream.
package auditor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

const (
	maxBatch     = 1000
	linger       = 25 * time.Millisecond // how long a record waits for others to share its sync
	checkEvery   = time.Second
	retryPause   = 250 * time.Millisecond
	drainTimeout = 2 * time.Second
)

// Folder is where the log is kept within a data folder.
func Folder(dataDir string) string { return filepath.Join(dataDir, "audit") }

// Deps are what an auditor works with.
type Deps struct {
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
	DataDir string
	// Standby keeps the process ready while another auditor keeps the log, for
	// a process that has other work and may be one of several.
	Standby bool
}

// Auditor keeps one log.
type Auditor struct {
	Deps
	log     *audit.Log
	metrics *metrics

	// What tests replace.
	disk      func() (vfs.DiskUsage, error)
	keep      uint64
	trimEvery time.Duration

	halted   atomic.Pointer[halt]         // nil while all is well
	released atomic.Pointer[bus.Position] // how much of the stream readers can see

	// Only Run uses these.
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

// New makes an auditor that is not ready yet. Open and Run must follow.
func New(deps Deps) *Auditor {
	a := &Auditor{Deps: deps, keep: keepBehind, trimEvery: time.Minute}
	a.disk = func() (vfs.DiskUsage, error) { return diskUsage(Folder(deps.DataDir)) }
	a.halted.Store(errStarting)
	a.released.Store(&bus.Position{})
	return a
}

// Ready says why the log is not being kept up to date, if it is not.
func (a *Auditor) Ready() error {
	if h := a.halted.Load(); h != nil && (!a.Standby || !h.otherLog) {
		return h
	}
	return nil
}

// Open opens the log in the data folder, once the disk has room for that. Run closes it.
func (a *Auditor) Open(ctx context.Context) (err error) {
	if err := a.awaitRoomToOpen(ctx); err != nil {
		return err
	}
	if a.log, err = audit.Open(Folder(a.DataDir), a.Log); err != nil {
		return err
	}
	if a.at, err = decodePosition(a.log.Position()); err != nil {
		return errors.Join(err, a.log.Close())
	}
	a.metrics = newMetrics(a)
	return nil
}

// Run keeps the log until ctx ends, and then for the moment that it takes to
// store what the stream already holds.
func (a *Auditor) Run(ctx context.Context) error {
	work, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() {
		defer stop()
		a.catchUp(work, drainTimeout)
	})
	for {
		err := a.follow(work)
		if h, isHalt := errors.AsType[*halt](err); isHalt {
			a.setHalt(h)
			_, _ = a.measure(work) // for the metrics alone
		} else {
			a.Log.Debug("the auditor is interrupted", "err", err)
		}
		if !bus.Pause(work, retryPause) {
			return a.log.Close()
		}
	}
}

func (a *Auditor) setHalt(h *halt) {
	switch before := a.halted.Swap(h); {
	case h == nil && before != nil:
		a.Log.Info("the auditor is taking records", "log", a.log.Head().Log, "records", a.log.Released())
	case h != nil && (before == nil || before.Error() != h.Error()):
		a.Log.Error("the auditor is not up to date, and records wait in the stream", "why", h.Error())
	}
}

// follow works from the stored position until something goes wrong.
func (a *Auditor) follow(ctx context.Context) error {
	if err := a.checkState(ctx, resumeMargin); err != nil && !errors.Is(err, errMoved) {
		return err
	}
	// With a backlog, a halt is lifted only once a batch has been stored.
	if backlog, err := a.measure(ctx); err == nil && backlog.Records == 0 && !a.behind {
		a.setHalt(nil)
	}
	messages, stop := a.read(ctx)
	defer stop()
	checks := time.Tick(checkEvery)
	for {
		var err error
		select {
		case first, open := <-messages:
			if !open {
				return errMoved
			}
			err = a.store(ctx, gather(first, messages))
		case <-checks:
			err = a.checkState(ctx, 0)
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

// checkState checks the disk, the head and the stream, any of which can change
// while no record arrives.
func (a *Auditor) checkState(ctx context.Context, diskMargin uint64) error {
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
		_ = a.Bus.Follow(ctx, following) // fails only for the two reasons above
	}()
	return messages, func() {
		cancel()
		for range messages {
		}
	}
}

func gather(first bus.Message, messages <-chan bus.Message) []bus.Message {
	batch := []bus.Message{first}
	lingered := time.After(linger)
	for len(batch) < maxBatch {
		select {
		case m, open := <-messages:
			if !open {
				return batch
			}
			batch = append(batch, m)
		case <-lingered:
			return batch
		}
	}
	return batch
}

// commit appends entries, moves the position with them, and releases them.
func (a *Auditor) commit(ctx context.Context, entries []audit.Entry, gaps []gap, to position) error {
	if a.behind && len(gaps) > 0 {
		return haltf("this copy of the log %s is older than its last checkpoint, and the stream no longer has the records between: %s", a.log.Head().Log, howToRecover)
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
		a.Log.Warn("the audit log has a gap", "cause", g.Cause, "missing", g.Missing)
	}
	return a.release(ctx)
}

// catchUp waits until readers can see all that the stream holds now, and
// reports whether they can.
func (a *Auditor) catchUp(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	backlog, err := a.Bus.BacklogAfter(ctx, bus.StreamRecords, *a.released.Load())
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
