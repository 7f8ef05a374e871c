// Package bulkhead runs the rules of [lanes.Bulkhead] in real time, one set of
// seats for each provider. Everything here is safe for concurrent use.
package bulkhead

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// ErrFull means that the call may not wait for a seat: the provider is not
// answering for its country, or far too many calls are waiting already.
var ErrFull = errors.New("the provider's bulkhead is full")

// Lookup is a request to a provider that wants a seat.
type Lookup struct {
	Provider, Country string
	Urgent            bool      // P0
	Arrived           time.Time // when its request was admitted
	// Work other than lanes.Live waits for a seat that live calls leave, for as
	// long as its context allows.
	Work lanes.Work
	// Evict cancels the call, which has taken far longer than usual while
	// another needs the seat. It must not block, nor call Release.
	Evict func()
}

// Seat is the right to one call, until Release.
type Seat struct {
	of      *bulkhead
	call    lanes.Call
	settled chan lanes.Fate // Seated or Refused
	evict   func()
	evicted atomic.Bool
}

// Release gives the seat back. Answered says that the provider replied, with
// facts or with "no data". Only the first Release counts.
func (s *Seat) Release(answered bool) {
	s.of.do(func(now time.Time) { s.of.rules.Leave(now, &s.call, answered) })
}

// Throttled says that the provider refused the call as over its rate limit. Call
// it before Release.
func (s *Seat) Throttled() { s.of.do(func(now time.Time) { s.of.rules.Throttled(now, &s.call) }) }

// Evicted reports whether the bulkhead cancelled the call.
func (s *Seat) Evicted() bool { return s.evicted.Load() }

func (s *Seat) tell(fate lanes.Fate) {
	if fate != lanes.Evicted {
		s.settled <- fate
		return
	}
	s.evicted.Store(true)
	s.of.evictions.Inc()
	if s.evict != nil {
		s.evict()
	}
}

// counter is the part of a metric that a bulkhead uses.
type counter interface{ Inc() }

// bulkhead is one provider's.
type bulkhead struct {
	refusals, evictions counter

	mu    sync.Mutex
	rules *lanes.Bulkhead
	timer *time.Timer // runs only while calls wait
	armed time.Time
}

func (b *bulkhead) acquire(ctx context.Context, l Lookup) (*Seat, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	seat := &Seat{of: b, settled: make(chan lanes.Fate, 1), evict: l.Evict}
	seat.call = lanes.Call{Key: l.Country, Urgent: l.Urgent, Arrived: l.Arrived, Work: l.Work, Tell: seat.tell}
	b.do(func(now time.Time) { b.rules.Enter(now, &seat.call) })
	select {
	case fate := <-seat.settled:
		if fate == lanes.Refused {
			b.refusals.Inc()
			return nil, ErrFull
		}
		return seat, nil
	case <-ctx.Done():
		seat.Release(false)
		return nil, ctx.Err()
	}
}

func (b *bulkhead) load() (free, busy, seats int) {
	b.do(func(now time.Time) { free, busy, seats = b.rules.Load(now) })
	return free, busy, seats
}

// do changes the rules' state, and then sets the timer to when they next have
// something to do. The clock is read under the lock, so it never goes back.
func (b *bulkhead) do(change func(now time.Time)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	change(now)
	due := b.rules.Due()
	if due.Equal(b.armed) {
		return
	}
	switch b.armed = due; {
	case due.IsZero():
		b.timer.Stop()
	case b.timer == nil:
		b.timer = time.AfterFunc(due.Sub(now), func() { b.do(b.rules.Step) })
	default:
		b.timer.Reset(due.Sub(now))
	}
}
