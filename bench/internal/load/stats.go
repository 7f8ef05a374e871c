package load

import (
	"math"
	"slices"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// SLO is Fuseline's default, to which every service is held.
const SLO = 80 * time.Millisecond

// Never stands for the latency of a request that failed or got no answer, and
// for the P99 of no requests.
const Never = time.Duration(math.MaxInt64)

// Result is what became of each request of a run.
type Result struct {
	Began   time.Time
	phases  []Phase
	records []record
	callers []caller
	starts  []time.Duration // of each phase, and then the end
}

// SetWaits takes, for each verdict, how long it had to wait for its providers,
// and whether one of them took longer than a verdict waits.
func (r *Result) SetWaits(of func(number Number, due, answered time.Time) (wait time.Duration, outlasted bool)) {
	for i := range r.records {
		if v := &r.records[i]; v.outcome >= thin {
			v.wait, v.outlasted = of(v.number, r.Began.Add(v.due), r.Began.Add(v.due+v.latency))
		}
	}
}

// Selection is some of a run's requests, by when they were due.
type Selection struct {
	result   *Result
	from, to time.Duration
	filters  []func(*record) bool
}

// Phase selects one phase, counting from 0.
func (r *Result) Phase(i int) Selection { return r.Phases(i, i) }

// All selects every phase.
func (r *Result) All() Selection { return r.Phases(0, len(r.phases)-1) }

// Named selects the phase of that name, which must exist.
func (r *Result) Named(name string) Selection { return r.Phase(r.index(name)) }

// Step is Named, less the phase's time to settle.
func (r *Result) Step(name string) Selection {
	s := r.Named(name)
	s.from += r.phases[r.index(name)].Settle
	return s
}

func (r *Result) index(name string) int {
	return slices.IndexFunc(r.phases, func(p Phase) bool { return p.Name == name })
}

// Phases selects from the first to the last.
func (r *Result) Phases(first, last int) Selection {
	return Selection{result: r, from: r.starts[first], to: r.starts[last+1]}
}

// Span is the selected time, by the clock.
func (s Selection) Span() (from, to time.Time) {
	return s.result.Began.Add(s.from), s.result.Began.Add(s.to)
}

// After leaves out the first d, or half of the time where that is less.
func (s Selection) After(d time.Duration) Selection {
	s.from += min(d, (s.to-s.from)/2)
	return s
}

// First keeps only the first d.
func (s Selection) First(d time.Duration) Selection {
	s.to = min(s.to, s.from+d)
	return s
}

// Class keeps one class.
func (s Selection) Class(class lanes.Class) Selection {
	return s.where(func(r *record) bool { return s.result.callers[r.caller].class == class })
}

// Tenant keeps one tenant.
func (s Selection) Tenant(tenant string) Selection {
	return s.where(func(r *record) bool { return s.result.callers[r.caller].tenant == tenant })
}

// Country keeps one country.
func (s Selection) Country(country string) Selection {
	first := firstNumber(country)
	return s.where(func(r *record) bool { return r.number-r.number%block == first })
}

// Flow keeps the flows of one name.
func (s Selection) Flow(name string) Selection {
	return s.where(func(r *record) bool { return s.result.callers[r.caller].flow == name })
}

func (s Selection) where(keep func(*record) bool) Selection {
	s.filters = append(slices.Clip(s.filters), keep)
	return s
}

// Stats describes a Selection. Admitted requests are those that were sent and
// not refused with a 429, so one that fails counts against the P99.
type Stats struct {
	Scheduled, OnTime, Admitted int
	Failed                      int // an error other than 429, or no answer

	P50, P99 time.Duration
	OwnP99   time.Duration // less the wait for providers
	LastShed time.Duration // from the start of the selected time, and 0 if none was

	// Shares, from 0 to 1. Of no requests they are NaN, which meets no target.
	Shed   float64 // of those sent
	Inside float64 // of those admitted, in the SLO
	Whole  float64 // of the verdicts, with every provider
	Lost   float64 // of the verdicts, lacking a provider although none outlasted the wait

	// Offered and Goodput are a second. Goodput counts the verdicts that
	// arrived during the selected time, so a backlog cannot swell it.
	Offered, Goodput float64
}

// Stats works out the figures.
func (s Selection) Stats() Stats {
	var stats Stats
	var counts [whole + 1]int
	var latencies, own []time.Duration
	var inside, delivered, lost int
	for i := range s.result.records {
		r := &s.result.records[i]
		if r.due >= s.to {
			break
		}
		if r.due+r.latency < s.from || slices.ContainsFunc(s.filters, func(keep func(*record) bool) bool { return !keep(r) }) {
			continue
		}
		if r.outcome >= thin && r.due+r.latency < s.to {
			delivered++
		}
		if r.due < s.from {
			continue
		}
		stats.Scheduled++
		counts[r.outcome]++
		if r.outcome != unsent && !r.late {
			stats.OnTime++
		}
		switch r.outcome {
		case thin, whole:
			latencies, own = append(latencies, r.latency), append(own, r.latency-r.wait)
			if r.latency <= SLO {
				inside++
			}
			if r.outcome == thin && !r.outlasted {
				lost++
			}
		case shed:
			stats.LastShed = r.due - s.from
		case failed, unanswered:
			latencies, own = append(latencies, Never), append(own, Never)
		}
	}
	share := func(part, of int) float64 { return float64(part) / float64(of) }
	sent, seconds := stats.Scheduled-counts[unsent], (s.to - s.from).Seconds()
	stats.Admitted, stats.Failed = len(latencies), counts[failed]+counts[unanswered]
	stats.P50, stats.P99, stats.OwnP99 = Percentile(latencies, 50), Percentile(latencies, 99), Percentile(own, 99)
	stats.Shed, stats.Inside = share(counts[shed], sent), share(inside, stats.Admitted)
	verdicts := counts[whole] + counts[thin]
	stats.Whole, stats.Lost = share(counts[whole], verdicts), share(lost, verdicts)
	stats.Offered, stats.Goodput = float64(sent)/seconds, float64(delivered)/seconds
	return stats
}

// Percentile sorts the durations, and gives Never for none.
func Percentile(durations []time.Duration, p int) time.Duration {
	if len(durations) == 0 {
		return Never
	}
	slices.Sort(durations)
	return durations[(len(durations)*p+99)/100-1]
}
