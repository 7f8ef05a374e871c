package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
)

// A figure is a number of one of these types, or an int, uint64 or float64.
type (
	ms      time.Duration
	seconds time.Duration
	percent float64 // a share, from 0 to 1
	points  float64 // a difference between shares
	ratio   float64
)

func (d ms) String() string      { return duration(time.Duration(d), time.Millisecond, "ms") }
func (d seconds) String() string { return duration(time.Duration(d), time.Second, "s") }
func (p percent) String() string { return decimal(100*float64(p), "%") }
func (p points) String() string  { return decimal(100*float64(p), " points") }
func (r ratio) String() string   { return decimal(float64(r), "") }

func duration(d, unit time.Duration, name string) string {
	if d == load.Never {
		return "–"
	}
	return fmt.Sprintf("%.1f %s", float64(d)/float64(unit), name)
}

func decimal(value float64, suffix string) string {
	if math.IsNaN(value) {
		return "–"
	}
	return fmt.Sprintf("%.2f%s", value, suffix)
}

// over divides two latencies. If either is unknown, so is the result.
func over(a, b time.Duration) float64 {
	if a == load.Never || b == load.Never {
		return math.NaN()
	}
	return float64(a) / float64(b)
}

// above is how much longer a is than b, and Never if either is unknown.
func above(a, b time.Duration) ms {
	if a == load.Never || b == load.Never {
		return ms(load.Never)
	}
	return ms(a - b)
}

// valueOf reports whether v is a figure, and its size.
func valueOf(v any) (_ float64, isFigure bool) {
	switch v := v.(type) {
	case ms:
		return float64(v), true
	case seconds:
		return float64(v), true
	case percent:
		return float64(v), true
	case points:
		return float64(v), true
	case ratio:
		return float64(v), true
	case int:
		return float64(v), true
	case uint64:
		return float64(v), true
	case float64:
		return v, true
	}
	return 0, false
}

// target is a bound on a figure. NaN meets none.
type target struct {
	words string
	bound any
	floor bool // higher is better
	open  bool // the bound itself misses
}

func atLeast(bound any) target { return target{words: "at least", bound: bound, floor: true} }
func atMost(bound any) target  { return target{words: "at most", bound: bound} }
func under(bound any) target   { return target{words: "under", bound: bound, open: true} }

// badness orders figures from best to worst.
func (t target) badness(figure any) float64 {
	switch value, isFigure := valueOf(figure); {
	case !isFigure || math.IsNaN(value):
		return math.Inf(1)
	case t.floor:
		return -value
	default:
		return value
	}
}

func (t target) metBy(figure any) bool {
	got, bound := t.badness(figure), t.badness(t.bound)
	return got < bound || got == bound && !t.open
}

// median takes the worse of the middle two, where there are two.
func median[T any](figures []T, t target) T {
	return slices.SortedFunc(slices.Values(figures), func(a, b T) int { return cmp.Compare(t.badness(a), t.badness(b)) })[len(figures)/2]
}
