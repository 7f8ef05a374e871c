package bulkhead

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/lanes"
)

var (
	rateDesc = prometheus.NewDesc("fuseline_provider_rate",
		"The calls a second that the fleet keeps an account to, set or learned. 0: no limit.", []string{"provider", "account"}, nil)
	throttledDesc = prometheus.NewDesc("fuseline_provider_throttled",
		"1 while an account is throttled on nearly every call, or was asked for a long pause.", []string{"provider", "account"}, nil)
)

// quotaMetrics collects the gauges of the accounts that the config in force has.
type quotaMetrics struct{ *Set }

func (quotaMetrics) Describe(descs chan<- *prometheus.Desc) {
	descs <- rateDesc
	descs <- throttledDesc
}

func (m quotaMetrics) Collect(metrics chan<- prometheus.Metric) {
	m.mu.RLock()
	cfg := m.applied
	m.mu.RUnlock()
	for name, p := range cfg.Providers {
		b := m.find(name)
		for country := range p.Accounts() {
			var quota lanes.Quota
			b.do(func(now time.Time) { quota = b.state.Quota(now, country) })
			throttled := 0.0
			if quota.Outage {
				throttled = 1
			}
			metrics <- prometheus.MustNewConstMetric(rateDesc, prometheus.GaugeValue, quota.Rate, name, country)
			metrics <- prometheus.MustNewConstMetric(throttledDesc, prometheus.GaugeValue, throttled, name, country)
		}
	}
}
