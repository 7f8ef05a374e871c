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
	records []record
	callers []caller
	starts  []time.Duration // of each phase, and then the end
}

// Selection is some of a run's requests, by when they were due.
type Selection struct {
	result   *Result
	from, to time.Duration
	filters  []func(*record) bool
}

// Phase selects one phase, counting from 0.
func (r *Result) Phase(i int) Selection { return r.Phases(i, i) }

// Phases selects from the first to the last.
func (r *Result) Phases(first, last int) Selection {
	return Selection{result: r, from: r.starts[first], to: r.starts[last+1]}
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
	return s.where(func(r *record) bool { return r.country() == country })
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
	OwnP99   time.Duration // less the slowest provider's call

	// Shares, from 0 to 1. Of no requests they are NaN, which meets no target.
	Shed   float64 // of those sent
	Inside float64 // of those admitted, in the SLO
	Whole  float64 // of the verdicts, with every provider

	// Offered and Goodput are a second. Goodput counts the verdicts that
	// arrived during the selected time, so a backlog cannot swell it.
	Offered, Goodput float64
}

// Stats works out the figures.
func (s Selection) Stats() Stats {
	var stats Stats
	var counts [whole + 1]int
	var latencies, own []time.Duration
	var inside, delivered int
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
			latencies, own = append(latencies, r.latency), append(own, r.latency-time.Duration(r.providerMS)*time.Millisecond)
			if r.latency <= SLO {
				inside++
			}
		case failed, unanswered:
			latencies, own = append(latencies, Never), append(own, Never)
		}
	}
	slices.Sort(latencies)
	slices.Sort(own)
	share := func(part, of int) float64 { return float64(part) / float64(of) }
	sent, seconds := stats.Scheduled-counts[unsent], (s.to - s.from).Seconds()
	stats.Admitted, stats.Failed = len(latencies), counts[failed]+counts[unanswered]
	stats.P50, stats.P99, stats.OwnP99 = percentile(latencies, 50), percentile(latencies, 99), percentile(own, 99)
	stats.Shed, stats.Inside = share(counts[shed], sent), share(inside, stats.Admitted)
	stats.Whole = share(counts[whole], counts[whole]+counts[thin])
	stats.Offered, stats.Goodput = float64(sent)/seconds, float64(delivered)/seconds
	return stats
}

func percentile(sorted []time.Duration, p int) time.Duration {
	if len(sorted) == 0 {
		return Never
	}
	return sorted[(len(sorted)*p+99)/100-1]
}
