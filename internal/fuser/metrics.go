package fuser

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/streams"
)

type metrics struct {
	outcomes, billable, fallbacks, verdicts *prometheus.CounterVec
	rules                                   *prometheus.CounterVec
	latency                                 *prometheus.HistogramVec
	historyWait                             prometheus.Histogram
	weight                                  *prometheus.GaugeVec
	holdsRefused, followUpsRefused          prometheus.Counter
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		outcomes: counter("fuseline_provider_outcomes_total", "Calls to providers, by how they ended.", "provider", "class"),
		billable: counter("fuseline_provider_billable_calls_total", "Calls that a provider is likely to bill.", "provider", "tenant"),
		fallbacks: counter("fuseline_fallbacks_total",
			"Signals that did not come live from their provider, by source: cached, fallback, stale or none.", "provider", "source"),
		verdicts: counter("fuseline_verdicts_total", "Verdicts stored for requests and late vetoes.", "status", "decision", "degraded"),
		rules:    counter("fuseline_rule_outcomes_total", "First verdicts in which a rule held or was undecided.", "feature", "rule", "outcome"),
		latency: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "fuseline_provider_duration_seconds", Help: "How long calls to providers took.",
			Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2, 3, 5, 10},
		}, []string{"provider"}),
		historyWait: with.NewHistogram(prometheus.HistogramOpts{
			Name: "fuseline_rule_history_wait_seconds", Help: "How long requests waited for the history that their rules read.",
			Buckets: []float64{.00025, .0005, .00075, .001, .0015, .002, .003, .005, .01, .05, .25, .5},
		}),
		weight: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "fuseline_provider_effective_weight", Help: "A provider's weight in the country's latest verdict.",
		}, []string{"provider", "country"}),
		holdsRefused: with.NewCounter(prometheus.CounterOpts{
			Name: "fuseline_holds_refused_total", Help: "Verdicts made final and stricter because the store of holds was full.",
		}),
		followUpsRefused: with.NewCounter(prometheus.CounterOpts{
			Name: "fuseline_follow_ups_refused_total", Help: "Verdicts left with an unheard provider because the store of follow-ups was full.",
		}),
	}
	for _, degraded := range []string{"false", "true"} {
		m.verdicts.WithLabelValues(string(fusion.OK), string(fusion.Allow), degraded)
	}
	return m
}

// providerMetrics are one provider's series under one config, looked up once.
type providerMetrics struct {
	all      *metrics
	provider string
	latency  prometheus.Observer
	outcomes map[carrier.Class]prometheus.Counter
	billable map[string]prometheus.Counter // by tenant
}

func (m *metrics) ofProvider(cfg *config.Config, provider string) *providerMetrics {
	p := &providerMetrics{
		all: m, provider: provider, latency: m.latency.WithLabelValues(provider),
		outcomes: map[carrier.Class]prometheus.Counter{}, billable: map[string]prometheus.Counter{},
	}
	for _, class := range []carrier.Class{
		carrier.Answered, carrier.NoData, carrier.Unavailable, carrier.TimedOut, carrier.Throttled, carrier.Account, carrier.BadRequest,
	} {
		p.outcomes[class] = m.outcomes.WithLabelValues(provider, string(class))
	}
	for _, source := range []string{verification.SourceCached, verification.SourceFallback, verification.SourceStale, verification.SourceNone} {
		m.fallbacks.WithLabelValues(provider, source)
	}
	for tenant := range cfg.Tenants {
		p.billable[tenant] = m.billable.WithLabelValues(provider, tenant)
	}
	return p
}

func (p *providerMetrics) count(tenant string, result *carrier.Result, latency time.Duration, cancelled bool) {
	class := result.Class
	if cancelled {
		class = "cancelled"
	}
	outcomes := p.outcomes[class]
	if outcomes == nil {
		outcomes = p.all.outcomes.WithLabelValues(p.provider, string(class))
	}
	outcomes.Inc()
	p.latency.Observe(latency.Seconds())
	if !result.Billable {
		return
	}
	billable := p.billable[tenant]
	if billable == nil { // the tenant is in the ingest's config, and not in this one
		billable = p.all.billable.WithLabelValues(p.provider, tenant)
	}
	billable.Inc()
}

func (m *metrics) countVerdict(v *streams.Verdict) {
	if v.Cause != verification.CauseRequest && v.Cause != verification.CauseLateAnswer {
		return
	}
	m.verdicts.WithLabelValues(v.Status, v.Decision, strconv.FormatBool(v.Degraded)).Inc()
	if v.Cause == verification.CauseRequest {
		for _, rule := range v.Rules {
			m.rules.WithLabelValues(v.Feature, rule, "held").Inc()
		}
		for _, rule := range v.UndecidedRules {
			m.rules.WithLabelValues(v.Feature, rule, "undecided").Inc()
		}
	}
	for i := range v.Signals {
		s := &v.Signals[i]
		if s.Reason == string(verification.ReasonNotNeeded) {
			continue
		}
		m.weight.WithLabelValues(s.Provider, v.Country).Set(s.Weight)
		if s.Source != verification.SourceLive {
			m.fallbacks.WithLabelValues(s.Provider, s.Source).Inc()
		}
	}
}
