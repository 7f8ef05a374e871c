package health

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// slicesPerWindow sets how finely calls age out: a call leaves the window
// after between 95% and 100% of it.
const slicesPerWindow = 20

// tagsPerSlice bounds the failing numbers that a slice remembers. More than
// that suggests an outage, and each failure of the others counts.
const tagsPerSlice = 16

// window counts recent calls, oldest slice first. Its size has a bound that
// depends on neither the number of calls nor their rate.
type window []slice

type slice struct {
	Start    int64 `json:"t"` // Unix nanoseconds
	Calls    int   `json:"n"`
	Failures int   `json:"f,omitempty"`
	Slow     int   `json:"s,omitempty"`
	Bins     []bin `json:"b,omitempty"` // by rising latency
	// Tags are those of the numbers whose first failure in the window is here.
	Tags []uint32 `json:"tags,omitempty"`
	// Repeats are the Failures of numbers that had already failed in the
	// window. SlowRepeats of them are in Slow too.
	Repeats     int `json:"r,omitempty"`
	SlowRepeats int `json:"sr,omitempty"`
}

// bin counts calls of about the same latency.
type bin struct {
	MaxMillis uint32 `json:"ms"`
	Calls     int    `json:"n"`
}

// binOf keeps a latency's four leading bits, which makes eight bins for each doubling.
func binOf(millis uint32) uint32 {
	drop := max(bits.Len32(millis)-4, 0)
	return millis >> drop << drop
}

func addBin(bins []bin, add bin) []bin {
	i, found := slices.BinarySearchFunc(bins, binOf(add.MaxMillis), func(b bin, want uint32) int {
		return cmp.Compare(binOf(b.MaxMillis), want)
	})
	if !found {
		return slices.Insert(bins, i, add)
	}
	bins[i].Calls += add.Calls
	bins[i].MaxMillis = max(bins[i].MaxMillis, add.MaxMillis)
	return bins
}

func (w *window) expire(now time.Time, length time.Duration) {
	oldest := now.Add(-length).UnixNano()
	stale := 0
	for stale < len(*w) && (*w)[stale].Start <= oldest {
		stale++
	}
	*w = slices.Delete(*w, 0, stale)
}

// current gives the slice that counts calls which end now.
func (w *window) current(now time.Time, length time.Duration) *slice {
	w.expire(now, length)
	if n := len(*w); n == 0 || now.UnixNano()-(*w)[n-1].Start >= int64(length/slicesPerWindow) {
		*w = append(*w, slice{Start: now.UnixNano()})
	}
	return &(*w)[len(*w)-1]
}

func (w *window) add(now time.Time, rules Rules, o Outcome) {
	s := w.current(now, rules.Window)
	s.Calls++
	repeat := false
	if o.Result != Good {
		s.Failures++
		if repeat = w.hasTag(o.Tag); repeat {
			s.Repeats++
		} else if o.Tag != 0 && len(s.Tags) < tagsPerSlice {
			s.Tags = append(s.Tags, o.Tag)
		}
	}
	if rules.slow(o.Latency) {
		s.Slow++
		if repeat {
			s.SlowRepeats++
		}
	}
	millis := (min(max(o.Latency, 0), time.Hour) + time.Millisecond - 1) / time.Millisecond
	s.Bins = addBin(s.Bins, bin{MaxMillis: uint32(millis), Calls: 1}) //nolint:gosec // clamped to an hour
}

func (w window) hasTag(tag uint32) bool {
	return slices.ContainsFunc(w, func(s slice) bool { return slices.Contains(s.Tags, tag) })
}

type totals struct{ calls, failures, slow int }

// totals counts the window with and without its repeated failures.
func (w window) totals() (all, distinct totals) {
	repeats, slowRepeats := 0, 0
	for i := range w {
		all.calls += w[i].Calls
		all.failures += w[i].Failures
		all.slow += w[i].Slow
		repeats += w[i].Repeats
		slowRepeats += w[i].SlowRepeats
	}
	return all, totals{all.calls - repeats, all.failures - repeats, all.slow - slowRepeats}
}

func (w window) figures() Figures {
	counted, _ := w.totals()
	f := Figures{Calls: counted.calls, Failures: counted.failures}
	var all []bin
	timed := 0 // a drill's failures have no latency
	for _, s := range w {
		for _, b := range s.Bins {
			all = addBin(all, b)
			timed += b.Calls
		}
	}
	rank := timed - aboveP95(timed)
	for _, b := range all {
		if rank -= b.Calls; rank <= 0 {
			f.P95 = time.Duration(b.MaxMillis) * time.Millisecond
			break
		}
	}
	return f
}

// aboveP95 is how many of n calls rank above the P95, by nearest rank.
func aboveP95(n int) int { return n / 20 }

func (r Rules) slow(latency time.Duration) bool { return r.SlowP95 > 0 && latency > r.SlowP95 }
