package admission

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/lanes"
)

// metrics holds a controller's series, looked up once so that a refusal looks up none.
type metrics struct {
	admitted        [lanes.Classes]prometheus.Counter
	shed            [lanes.Classes][layers]prometheus.Counter
	inside, outside prometheus.Counter
	ownTime         prometheus.Histogram
}

func newMetrics(registry prometheus.Registerer, c *Controller) *metrics {
	with := promauto.With(registry)
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	admitted := counters("fuseline_admitted_total", "Requests let in.", "class")
	shed := counters("fuseline_shed_total", "Requests refused with a 429, by the layer that refused.", "class", "layer")
	judged := counters("fuseline_slo_requests_total", "Admitted requests whose caller waited, by whether they met the SLO.", "result")
	m := &metrics{
		inside:  judged.WithLabelValues("inside"),
		outside: judged.WithLabelValues("outside"),
		ownTime: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "fuseline_own_duration_seconds",
			Help:    "A verification's latency less its wait on providers.",
			Buckets: []float64{.001, .0025, .005, .01, .02, .04, .06, .08, .12, .25, .5, 1, 2.5},
		}),
	}
	for class := range lanes.Class(lanes.Classes) {
		m.admitted[class] = admitted.WithLabelValues(class.String())
		for l := range layers {
			m.shed[class][l] = shed.WithLabelValues(class.String(), l.String())
		}
	}

	gauge := func(name, help string, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("fuseline_admission_limit", "How many requests may wait at this ingest before P1 is refused.", func() float64 {
		_, ceiling := c.load()
		return float64(ceiling)
	})
	gauge("fuseline_admission_waiting", "Requests admitted by this ingest whose calls have not all started.", func() float64 {
		waiting, _ := c.load()
		return float64(waiting)
	})
	gauge("fuseline_fleet_p99_seconds", "P99 latency of admitted requests, fleet-wide, over 10 s.", func() float64 {
		return c.fleet.Snapshot().P99MS / 1000
	})
	gauge("fuseline_fleet_inside_slo_ratio", "Share of admitted requests inside the SLO, fleet-wide, over 10 s.", func() float64 {
		return c.fleet.Snapshot().InsideSLO
	})
	gauge("fuseline_fleet_p0_shed_ratio", "Share of P0 requests refused by any layer, fleet-wide, over 10 s.", func() float64 {
		p0 := c.fleet.Snapshot().Classes[lanes.P0]
		refused := p0.Shed + p0.RateLimited
		return float64(refused) / float64(max(1, refused+p0.Admitted))
	})
	return m
}

func (m *metrics) finished(own time.Duration, inside bool) {
	m.ownTime.Observe(own.Seconds())
	if inside {
		m.inside.Inc()
	} else {
		m.outside.Inc()
	}
}
