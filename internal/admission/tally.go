package admission

import (
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// tally is what happened to requests over some time. Tallies add up, across
// time and across ingests.
type tally struct {
	Admitted [lanes.Classes]int `json:"admitted"`
	Limited  [lanes.Classes]int `json:"limited"` // by a bucket
	Shed     [lanes.Classes]int `json:"shed"`    // for overload

	Finished int       `json:"finished"`
	Inside   int       `json:"inside"`          // of Finished: inside the SLO
	Whole    histogram `json:"whole,omitempty"` // end to end
	Own      histogram `json:"own,omitempty"`   // less the wait on providers

	firstShed, lastShed time.Time
	// stalled counts the 503s. Like those times, it stays in its own process.
	stalled int
}

func (t *tally) shed(now time.Time, class lanes.Class) {
	t.Shed[class]++
	if t.firstShed.IsZero() {
		t.firstShed = now
	}
	t.lastShed = now
}

func (t *tally) finished(whole, own time.Duration, inside bool) {
	t.Finished++
	if inside {
		t.Inside++
	}
	t.Whole.add(roundUp(whole), 1)
	t.Own.add(roundUp(own), 1)
}

func (t *tally) add(other tally) {
	for c := range lanes.Classes {
		t.Admitted[c] += other.Admitted[c]
		t.Limited[c] += other.Limited[c]
		t.Shed[c] += other.Shed[c]
	}
	t.Finished += other.Finished
	t.Inside += other.Inside
	for ms, n := range other.Whole {
		t.Whole.add(ms, n)
	}
	for ms, n := range other.Own {
		t.Own.add(ms, n)
	}
}

// histogram counts latencies by their milliseconds, rounded up to two
// significant digits, which leaves a few hundred keys at most.
type histogram map[int64]int

func roundUp(d time.Duration) int64 {
	ms, step := int64((d+time.Millisecond-1)/time.Millisecond), int64(1)
	for ms > 100*step {
		step *= 10
	}
	return (ms + step - 1) / step * step
}

func (s *histogram) add(ms int64, n int) {
	if *s == nil {
		*s = make(histogram)
	}
	(*s)[ms] += n
}

// p99 is in milliseconds, and 0 when nothing was counted.
func (s histogram) p99() float64 {
	total := 0
	for _, n := range s {
		total += n
	}
	seen := 0
	for _, ms := range slices.Sorted(maps.Keys(s)) {
		if seen += s[ms]; seen*100 >= total*99 {
			return float64(ms)
		}
	}
	return 0
}
