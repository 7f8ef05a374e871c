package app

import (
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/policy"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/version"
)

// Reload reads the config file again and puts all of it in force, or keeps the
// old config and says why. Writing its audit record is retried until ctx ends.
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
	if !limitsOf(cfg).Equal(limitsOf(old)) {
		if err := p.setUpAtReload(ctx, old, cfg); err != nil {
			if p.broker != nil {
				err = errors.Join(err, p.broker.Reload(old))
			}
			return err
		}
	}
	p.config.Swap(cfg)
	changes := config.Changes(old, cfg)
	p.log.Info("the config was reloaded", "changes", len(changes))
	// The record is written in the background. If NATS is away, waiting here would
	// block the next reload, which may bring the password that restores the connection.
	record, at := p.noteConfig(), time.Now()
	record.Changes = changes
	go func() {
		if err := p.policies.Reloaded(ctx, cfg, at, record); err != nil {
			p.log.Error("the reload was not recorded", "err", err)
		}
	}()
	return nil
}

// wirePolicy records the config that the process starts with, before it decides anything under it.
func (w *Wiring) wirePolicy(ctx context.Context) error {
	p := w.process
	p.policies = policy.NewLog(w.Bus, w.Config, w.Log, w.History.Ledger)
	w.Add(StageSupport, "policy", p.policies.Run)
	return p.policies.Started(ctx, p.noteConfig())
}

// noteConfig logs the warnings of the config in force, updates its metrics, and
// returns its audit record.
func (p *Process) noteConfig() records.Config {
	cfg := p.config.Get()
	for _, warning := range cfg.Warnings {
		p.log.Warn("the config deserves attention", "warning", warning)
	}
	p.reloads.loaded(cfg.Hash)
	return records.Config{ConfigHash: cfg.Hash, Process: p.id, Version: version.Number}
}
