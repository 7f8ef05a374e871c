package rig

import (
	"fmt"
	"testing"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
)

func TestPercentilesOfWhatAHistogramGained(t *testing.T) {
	read := func(counts ...any) Histogram {
		h, err := parseHistogram(fmt.Sprintf(`wait_bucket{le="0.001"} %d
wait_bucket{le="0.002"} %d
wait_bucket{le="+Inf"} %d`, counts...), "wait")
		if err != nil {
			t.Fatal(err)
		}
		return h
	}
	earlier := read(0, 0, 500)
	gained := read(80, 99, 600).Since(earlier)
	for p, want := range map[float64]time.Duration{40: 500 * time.Microsecond, 99: 2 * time.Millisecond, 99.5: load.Never} {
		if got := gained.Percentile(p); got != want {
			t.Errorf("P%v is %v, want %v", p, got, want)
		}
	}
	if got := earlier.Since(earlier).Percentile(99); got != load.Never {
		t.Errorf("P99 of nothing is %v", got)
	}
}
