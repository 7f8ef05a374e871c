package app

import (
	"hash/fnv"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/version"
)

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(registry).NewGauge(prometheus.GaugeOpts{
		Name: "fuseline_build_info", Help: "Always 1, with the build in its labels.",
		ConstLabels: prometheus.Labels{"version": version.Number, "goversion": runtime.Version()},
	}).Set(1)
	return registry
}

type reloadMetrics struct{ successful, at, hash prometheus.Gauge }

func newReloadMetrics(registry prometheus.Registerer) *reloadMetrics {
	gauge := func(name, help string) prometheus.Gauge {
		return promauto.With(registry).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
	}
	return &reloadMetrics{
		successful: gauge("fuseline_config_last_reload_successful", "Whether the last attempt to load the config worked."),
		at:         gauge("fuseline_config_last_reload_success_timestamp_seconds", "When the config in force was loaded."),
		hash:       gauge("fuseline_config_hash", "A number that is the same in every process with the same config."),
	}
}

func (m *reloadMetrics) loaded(hash string) {
	number := fnv.New32a()
	number.Write([]byte(hash))
	m.hash.Set(float64(number.Sum32()))
	m.at.SetToCurrentTime()
	m.successful.Set(1)
}
