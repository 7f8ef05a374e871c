package lanes

import (
	"math/bits"
	"slices"
	"time"
)

const (
	// How many answers the usual latency of a key and of a provider remembers.
	keyMemory, providerMemory = 16, 64

	overdueFactor   = 3
	leastPatience   = 75 * time.Millisecond
	unknownPatience = time.Second

	stuckEvents = 4 // of a key's last 8
)

// average is a moving average that starts as a plain mean.
type average struct {
	value time.Duration
	count int
}

func (a *average) add(sample time.Duration, memory int) {
	a.count = min(a.count+1, memory)
	a.value += (sample - a.value) / time.Duration(a.count)
}

// keyState is what a bulkhead knows of one country.
type keyState struct {
	usual  average
	events uint8 // newest lowest: 1 for a call going overdue, 0 for an answer
	seats  int
	// mayProbe lets a stuck key have one seat back that it has just given up.
	mayProbe bool
}

func (k *keyState) note(overdue bool) {
	k.events <<= 1
	if overdue {
		k.events |= 1
	}
}

func (k *keyState) stuck() bool { return bits.OnesCount8(k.events) >= stuckEvents }

// patience is how long a call may take before it is overdue.
func (k *keyState) patience(provider average, slo time.Duration) time.Duration {
	usual := k.usual
	if usual.count == 0 {
		usual = provider
	}
	if usual.count == 0 {
		return scaled(unknownPatience, slo)
	}
	return max(scaled(leastPatience, slo), overdueFactor*usual.value)
}

const (
	batchSize  = 32
	saturated  = 0.9
	leastSeats = 4
	// A batch's median, as a multiple of the lowest, that shows a queue or none.
	queueing, flowing = 2.25, 1.25
	// halvingGain is the most that the median may be, of what it was, for a
	// halving to have helped.
	halvingGain = 0.75
)

// seatLimit finds a queue hidden inside a provider, and moves it to our side,
// where it can be seen and shed, by using fewer seats than are configured.
type seatLimit struct {
	most, now int

	base    time.Duration // the lowest median
	batch   []time.Duration
	company int       // summed over the batch
	changed time.Time // calls started earlier say nothing about the present limit

	// The halving on trial, if any: the seats and the median before it.
	trialSeats  int
	trialMedian time.Duration
}

func (s *seatLimit) observe(now time.Time, c *Call, rules switches) {
	if c.started.Before(s.changed) {
		return
	}
	s.company += c.company
	if s.batch = append(s.batch, now.Sub(c.started)); len(s.batch) < batchSize {
		return
	}
	slices.Sort(s.batch)
	median := s.batch[batchSize/2]
	// A call's latency reflects the seats in use when it started, not now.
	full := float64(s.company) >= saturated*float64(s.now*batchSize)
	s.batch, s.company = s.batch[:0], 0
	if s.base == 0 || median < s.base {
		s.base = median
	}

	trialSeats := s.trialSeats
	s.trialSeats = 0
	switch ratio := float64(median) / float64(s.base); {
	case trialSeats > 0 && float64(median) > halvingGain*float64(s.trialMedian) && rules.on(ruleUndoHalving):
		s.now, s.base, s.changed = trialSeats, median, now // slower, not queueing
	case full && ratio > queueing && s.now > leastSeats:
		s.trialSeats, s.trialMedian = s.now, median
		s.now, s.changed = max(leastSeats, s.now/2), now
	case ratio < flowing && s.now < s.most:
		s.now, s.changed = min(s.most, s.now+max(1, s.now/8)), now
	}
}
