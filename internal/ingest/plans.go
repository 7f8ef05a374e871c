package ingest

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
)

// planCache keeps the JSON of each plan of the config in force. The config
// and the world's countries bound its size.
type planCache struct {
	mu     sync.Mutex
	config *config.Config
	plans  map[planKey][]byte
}

type planKey struct {
	feature, country string
	minTrust         float64
}

func (c *planCache) get(cfg *config.Config, tenant *config.Tenant, feature *config.Feature, country string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.config != cfg {
		c.config, c.plans = cfg, map[planKey][]byte{}
	}
	key := planKey{feature.Name, country, tenant.MinTrust}
	if plan, ok := c.plans[key]; ok {
		return plan, nil
	}
	plan, err := wire.Marshal(resolvePlan(cfg, tenant, feature, country))
	if err == nil {
		c.plans[key] = plan
	}
	return plan, err
}

func resolvePlan(cfg *config.Config, tenant *config.Tenant, f *config.Feature, country string) verdicts.Plan {
	plan := verdicts.Plan{
		Feature: f.Name, ConfigHash: cfg.Hash, Policy: f.Policy, SwapWindow: f.SwapWindow, Grace: f.Grace,
		ReuseFor: f.ReuseFor, MaxStale: f.MaxStale, HoldFor: f.HoldFor, Audit: f.Audit,
	}
	plan.Policy.MinTrust = tenant.MinTrust
	for name, p := range cfg.Providers {
		if len(f.Providers) > 0 && !slices.Contains(f.Providers, name) {
			continue
		}
		// The carrier is known only once somebody has answered, so a provider
		// with a weight for any carrier has to be asked.
		weight, carriers := p.WeightsFor(country)
		if slices.Max(append(slices.Collect(maps.Values(carriers)), weight)) > 0 {
			plan.Providers = append(plan.Providers, verdicts.Weighted{Name: name, Weight: weight, Carriers: carriers, Fallback: fallbackIn(cfg, p, country)})
		}
	}
	slices.SortFunc(plan.Providers, func(a, b verdicts.Weighted) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Name, b.Name))
	})
	return plan
}

func fallbackIn(cfg *config.Config, p *config.Provider, country string) string {
	if fallback := cfg.Providers[p.Fallback]; fallback == nil || !fallback.StandsInFor(country) {
		return ""
	}
	return p.Fallback
}
