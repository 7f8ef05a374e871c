package ingest

import (
	"sync"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// planCache keeps each encoded plan of the config in force. The config
// and the world's countries bound its size.
type planCache struct {
	mu     sync.Mutex
	config *config.Config
	plans  map[planKey]verdicts.EncodedPlan
}

type planKey struct {
	feature, country string
	minTrust         float64
}

func (c *planCache) get(cfg *config.Config, tenant *config.Tenant, feature *config.Feature, country string) (verdicts.EncodedPlan, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.config != cfg {
		c.config, c.plans = cfg, map[planKey]verdicts.EncodedPlan{}
	}
	key := planKey{feature.Name, country, tenant.MinTrust}
	if plan, ok := c.plans[key]; ok {
		return plan, nil
	}
	plan, err := verdicts.EncodePlan(verdicts.PlanFor(cfg, tenant, feature, country))
	if err == nil {
		c.plans[key] = plan
	}
	return plan, err
}
