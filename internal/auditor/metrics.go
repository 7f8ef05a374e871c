package auditor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/bus"
)

type metrics struct {
	lagRecords, lagSeconds, diskFree prometheus.Gauge
	gaps                             *prometheus.CounterVec
}

func newMetrics(a *Auditor) *metrics {
	with := promauto.With(a.Metrics)
	opts := func(name, help string) prometheus.GaugeOpts {
		return prometheus.GaugeOpts{Name: "fuseline_audit_" + name, Help: help}
	}
	with.NewGaugeFunc(opts("log_records", "Records in the audit log."), func() float64 { return float64(a.log.Released()) })
	with.NewGaugeFunc(opts("stopped", "1 while this auditor cannot keep the log up to date; /readyz says why."), func() float64 {
		if a.halted.Load() != nil {
			return 1
		}
		return 0
	})
	m := &metrics{
		lagRecords: with.NewGauge(opts("lag_records", "Records that wait in the stream for the auditor.")),
		lagSeconds: with.NewGauge(opts("lag_seconds", "How long the oldest of them has waited.")),
		diskFree:   with.NewGauge(opts("disk_free_bytes", "Free space on the audit log's disk.")),
		gaps: with.NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_audit_gaps_total", Help: "Gaps written to the audit log.",
		}, []string{"cause"}),
	}
	for _, cause := range []string{gapTruncated, gapRecreated, gapRolledBack, gapUnreadable, gapLogReplaced} {
		m.gaps.WithLabelValues(cause)
	}
	return m
}

func (m *metrics) setLag(b bus.Backlog) {
	var waited time.Duration
	if !b.Oldest.IsZero() {
		waited = max(time.Since(b.Oldest), 0)
	}
	m.lagRecords.Set(float64(b.Records))
	m.lagSeconds.Set(waited.Seconds())
}
