package bulkhead

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
)

// Set is one fuser's bulkheads.
type Set struct {
	config     *config.Live
	metrics    prometheus.Registerer
	turnedAway *prometheus.CounterVec

	mu      sync.RWMutex
	applied *config.Config
	// A provider that a reload removes stays here, for the lookups in flight.
	bulkheads map[string]*bulkhead
}

// NewSet makes a bulkhead for each provider in the config.
func NewSet(cfg *config.Live, metrics prometheus.Registerer) *Set {
	s := &Set{
		config:    cfg,
		metrics:   metrics,
		bulkheads: make(map[string]*bulkhead),
		turnedAway: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "fuseline_bulkhead_turned_away_total",
			Help: "Calls that were refused a seat, or evicted from one.",
		}, []string{"provider", "how"}),
	}
	s.applyConfig()
	metrics.MustRegister(quotaMetrics{s})
	return s
}

// Run applies reloads until ctx ends.
func (s *Set) Run(ctx context.Context) error {
	for {
		changed := s.config.Changed()
		s.applyConfig()
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

// Acquire waits for a seat. It fails with ctx's error, or if the bulkhead refuses the lookup.
func (s *Set) Acquire(ctx context.Context, l Lookup) (*Seat, error) {
	b := s.find(l.Provider)
	if b == nil {
		s.applyConfig() // the caller may have seen a reload before Run did
		if b = s.find(l.Provider); b == nil {
			return nil, errFull
		}
	}
	return b.acquire(ctx, l)
}

func (s *Set) find(provider string) *bulkhead {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.bulkheads[provider]
}

// applyConfig brings the bulkheads into line with the config in force.
func (s *Set) applyConfig() {
	s.mu.Lock()
	defer s.mu.Unlock()
	cfg := s.config.Get()
	if cfg == s.applied {
		return
	}
	s.applied = cfg
	for name, p := range cfg.Providers {
		b := s.bulkheads[name]
		if b == nil {
			b = s.newBulkhead(p, cfg.Admission.SLO)
			s.bulkheads[name] = b
		}
		b.do(func(now time.Time) {
			b.state.Configure(p.MaxConcurrent, cfg.Admission.SLO)
			b.state.SetWeights(cfg.Admission.Weights)
			for country, rate := range p.Accounts() {
				b.state.SetRate(country, rate)
			}
			b.state.Step(now)
		})
	}
}

func (s *Set) newBulkhead(p *config.Provider, slo time.Duration) *bulkhead {
	b := &bulkhead{
		state:     lanes.NewBulkhead(p.MaxConcurrent, slo),
		refusals:  s.turnedAway.WithLabelValues(p.Name, "refused"),
		evictions: s.turnedAway.WithLabelValues(p.Name, "evicted"),
	}
	gauge := func(name, help string, value func() int) {
		promauto.With(s.metrics).NewGaugeFunc(
			prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"provider": p.Name}},
			func() float64 { return float64(value()) })
	}
	gauge("fuseline_bulkhead_busy_seats", "Calls in flight.", func() int {
		_, busy, _ := b.load()
		return busy
	})
	gauge("fuseline_bulkhead_seats", "Seats on offer: max_concurrent, or fewer while the provider queues inside.", func() int {
		_, _, seats := b.load()
		return seats
	})
	return b
}
