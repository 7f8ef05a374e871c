package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/version"
)

const setupTimeout = 10 * time.Second

// Reload swaps the whole config file in, or keeps the old one and says why.
// Its audit record waits out a NATS outage, for as long as ctx lasts.
func (p *Process) Reload(ctx context.Context) error {
	p.reloading.Lock()
	defer p.reloading.Unlock()
	err := p.reload(ctx)
	if err != nil {
		p.reloads.successful.Set(0)
		p.log.Error("the config was not reloaded, and the old one stays", "err", err)
	}
	return err
}

func (p *Process) reload(ctx context.Context) error {
	select {
	case <-p.started:
	default:
		return errors.New("the process is still starting")
	}
	old := p.config.Get()
	cfg, err := config.Load(p.options.ConfigPath, vendors.Types())
	if err != nil {
		return err
	}
	if err := p.certificate.load(); err != nil {
		return err
	}
	if p.broker != nil {
		if err := p.broker.Reload(cfg); err != nil {
			return err
		}
	}
	if limitsOf(cfg) != limitsOf(old) {
		if err := p.setUpStreams(ctx, cfg); err != nil {
			if p.broker != nil {
				err = errors.Join(err, p.broker.Reload(old))
			}
			return err
		}
	}
	p.config.Swap(cfg)
	changes := config.Changes(old, cfg)
	p.log.Info("the config was reloaded", "changes", len(changes))
	// Not waited for: the next reload may be the one that brings NATS back.
	record, at := p.noteConfig(changes), time.Now()
	go func() {
		if err := p.bus.Record(ctx, "", records.TypeConfig, at, record); err != nil {
			p.log.Error("the reload was not recorded", "err", err)
		}
	}()
	return nil
}

// noteConfig logs and counts the config now in force, and gives its audit record.
func (p *Process) noteConfig(changes []string) records.Config {
	cfg := p.config.Get()
	for _, warning := range cfg.Warnings {
		p.log.Warn("the config deserves attention", "warning", warning)
	}
	p.reloads.loaded(cfg.Hash)
	return records.Config{ConfigHash: cfg.Hash, Process: p.id, Version: version.Number, Changes: changes}
}

func limitsOf(cfg *config.Config) bus.Limits {
	return bus.Limits{
		Replicas: cfg.NATS.Replicas, VerdictAge: cfg.Retention.Verdicts, MaxVerdicts: cfg.Retention.MaxVerdicts, OutcomeAge: cfg.Retention.Outcomes,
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
		look, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		missing := p.bus.Missing(look)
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
