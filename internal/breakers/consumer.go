package breakers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/lease"
)

// leaseKey picks the working consumer. That only saves effort: two that both believe
// they hold the lease compute the same transitions, and each is published once.
const leaseKey = "health.lease"

var leaseTiming = lease.Timing{RenewEvery: 400 * time.Millisecond, Length: 2 * time.Second}

// Consumer derives the breakers from the outcome stream. Every fuser runs one;
// the holder of a lease works and the others stand by.
type Consumer struct {
	deps     Deps
	reloaded <-chan struct{}
	active   prometheus.Gauge
	lag      prometheus.Gauge
}

// NewConsumer returns a consumer that can be run once Prepare has succeeded.
func NewConsumer(deps Deps) *Consumer {
	metrics := promauto.With(deps.Metrics)
	return &Consumer{
		deps:     deps,
		reloaded: deps.Config.Changed(),
		active: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "fuseline_health_consumer_active", Help: "1 in the process that derives the breakers from the outcome stream.",
		}),
		lag: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "fuseline_health_consumer_lag", Help: "Entries of the outcome stream that wait for the active health consumer.",
		}),
	}
}

// Prepare puts this process's breaker settings in the stream, ahead of any
// attempt that it reports. While configs differ, the settings loaded last hold for the fleet.
func (c *Consumer) Prepare(ctx context.Context) error {
	if err := bus.Persist(ctx, c.appendSettings); err != nil {
		return fmt.Errorf("store the breaker settings: %w", err)
	}
	return nil
}

func (c *Consumer) appendSettings(ctx context.Context) error {
	settings := SettingsOf(c.deps.Config.Get())
	if c.deps.Agreed != nil && !c.deps.Agreed() {
		// This config may be the older one, and leaving out a provider would close its open breakers.
		inForce, err := c.loadState(ctx)
		if err != nil {
			return err
		}
		for provider, rules := range inForce.Machine.Settings().Providers {
			if _, known := settings.Providers[provider]; !known {
				settings.Providers[provider] = rules
			}
		}
	}
	return appendEntry(ctx, c.deps.Bus, Entry{Settings: &settings})
}

// Run works or stands by until ctx ends.
func (c *Consumer) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { c.followReloads(ctx) })

	lease.Lead(ctx, c.deps.Bus, leaseKey, c.deps.ID, leaseTiming, func(ctx context.Context) {
		if err := c.work(ctx); err != nil && ctx.Err() == nil {
			c.deps.Log.Warn("the health consumer starts again", "err", err)
		}
	})
	return nil
}

func (c *Consumer) followReloads(ctx context.Context) {
	for reloaded := c.reloaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-reloaded:
			reloaded = c.deps.Config.Changed()
			_ = bus.Persist(ctx, c.appendSettings) // it fails only when ctx ends
		}
	}
}
