package follower

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// maxPassedOver bounds the messages that a reader looks through instead of waiting for them.
// It is what lingers at 10,000 a second.
const maxPassedOver = 250

// unstored are the messages that have been read and are not in the store yet, in order.
type unstored struct {
	mu sync.Mutex
	// messages is never written over, so a reader can use it without the lock.
	messages []bus.Message
	// grown is closed when one is added. It is nil until somebody asks for it.
	grown chan struct{}
}

func (u *unstored) add(m bus.Message) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.messages = append(u.messages, m)
	if u.grown != nil {
		close(u.grown)
		u.grown = nil
	}
}

// drop forgets the first n, or all if there are fewer.
func (u *unstored) drop(n int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.messages = append([]bus.Message(nil), u.messages[min(n, len(u.messages)):]...)
}

func (u *unstored) get() (_ []bus.Message, grown <-chan struct{}) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.grown == nil {
		u.grown = make(chan struct{})
	}
	return u.messages, u.grown
}

// AwaitThose waits until readers can see those messages up to end that matter. Where
// none of the batch in hand does, the reader neither waits for its commit nor cuts it short.
// It reports false if ctx ends or the follower is halted.
func (f *Follower[T]) AwaitThose(ctx context.Context, end bus.Position, matters func(bus.Message) bool) bool {
	for {
		// In this order, a message that is stored meanwhile is in one of the two.
		read, grown := f.unstored.get()
		at, changed := f.Shown()
		if at.Epoch != end.Epoch || at.Seq >= end.Seq || end.Seq-at.Seq > maxPassedOver || f.stuck() {
			return f.awaitEnd(ctx, end)
		}
		if len(read) > 0 && read[len(read)-1].Seq >= end.Seq {
			between, whole := messagesBetween(read, at.Position, end)
			return whole && !slices.ContainsFunc(between, matters) || f.awaitEnd(ctx, end)
		}
		select {
		case <-grown:
		case <-changed:
		case <-time.After(retryPause): // it may have halted
		case <-ctx.Done():
			return false
		}
	}
}

// messagesBetween gives those after one position and up to a later one, unless any is missing.
func messagesBetween(read []bus.Message, after, end bus.Position) (_ []bus.Message, whole bool) {
	first := slices.IndexFunc(read, func(m bus.Message) bool { return m.Seq > after.Seq })
	last := slices.IndexFunc(read, func(m bus.Message) bool { return m.Position == end })
	if first < 0 || last < first || uint64(last-first+1) != end.Seq-after.Seq {
		return nil, false
	}
	return read[first : last+1], true
}
