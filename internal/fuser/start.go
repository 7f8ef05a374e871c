package fuser

import (
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/lanes"
)

// A call that waits longer than this for its seat has met a queue.
const noQueue = 10 * time.Millisecond

// start works out when a run no longer waits for seats. Admission and the job runner
// take that for room that has come free, and let in the next request or job.
//
// A run's opening lookups are those that the machine asks for before any other command.
// The run has started once each of them has a seat or has given up on one, and none
// holds the start back.
type start struct {
	// notify is called once the run has started.
	notify func()
	began  time.Time
	// opening is set until all the opening lookups have been asked for. Only the run uses it.
	opening bool
	// unseated counts the opening lookups that wait for a seat, and one more while opening.
	unseated atomic.Int32
	// holds counts the lookups that hold the start back, and one more while any is unseated.
	holds atomic.Int32
	// lastSeated is in nanoseconds after began.
	lastSeated atomic.Int64
}

func (s *start) begin() {
	s.began, s.opening = time.Now(), true
	s.unseated.Store(1)
	s.holds.Store(1)
}

// opened notes that no more opening lookups will come.
func (s *start) opened() {
	if s.opening {
		s.opening = false
		s.seated()
	}
}

// seated notes that one more of the opening lookups waits for no seat.
func (s *start) seated() {
	s.lastSeated.Store(int64(time.Since(s.began)))
	if s.unseated.Add(-1) == 0 {
		s.release()
	}
}

func (s *start) release() {
	if s.holds.Add(-1) == 0 {
		s.notify()
	}
}

// sinceSeated is how long all the opening lookups have had their seats. It is zero while one waits.
func (s *start) sinceSeated() time.Duration {
	if s.unseated.Load() > 0 {
		return 0
	}
	return time.Since(s.began) - time.Duration(s.lastSeated.Load())
}

// holdStart has a lookup of several calls, whose first met a queue, hold the start back
// until its second has a seat too. Admission would otherwise let in requests that then
// wait out their deadlines behind the later calls of this one.
func (r *run) holdStart(c *lookup, target *target, waited time.Duration) {
	c.holdsStart = r.work == lanes.Live && waited > noQueue && carrier.Polls(target.Adapter)
	if c.holdsStart {
		r.start.holds.Add(1)
	}
}

func (r *run) releaseStart(c *lookup) {
	if c.holdsStart {
		c.holdsStart = false
		r.start.release()
	}
}
