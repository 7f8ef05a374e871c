package follower

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// progress is how much of the stream the store's readers can see.
type progress struct {
	shown atomic.Pointer[shown]
	// wanted is the sequence that a reader last waited for.
	wanted atomic.Uint64
	hurry  chan struct{}
}

type shown struct {
	Position
	// replaced is closed when there is a newer one.
	replaced chan struct{}
}

func (p *progress) init() {
	p.hurry = make(chan struct{}, 1)
	p.shown.Store(&shown{replaced: make(chan struct{})})
}

// Show says that readers can see the stream up to a position. The store calls it.
func (f *Follower[T]) Show(p Position) {
	if f.progress.shown.Load().Position != p {
		close(f.progress.shown.Swap(&shown{p, make(chan struct{})}).replaced)
	}
}

// Shown gives what was last shown, and a channel that is closed when that changes.
func (f *Follower[T]) Shown() (Position, <-chan struct{}) {
	s := f.progress.shown.Load()
	return s.Position, s.replaced
}

// Await waits until readers can see the message with this sequence, which reached
// tells from one of an earlier stream. It reports false if ctx ends or the follower is halted.
func (f *Follower[T]) Await(ctx context.Context, seq uint64, reached func(Position) bool) bool {
	for {
		at, changed := f.Shown()
		if reached(at) {
			return true
		}
		if f.stuck() {
			return false
		}
		f.progress.wanted.Store(seq)
		bus.Notify(f.progress.hurry)
		select {
		case <-changed:
		case <-time.After(retryPause): // it may have halted
		case <-ctx.Done():
			return false
		}
	}
}

// CatchUp waits until readers can see all that the stream holds now, and reports whether they can.
func (f *Follower[T]) CatchUp(ctx context.Context, timeout time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	end, err := f.Bus.End(ctx, f.Stream)
	return err == nil && f.awaitEnd(ctx, end)
}

func (f *Follower[T]) awaitEnd(ctx context.Context, end bus.Position) bool {
	return f.Await(ctx, end.Seq, func(at Position) bool { return at.Epoch == end.Epoch && at.Seq >= end.Seq })
}

// stuck reports whether a reader would wait in vain.
func (f *Follower[T]) stuck() bool {
	h := f.halted.Load()
	return h != nil && h != ErrStarting
}
