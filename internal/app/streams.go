package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

const setupTimeout = 10 * time.Second

func limitsOf(cfg *config.Config) bus.Limits {
	return bus.Limits{
		Replicas: cfg.NATS.Replicas, OutcomeAge: cfg.Retention.Outcomes,
		VerdictAge: cfg.LongestRetention(), MaxVerdicts: cmp.Or(cfg.Retention.MaxVerdicts, config.DefaultMaxVerdicts),
		HistoryAge: cfg.Retention.Verdicts, MaxHistory: cfg.Retention.MaxVerdicts, TenantAges: cfg.OwnRetentions(),
	}
}

func (p *Process) setUpStreams(ctx context.Context, cfg *config.Config) error {
	ctx, cancel := context.WithTimeout(ctx, setupTimeout)
	defer cancel()
	return p.bus.Setup(ctx, limitsOf(cfg))
}

// keepStreams makes the streams again if they are deleted, or NATS comes back empty.
func (p *Process) keepStreams(ctx context.Context) error {
	for bus.Pause(ctx, 2*time.Second) {
		attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		missing := p.bus.Missing(attempt)
		cancel()
		if !missing {
			continue
		}
		p.log.Warn("a stream is gone, and is made anew")
		if err := p.setUpStreams(ctx, p.config.Get()); errors.Is(err, bus.ErrNewerFormat) {
			return fmt.Errorf("keep the streams: %w", err)
		}
	}
	return nil
}
