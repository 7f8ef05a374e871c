// Package lease lets one process at a time hold something that is stored on NATS.
//
// The holder writes its name by compare-and-set, and renews the lease by writing
// again. A rival that has seen no new renewal for the length of the lease takes
// over, also by compare-and-set. It measures that on its own clock, so clocks
// need not agree.
//
// A holder that cannot reach NATS goes on working, since nobody may have taken
// over. Two can therefore work at once, and the work must be safe to repeat.
//
// [Timing] has these rules, wherever the lease is stored. [Lead] stores one under
// a key of the state bucket, and package jobs stores one in each running job.
package lease

import (
	"sync"
	"time"
)

// Timing is the two durations of a lease.
type Timing struct {
	// RenewEvery is the holder's pause between two renewals.
	RenewEvery time.Duration
	// Length is how long a rival waits for the next renewal.
	Length time.Duration
}

// Expiry is when a rival may take over, given that it has just read the lease. The
// rival passes the expiry that it had, and the revisions of the renewal that it knew
// and of the one that it has read. Only a new renewal extends the lease.
func (t Timing) Expiry(had time.Time, known, read uint64) time.Time {
	if read == known {
		return had
	}
	return time.Now().Add(t.Length)
}

// Keep renews a lease in the background until stop is called, which waits for a
// renewal that is under way. If renew reports that another has the lease, Keep calls
// lost and renews no more. A renew that cannot reach NATS must report true.
//
// It uses a timer and no goroutine, because most work ends before the first renewal.
func (t Timing) Keep(renew func() (held bool), lost func()) (stop func()) {
	var (
		mu      sync.Mutex
		stopped bool
		timer   *time.Timer
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(t.RenewEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case stopped:
		case renew():
			timer.Reset(t.RenewEvery)
		default:
			lost()
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
