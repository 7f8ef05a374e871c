package breakers

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/health"
)

var stateValues = map[health.State]float64{health.Closed: 0, health.HalfOpen: 1, health.Open: 2}

// viewMetrics show the fleet's breakers as one process sees them, so they are
// aggregated across processes with max, not sum.
type viewMetrics struct {
	view        *View
	state       *prometheus.Desc
	transitions *prometheus.CounterVec
	dropped     prometheus.Counter
}

func newViewMetrics(v *View) *viewMetrics {
	return &viewMetrics{
		view: v,
		state: prometheus.NewDesc("fuseline_breaker_state",
			"A breaker's state: 0 closed, 1 half-open, 2 open.", []string{"provider", "country"}, nil),
		transitions: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_breaker_transitions_total", Help: "Breaker transitions in the fleet, by the state entered.",
		}, []string{"provider", "country", "to"}),
		dropped: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "fuseline_outcomes_dropped_total", Help: "Outcome messages that could not be sent to NATS.",
		}),
	}
}

// start makes a key's counters exist at zero, so that its first transition shows as an increase.
func (m *viewMetrics) start(key health.Key) {
	for state := range stateValues {
		m.transitions.WithLabelValues(key.Provider, key.Country, string(state))
	}
}

func (m *viewMetrics) count(t health.Transition) {
	m.transitions.WithLabelValues(t.Provider, t.Country, string(t.To)).Inc()
}

func (m *viewMetrics) Describe(out chan<- *prometheus.Desc) {
	out <- m.state
	m.transitions.Describe(out)
	m.dropped.Describe(out)
}

func (m *viewMetrics) Collect(out chan<- prometheus.Metric) {
	if !m.view.prepared.Load() {
		return // an open breaker would be shown as closed
	}
	for _, b := range m.view.List() {
		out <- prometheus.MustNewConstMetric(m.state, prometheus.GaugeValue, stateValues[b.State], b.Provider, b.Country)
	}
	m.transitions.Collect(out)
	m.dropped.Collect(out)
}
