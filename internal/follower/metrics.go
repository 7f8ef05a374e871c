package follower

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/bus"
)

type metrics struct {
	lagRecords, lagSeconds, diskFree prometheus.Gauge
}

func newMetrics(o Options, halted func() error) *metrics {
	with := promauto.With(o.Metrics)
	opts := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Name: o.MetricPrefix + name, Help: help}
	}
	with.NewGaugeFunc(opts("stopped", "1 while this "+o.Role+" cannot keep up to date; /readyz says why."), func() float64 {
		if halted() != nil {
			return 1
		}
		return 0
	})
	return &metrics{
		lagRecords: with.NewGauge(opts("lag_records", "Records that wait in the stream for the "+o.Role+".")),
		lagSeconds: with.NewGauge(opts("lag_seconds", "How long the oldest of them has waited.")),
		diskFree:   with.NewGauge(opts("disk_free_bytes", "Free space on the "+o.Role+"'s disk.")),
	}
}

func (m *metrics) setLag(b bus.Backlog) {
	var waited time.Duration
	if !b.Oldest.IsZero() {
		waited = max(time.Since(b.Oldest), 0)
	}
	m.lagRecords.Set(float64(b.Records))
	m.lagSeconds.Set(waited.Seconds())
}

// measure reads the backlog, and shows it in the metrics.
func (f *Follower[T]) measure(ctx context.Context) (bus.Backlog, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	backlog, err := f.Bus.BacklogAfter(ctx, f.Stream, f.store.Position().Position)
	if err == nil {
		f.metrics.setLag(backlog)
	}
	return backlog, err
}

func (f *Follower[T]) showHaltedLag(ctx context.Context) {
	if f.Backlog == nil {
		_, _ = f.measure(ctx) // the metrics keep their last values
		return
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	if backlog, err := f.Backlog(ctx); err == nil {
		f.metrics.setLag(backlog)
	}
}
