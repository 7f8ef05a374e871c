package bus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// logFaultEvery is how often a stream that keeps failing is logged.
	logFaultEvery = 10 * time.Second
	// forgetFaultAfter ends the fault of a stream that nobody writes to any more. It is
	// longer than any writer pauses between two tries.
	forgetFaultAfter = 20 * time.Second
)

// WriteFault is a stream whose latest write from this process was refused, or not answered.
type WriteFault struct {
	Stream string
	// First and Last are the times of the failed writes since one last succeeded.
	First, Last time.Time
	Err         error

	logged bool
}

// Vital reports whether no verification can be decided without the stream.
func (f WriteFault) Vital() bool { return slices.Contains(vitalStreams, f.Stream) }

var vitalStreams = []string{StreamLanes, StreamLanesP0, StreamVerdicts}

// writeFaults are kept by stream, because one stream can lose its leader or its
// files while the others work.
type writeFaults struct {
	// count spares a healthy process the lock.
	count         atomic.Int32
	interruptions atomic.Uint64
	// found wakes WatchWrites.
	found chan struct{}

	mu       sync.Mutex
	byStream map[string]WriteFault
	// loggedAt outlives a fault, since writes fail and succeed by turns during an election.
	loggedAt map[string]time.Time
}

func (f *writeFaults) edit(change func(byStream map[string]WriteFault)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(f.byStream)
	f.count.Store(int32(len(f.byStream)))
}

// Failing reports whether this process's latest write to the stream failed.
func (b *Bus) Failing(stream string) bool {
	if b.faults.count.Load() == 0 {
		return false
	}
	b.faults.mu.Lock()
	defer b.faults.mu.Unlock()
	_, failing := b.faults.byStream[stream]
	return failing
}

// WriteFaults lists the streams that are Failing, by name.
func (b *Bus) WriteFaults() []WriteFault {
	b.faults.mu.Lock()
	defer b.faults.mu.Unlock()
	return slices.SortedFunc(maps.Values(b.faults.byStream), func(a, b WriteFault) int { return strings.Compare(a.Stream, b.Stream) })
}

// Interruptions grows when the connection or a vital stream fails, and when it is
// back. A time that was measured across a change of it says nothing about load.
func (b *Bus) Interruptions() uint64 { return b.faults.interruptions.Load() }

// noteWrite takes the outcome of a write. One that says nothing about the stream is ignored.
func (b *Bus) noteWrite(subject string, err error) {
	switch {
	case err == nil && b.faults.count.Load() == 0:
	case err == nil:
		b.endFault(b.streamOf(subject))
	case errors.Is(err, ErrConflict), errors.Is(err, jetstream.ErrKeyExists), errors.Is(err, context.Canceled), errors.Is(err, nats.ErrMaxPayload):
	case b.Conn.IsConnected(): // a lost connection is reported as that
		b.noteFault(b.streamOf(subject), err)
	}
}

func (b *Bus) noteFault(stream string, err error) {
	if stream == "" {
		return
	}
	now := time.Now()
	var fault WriteFault
	var known, due bool
	b.faults.edit(func(byStream map[string]WriteFault) {
		if fault, known = byStream[stream]; !known {
			fault = WriteFault{Stream: stream, First: now}
		}
		if due = now.Sub(b.faults.loggedAt[stream]) >= logFaultEvery; due {
			fault.logged, b.faults.loggedAt[stream] = true, now
		}
		fault.Last, fault.Err = now, err
		byStream[stream] = fault
	})
	if due {
		b.log.Error("a stream does not store what it is sent", "stream", stream, "err", err)
	}
	if fault.Vital() {
		b.faults.interruptions.Add(1)
		if !known {
			Notify(b.faults.found)
		}
	}
}

func (b *Bus) endFault(stream string) {
	var fault WriteFault
	b.faults.edit(func(byStream map[string]WriteFault) {
		fault = byStream[stream]
		delete(byStream, stream)
	})
	if fault.logged {
		b.log.Info("a stream stores again", "stream", stream, "after", time.Since(fault.First).Round(time.Millisecond))
	}
	if fault.Vital() {
		b.faults.interruptions.Add(1)
	}
}

// forgetFaults drops those that last failed before a time.
func (b *Bus) forgetFaults(before time.Time) {
	b.faults.edit(func(byStream map[string]WriteFault) {
		maps.DeleteFunc(byStream, func(_ string, f WriteFault) bool { return f.Last.Before(before) })
	})
}

// streamOf names the stream that stores a subject, or is empty if this process has set up none.
func (b *Bus) streamOf(subject string) string {
	if subject == stateSubjects {
		return StreamState
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, c := range b.declared {
		for _, filter := range c.Subjects {
			if wildcard := strings.IndexAny(filter, "*>"); subject == filter || wildcard >= 0 && strings.HasPrefix(subject, filter[:wildcard]) {
				return name
			}
		}
	}
	return ""
}
