// Package bulkhead limits the lookups that a fuser has in flight at each
// provider, and holds the fleet to the providers' quotas. A seat is the right to
// one lookup. [lanes.Bulkhead] decides who gets one, and this package adds the
// lock, the timer and the metrics. Everything here is safe for concurrent use.
package bulkhead

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/lanes"
)

// errFull means that the lookup may not wait for a seat: the provider is not
// answering for its country, or far too many lookups are waiting already.
var errFull = errors.New("the provider's bulkhead is full")

// Lookup is a request to a provider that wants a seat.
type Lookup struct {
	Provider, Country string
	Account           string    // as config.Provider.AccountOf names it
	Urgent            bool      // P0
	Arrived           time.Time // when its request was admitted
	Continues         bool      // it is a later round trip
	// Work other than lanes.Live waits for a seat that live lookups leave, for as
	// long as its context allows.
	Work lanes.Work
	// Evict cancels the lookup, which has taken far longer than usual while
	// another needs the seat. It must not block, nor call Release.
	Evict func()
}

// Seat is the right to one lookup, until Release.
type Seat struct {
	bulkhead         *bulkhead
	call             lanes.Call
	settled          chan lanes.Fate // Seated or Refused
	evict            func()
	evicted          atomic.Bool
	queuedInProvider bool
}

// Release gives the seat back. Answered says that the provider replied, with
// facts or with "no data". Only the first Release counts.
func (s *Seat) Release(answered bool) {
	s.bulkhead.do(func(now time.Time) {
		s.queuedInProvider = s.bulkhead.state.QueuedInProvider(&s.call)
		s.bulkhead.state.Leave(now, &s.call, answered)
	})
}

// Throttled says that the provider refused the lookup as over its rate limit.
// Call it before Release. It reports whether all calls to the account should pause.
func (s *Seat) Throttled(retryAfter time.Duration) (pause bool) {
	s.bulkhead.do(func(now time.Time) { pause = s.bulkhead.state.Throttled(now, &s.call, retryAfter) })
	return pause
}

// QueuedInProvider reports, after Release, whether the lookup waited in a queue
// that our own lookups made inside the provider.
func (s *Seat) QueuedInProvider() bool { return s.queuedInProvider }

// Evicted reports whether the bulkhead cancelled the lookup.
func (s *Seat) Evicted() bool { return s.evicted.Load() }

func (s *Seat) tell(fate lanes.Fate) {
	if fate != lanes.Evicted {
		s.settled <- fate
		return
	}
	s.evicted.Store(true)
	s.bulkhead.evictions.Inc()
	if s.evict != nil {
		s.evict()
	}
}

// bulkhead holds one provider's seats.
type bulkhead struct {
	refusals, evictions prometheus.Counter

	mu    sync.Mutex
	state *lanes.Bulkhead
	timer *time.Timer // runs only while lookups wait
	armed time.Time   // when the timer fires, or zero
	// forecasts are by account, and made on first use.
	forecasts map[string]*forecast
}

func (b *bulkhead) acquire(ctx context.Context, l Lookup) (*Seat, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	seat := &Seat{bulkhead: b, settled: make(chan lanes.Fate, 1), evict: l.Evict}
	seat.call = lanes.Call{Key: l.Country, Account: l.Account, Urgent: l.Urgent, Arrived: l.Arrived, Work: l.Work,
		Continues: l.Continues, Tell: seat.tell}
	b.do(func(now time.Time) { b.state.Enter(now, &seat.call) })
	select {
	case fate := <-seat.settled:
		if fate == lanes.Refused {
			b.refusals.Inc()
			return nil, errFull
		}
		return seat, nil
	case <-ctx.Done():
		seat.Release(false)
		return nil, ctx.Err()
	}
}

func (b *bulkhead) load() (free, busy, seats int) {
	b.do(func(now time.Time) { free, busy, seats = b.state.Load(now) })
	return free, busy, seats
}

// do changes the state, and then sets the timer to when it next has
// something to do. The clock is read under the lock, so it never goes back.
func (b *bulkhead) do(change func(now time.Time)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	change(now)
	due := b.state.Due()
	if due.Equal(b.armed) {
		return
	}
	switch b.armed = due; {
	case due.IsZero():
		b.timer.Stop()
	case b.timer == nil:
		b.timer = time.AfterFunc(due.Sub(now), func() { b.do(b.state.Step) })
	default:
		b.timer.Reset(due.Sub(now))
	}
}
