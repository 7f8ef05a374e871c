package ingest

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

type metrics struct {
	requests *prometheus.CounterVec
	duration [lanes.Classes]prometheus.Observer
}

func newMetrics(registry prometheus.Registerer) *metrics {
	m := &metrics{requests: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "fuseline_requests_total",
		Help: "Requests answered. The result is ok, accepted, or an error's code.",
	}, []string{"operation", "class", "result"})}
	duration := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "fuseline_verification_duration_seconds",
		Help:    "Time from receiving an admitted request to answering its waiting caller.",
		Buckets: []float64{.001, .0025, .005, .01, .02, .03, .04, .05, .06, .07, .08, .1, .15, .25, .5, 1, 2, 5},
	}, []string{"class"})
	for class := range lanes.Class(lanes.Classes) {
		m.duration[class] = duration.WithLabelValues(class.String())
	}
	return m
}

// counters are an operation's usual series, looked up once.
type counters [lanes.Classes]map[string]prometheus.Counter

// countersOf makes the series of verify, the operation that floods come by, exist at zero.
func (m *metrics) countersOf(operation string) (c counters) {
	if operation != "verify" {
		return c
	}
	for class := range lanes.Class(lanes.Classes) {
		c[class] = map[string]prometheus.Counter{}
		for _, result := range []string{"ok", streams.CodeRateLimited, streams.CodeOverloaded, streams.CodeUnavailable, streams.CodeTimeout} {
			c[class][result] = m.requests.WithLabelValues(operation, class.String(), result)
		}
	}
	return c
}

func (m *metrics) count(op *operation, r *request, a answer, problem *streams.Problem) {
	class, result := "none", "ok"
	if r.key != nil {
		class = r.class.String()
	}
	switch {
	case problem != nil:
		result = problem.Code
	case a.status == http.StatusAccepted:
		result = "accepted"
	}
	counter := op.counters[r.class][result]
	if counter == nil || r.key == nil {
		counter = m.requests.WithLabelValues(op.name, class, result)
	}
	counter.Inc()
}
