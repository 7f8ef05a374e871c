package fuser

import (
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/verification"
)

// flightKey is the whole of a question, so that a shared call is the very call that
// each of its sharers would make.
type flightKey struct {
	tenant, phone string
	// adapter stands for the provider, its account and its packages.
	adapter      carrier.Adapter
	swapWindow   time.Duration
	lastVerified int64
	// urgent keeps P0 from waiting on a call that queues behind others, or can lose its seat.
	urgent bool
}

// flight is a call that other requests may wait for.
type flight struct {
	order *verification.Order
	began time.Time
	done  chan struct{}
	// These may be read once done is closed.
	result verification.LookupEnded
	ended  time.Time
}

func (f *flight) over() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// settles reports whether the call ended in a way that another would not better: a whole
// answer, "no data", or the subscriber's refusal, after which they must not be asked again.
func (f *flight) settles() bool {
	e := &f.result
	return e.Declined || e.Answer != nil && (e.Reason == "" || e.Reason == verification.ReasonNoData)
}

// flights has the latest call for each question. The zero value is ready.
type flights struct {
	mu     sync.Mutex
	latest map[flightKey]*flight
}

// join gives the latest call if it suits. Otherwise it gives a new one, which the
// caller must make and then end.
func (all *flights) join(key flightKey, o *verification.Order, suits func(*flight) bool) (_ *flight, own bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if f := all.latest[key]; f != nil && suits(f) {
		return f, false
	}
	if all.latest == nil {
		all.latest = map[flightKey]*flight{}
	}
	f := &flight{order: o, began: time.Now(), done: make(chan struct{})}
	all.latest[key] = f
	return f, true
}

// end gives a call's result to its sharers. The call is remembered for a deadline
// more, for the requests that read the cache just before its answer was there.
func (all *flights) end(key flightKey, f *flight, result verification.LookupEnded) {
	f.result, f.ended = result, time.Now()
	close(f.done)
	time.AfterFunc(f.order.Deadline, func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if all.latest[key] == f {
			delete(all.latest, key)
		}
	})
}
