package archivist

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/archive"
)

type metrics struct {
	duplicates prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, stats func() archive.Stats) *metrics {
	with := promauto.With(registry)
	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: "fuseline_history_" + name, Help: help}, value)
	}
	gauge("verifications", "Verifications in this archive.", func() float64 { return float64(stats().Verifications) })
	gauge("disk_bytes", "The size of this archive.", func() float64 { return float64(stats().DiskBytes) })
	gauge("unscrubbed", "Erased data that may still be in this archive's files. It returns to 0.", func() float64 { return float64(stats().Unscrubbed) })
	return &metrics{
		duplicates: with.NewCounter(prometheus.CounterOpts{
			Name: "fuseline_history_duplicates_total", Help: "Revisions whose id and number the archive had already.",
		}),
	}
}
