package lanes

import (
	"slices"
	"time"
)

const (
	batchSize = 32  // answers for each decision
	saturated = 0.9 // the share of seats in use at which they count as full
	minSeats  = 4
	// A batch's median, as a multiple of the lowest median, shows a queue above
	// the first of these, and no queue below the second.
	queueing, flowing = 2.25, 1.25
	// Halving the seats has helped if the median falls to this share of what
	// it was.
	halvingGain = 0.75
)

// seatLimit finds a queue hidden inside a provider, and moves it to our side,
// where it can be seen and shed, by using fewer seats than are configured.
type seatLimit struct {
	configured, limit int

	base        time.Duration // the lowest median
	batch       []time.Duration
	concurrency int       // of the calls in the batch, summed
	changed     time.Time // calls started earlier say nothing about the present limit

	// The seats and the median before the latest halving, until the next batch
	// shows whether it helped.
	trialSeats  int
	trialMedian time.Duration
}

func (s *seatLimit) observe(now time.Time, c *Call, rules switches) {
	if c.started.Before(s.changed) {
		return
	}
	s.concurrency += c.concurrency
	if s.batch = append(s.batch, now.Sub(c.started)); len(s.batch) < batchSize {
		return
	}
	slices.Sort(s.batch)
	median := s.batch[batchSize/2]
	// A call's latency reflects the seats in use when it started, not now.
	full := float64(s.concurrency) >= saturated*float64(s.limit*batchSize)
	s.batch, s.concurrency = s.batch[:0], 0
	if s.base == 0 || median < s.base {
		s.base = median
	}

	trialSeats := s.trialSeats
	s.trialSeats = 0
	switch ratio := float64(median) / float64(s.base); {
	case trialSeats > 0 && float64(median) > halvingGain*float64(s.trialMedian) && rules.on(ruleUndoHalving):
		s.limit, s.base, s.changed = trialSeats, median, now // the provider is slower, and has no queue
	case full && ratio > queueing && s.limit > minSeats:
		s.trialSeats, s.trialMedian = s.limit, median
		s.limit, s.changed = max(minSeats, s.limit/2), now
	case ratio < flowing && s.limit < s.configured:
		s.limit, s.changed = min(s.configured, s.limit+max(1, s.limit/8)), now
	}
}
