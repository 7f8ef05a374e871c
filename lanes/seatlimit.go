package lanes

import (
	"math"
	"math/bits"
	"time"
)

const (
	// A period lasts for periodLatencies times the base latency, and for at least
	// periodAnswers answers.
	periodLatencies = 2.5
	periodAnswers   = 64

	saturated = 0.85 // the share of seats in use at which they count as full
	minSeats  = 4
	// The seats are cut when more than queueing times as many are in use as the
	// provider's throughput needs at its base latency.
	queueing = 2.0
	// After a cut, requeueing times as many is enough to try another. If that one
	// fails, the base latency is out of date. It is also the least factor of a cut,
	// since the effect of a smaller one could not be measured.
	requeueing = 1.6
	// Seats come back while the latency is under flowing times the base.
	flowing = 1.1
	// A cut stands if each seat in use then yields this many times the answers.
	yieldGain = 1.25

	baseSamples, baseMemory = 16, 128
)

// seatLimit finds a queue hidden inside a provider, and moves it to our side,
// where it can be seen and shed, by using fewer seats than are configured.
//
// A queue means that more calls in flight bring no more answers a second. So a
// cut is kept only if the answers a second hold. Latency alone cannot tell a
// queue from a provider that has become slower.
type seatLimit struct {
	configured, limit int

	// latency is kept by the calls in flight at a call's start, in powers of two.
	// Calls are added in the order of their starts, and wait in samples until
	// then, since the first to end are the fastest.
	latency [bits.UintSize + 1]moments
	samples []*sample

	period period
	// The limit and the answers a second for each seat in use before the latest
	// cut, until the next period judges it.
	limitBeforeCut int
	yieldBeforeCut float64
	cutAt          time.Time
}

// sample is what a call shows of the provider's latency.
type sample struct {
	concurrency int
	ended       bool
	latency     float64 // in seconds; 0 if there was no answer
}

// period is a run of answers in which the seats were full throughout, or were not.
type period struct {
	start   time.Time
	full    bool
	answers int
	latency time.Duration // summed
	busy    int           // the calls in flight at each answer, summed
}

// start notes a call that makes busy in flight.
func (s *seatLimit) start(c *Call, busy int) {
	c.sample = &sample{concurrency: busy}
	s.samples = append(s.samples, c.sample)
}

// end notes that a call has ended, as one of busy in flight.
func (s *seatLimit) end(now time.Time, c *Call, busy int, answered bool) {
	if c.sample.ended = true; answered {
		c.sample.latency = now.Sub(c.started).Seconds()
	}
	for len(s.samples) > 0 && (s.samples[0].ended || len(s.samples) > maxQueue) {
		if first := s.samples[0]; first.latency > 0 {
			s.latency[bits.Len(uint(first.concurrency))].add(moments{1, first.latency, first.latency * first.latency})
		}
		s.samples[0], s.samples = nil, s.samples[1:]
	}
	if answered {
		s.observe(now, now.Sub(c.started), busy)
	}
}

func (s *seatLimit) observe(now time.Time, latency time.Duration, busy int) {
	p := &s.period
	draining := s.limitBeforeCut > 0 && busy > s.limit+1 && p.answers == 0
	if filled := busy >= s.limit && !p.full; filled || draining || p.start.IsZero() {
		*p = period{start: now, full: busy >= s.limit}
		return
	}
	p.answers, p.latency, p.busy = p.answers+1, p.latency+latency, p.busy+busy
	if p.answers < periodAnswers || p.answers%8 != 0 {
		return
	}
	if base := s.base(); now.Sub(p.start) >= seconds(periodLatencies*base.Seconds()) {
		s.adjust(now, base)
		*p = period{start: now, full: busy >= s.limit}
	}
}

// base is the provider's mean latency with no queue: the lowest of any group,
// where small groups are pooled. Each is taken two standard errors high, or the
// lowest would be the one that chance favoured.
func (s *seatLimit) base() time.Duration {
	base := time.Hour.Seconds() // until there are samples
	var pool moments
	for _, group := range s.latency {
		if pool.add(group); pool.count >= baseSamples {
			variance := max(0, pool.meanSquare-pool.mean*pool.mean)
			base, pool = min(base, pool.mean+2*math.Sqrt(variance/pool.count)), moments{}
		}
	}
	return seconds(base)
}

// moments describes the last baseMemory or so latencies, in seconds.
type moments struct{ count, mean, meanSquare float64 }

func (m *moments) add(more moments) {
	if more.count == 0 {
		return
	}
	weight := more.count / (m.count + more.count)
	m.mean += weight * (more.mean - m.mean)
	m.meanSquare += weight * (more.meanSquare - m.meanSquare)
	m.count = min(m.count+more.count, baseMemory)
}

func (s *seatLimit) adjust(now time.Time, base time.Duration) {
	p := s.period
	throughput := float64(p.answers) / now.Sub(p.start).Seconds()
	latency := p.latency / time.Duration(p.answers)
	busy, needed := float64(p.busy)/float64(p.answers), throughput*base.Seconds()
	full, slowdown := busy >= saturated*float64(s.limit), float64(latency)/float64(base)

	threshold := queueing
	if s.limit < s.configured {
		threshold = requeueing
	}
	uncutLimit := s.limitBeforeCut
	s.limitBeforeCut = 0
	switch {
	case uncutLimit > 0 && throughput/busy < yieldGain*s.yieldBeforeCut:
		// The provider is slower than its base says, so that is learned anew.
		s.limit = uncutLimit
		mean := busy / throughput
		s.latency = [len(s.latency)]moments{{baseMemory, mean, mean * mean}}
	case full && busy > threshold*needed && slowdown > yieldGain && s.limit > minSeats:
		s.limitBeforeCut, s.yieldBeforeCut = s.limit, throughput/busy
		s.limit, s.cutAt = max(minSeats, int(math.Ceil(min(needed, busy/requeueing)))), now
	case busy < float64(s.limit)/2: // the flood is over
		s.limit = min(s.configured, s.limit+s.limit/4)
	case full && slowdown < flowing:
		s.limit = min(s.configured, int(math.Round(float64(s.limit)*min(flowing/slowdown, yieldGain))))
	}
}
