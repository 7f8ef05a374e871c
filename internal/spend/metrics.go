package spend

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	spendTotal = prometheus.NewDesc("fuseline_spend_total",
		"What this process's billed lookups have cost, in the config's currency.", []string{"provider", "tenant"}, nil)
	budgetLimit = prometheus.NewDesc("fuseline_budget_limit",
		"A provider's or a tenant's daily_budget.", []string{"kind", "name"}, nil)
	budgetSpent = prometheus.NewDesc("fuseline_budget_spent",
		"What the whole fleet has spent of a daily_budget in this UTC day.", []string{"kind", "name"}, nil)
)

// collector gives a ledger's exact sums at each scrape. A Prometheus counter would add up floats.
type collector struct{ ledger *Ledger }

func (collector) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{spendTotal, budgetLimit, budgetSpent} {
		descs <- d
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	l := c.ledger
	l.mu.Lock()
	series := maps.Clone(l.lifetime)
	l.mu.Unlock()
	if cfg := l.Config.Get(); cfg.Priced() { // a series must start at zero for its first rise to show
		for provider := range cfg.Providers {
			for tenant := range cfg.Tenants {
				series[Item{Provider: provider, Tenant: tenant}] += 0
			}
		}
	}
	for item, cost := range series {
		metrics <- prometheus.MustNewConstMetric(spendTotal, prometheus.CounterValue, cost.Float(), item.Provider, item.Tenant)
	}
	for _, b := range l.Budgets() {
		kind, name := b.Holder()
		metrics <- prometheus.MustNewConstMetric(budgetLimit, prometheus.GaugeValue, b.Limit.Float(), kind, name)
		metrics <- prometheus.MustNewConstMetric(budgetSpent, prometheus.GaugeValue, b.Spent.Float(), kind, name)
	}
}
