package deliver

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	resultDelivered  = "delivered"
	resultFailed     = "failed"
	resultDeadLetter = "dead_letter"
	resultDropped    = "dropped"
)

type metrics struct {
	results                     *prometheus.CounterVec
	delay                       *prometheus.HistogramVec
	state, backlog, deadLetters *prometheus.GaugeVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	factory := promauto.With(r)
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"endpoint"})
	}
	m := &metrics{
		results: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_deliveries_total", Help: "Attempts that were delivered or failed, and deliveries that became dead letters or were dropped.",
		}, []string{"endpoint", "result"}),
		delay: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "fuseline_delivery_delay_seconds", Help: "Time from an event to its receiver's answer, retries included.",
			Buckets: []float64{.005, .01, .02, .04, .08, .25, 1, 10, 60, 600, 3600},
		}, []string{"kind"}),
		state:       gauge("fuseline_delivery_endpoint_state", "0 ok, 1 failing, 2 disabled."),
		backlog:     gauge("fuseline_delivery_backlog", "Deliveries waiting, in the whole fleet."),
		deadLetters: gauge("fuseline_delivery_dead_letters", "Dead letters kept, in the whole fleet."),
	}
	for _, kind := range []string{kindWebhook, kindCAEP, kindAlert} {
		m.delay.WithLabelValues(kind)
	}
	return m
}

func (m *metrics) count(endpointID, result string) {
	m.results.WithLabelValues(endpointID, result).Inc()
}

func (m *metrics) show(endpointID string, s endpointState, backlog, deadLetters int) {
	for _, result := range []string{resultDelivered, resultFailed, resultDeadLetter, resultDropped} {
		m.results.WithLabelValues(endpointID, result)
	}
	m.state.WithLabelValues(endpointID).Set(float64(slices.Index([]string{StateOK, StateFailing, StateDisabled}, s.name())))
	m.backlog.WithLabelValues(endpointID).Set(float64(backlog))
	m.deadLetters.WithLabelValues(endpointID).Set(float64(deadLetters))
}

func (m *metrics) forget(endpointID string) {
	for _, gauge := range []*prometheus.GaugeVec{m.state, m.backlog, m.deadLetters} {
		gauge.DeleteLabelValues(endpointID)
	}
}
