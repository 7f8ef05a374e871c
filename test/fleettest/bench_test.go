//go:build linux

package fleettest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

// BenchmarkReplicas gives the cost of three replicas, on the same three nodes.
func BenchmarkReplicas(b *testing.B) {
	for _, replicas := range []int{1, 3} {
		b.Run(fmt.Sprint("replicas=", replicas), func(b *testing.B) {
			f := newFleet(b, shape{replicas: replicas, fusers: 2, seats: 256})
			f.start(f.members())
			_, alone := f.drive(1, 3*time.Second)
			rate, busy := f.drive(32, 15*time.Second)
			b.ReportMetric(rate, "verdicts/s")
			b.ReportMetric(percentile(busy, 99), "p99-ms")
			b.ReportMetric(percentile(alone, 50), "idle-p50-ms")
			verdicts := must(f.observer.JS.Stream(b.Context(), bus.StreamVerdicts)).CachedInfo().State
			outcomes := must(f.observer.JS.Stream(b.Context(), bus.StreamOutcomes)).CachedInfo().State
			b.ReportMetric(float64(verdicts.Bytes)/float64(verdicts.Msgs), "B/verdict")
			b.ReportMetric(float64(outcomes.Bytes)/float64(verdicts.Msgs), "B/outcome")
		})
	}
}

// BenchmarkFusers gives capacity when provider seats are the limit: each
// fuser's 4 seats of 40 ms allow at most 100 verdicts a second.
func BenchmarkFusers(b *testing.B) {
	for _, fusers := range []int{1, 2, 4} {
		b.Run(fmt.Sprint("fusers=", fusers), func(b *testing.B) {
			f := newFleet(b, shape{replicas: 3, fusers: fusers, seats: 4})
			f.sim.Set(sim.All, sim.All, sim.Behaviour{Latency: 40 * time.Millisecond})
			f.start(f.members())
			rate, _ := f.drive(32, 15*time.Second)
			b.ReportMetric(rate, "verdicts/s")
		})
	}
}

// drive keeps some callers busy, and counts only the verdicts that had every provider's answer.
func (f *fleet) drive(callers int, lasting time.Duration) (perSecond float64, latencies []time.Duration) {
	c := must(client.New(client.Config{Key: tenantKey, URLs: urls("http://", f.ingests, publicPort), RetryFor: -1}))
	defer c.Close()
	ctx, cancel := context.WithTimeout(f.t.Context(), lasting)
	defer cancel()
	var (
		calling sync.WaitGroup
		mu      sync.Mutex
	)
	for range callers {
		calling.Go(func() {
			for ctx.Err() == nil {
				start := time.Now()
				if v, err := c.Verify(ctx, streams.Request{Phone: healthyNumber}); err != nil || v.Degraded {
					bus.Pause(ctx, 20*time.Millisecond)
					continue
				}
				mu.Lock()
				latencies = append(latencies, time.Since(start))
				mu.Unlock()
			}
		})
	}
	calling.Wait()
	if len(latencies) == 0 {
		f.t.Fatal("no request succeeded")
	}
	return float64(len(latencies)) / lasting.Seconds(), latencies
}

func percentile(latencies []time.Duration, percent int) (milliseconds float64) {
	slices.Sort(latencies)
	return latencies[len(latencies)*percent/100].Seconds() * 1000
}
