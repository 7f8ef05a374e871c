package rig

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
)

// Histogram is a histogram of seconds, whose last bucket has no bound.
type Histogram []bucket

// bucket counts all that took upTo seconds or less.
type bucket struct{ upTo, count float64 }

// Histogram reads one of the service's that has no labels.
func (r *Rig) Histogram(ctx context.Context, name string) (Histogram, error) {
	metrics, err := fetch(ctx, http.MethodGet, "http://"+r.admin+"/metrics", "")
	if err != nil {
		return nil, err
	}
	return parseHistogram(string(metrics), name)
}

func parseHistogram(metrics, name string) (h Histogram, _ error) {
	for line := range strings.SplitSeq(metrics, "\n") {
		if rest, found := strings.CutPrefix(line, name+`_bucket{le="`); found {
			var b bucket
			if _, err := fmt.Sscanf(rest, `%g"} %g`, &b.upTo, &b.count); err != nil {
				return nil, fmt.Errorf("read %s: %w", name, err)
			}
			h = append(h, b)
		}
	}
	if h == nil {
		return nil, fmt.Errorf("the metrics have no %s", name)
	}
	return h, nil
}

// Since gives what was added after an earlier reading.
func (h Histogram) Since(earlier Histogram) Histogram {
	h = slices.Clone(h)
	for i := range h {
		h[i].count -= earlier[i].count
	}
	return h
}

// Percentile interpolates within a bucket, as Prometheus does, so it is exact about which side
// of a bucket's bound it is on. It is load.Never with no counts, or beyond the last bound.
func (h Histogram) Percentile(p float64) time.Duration {
	rank := h[len(h)-1].count * p / 100
	var below bucket
	for _, b := range h {
		if rank > 0 && b.count >= rank && !math.IsInf(b.upTo, 1) {
			seconds := below.upTo + (b.upTo-below.upTo)*(rank-below.count)/(b.count-below.count)
			return time.Duration(math.Round(seconds * float64(time.Second)))
		}
		below = b
	}
	return load.Never
}
