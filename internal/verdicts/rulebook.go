package verdicts

import (
	"context"
	"errors"
	"fmt"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verification"
)

var rulebookFormat = bus.Format{Name: "rulebook", Newest: 1}

// rulebook is as much of a config as it takes to explain its verdicts. The state bucket
// has one for each config that was ever loaded, so that no verdict is explained by a later one.
type rulebook struct {
	Format   int                     `json:"format"`
	Features map[string]featureRules `json:"features"`
	// MinTrust is that of most tenants, and Exceptions has the others', which keeps a large config's rulebook small.
	MinTrust   float64            `json:"min_trust"`
	Exceptions map[string]float64 `json:"exceptions,omitempty"`
}

type featureRules struct {
	Policy fusion.Policy `json:"policy"`
	// OwnMinTrust is set if the policy's goes before the tenant's.
	OwnMinTrust bool                `json:"own_min_trust,omitempty"`
	Rules       []verification.Rule `json:"rules,omitempty"`
}

func rulebookKey(configHash string) string { return "rulebook." + configHash }

func rulebookOf(cfg *config.Config) rulebook {
	book := rulebook{Format: rulebookFormat.Written(), Features: map[string]featureRules{}, Exceptions: map[string]float64{}}
	for name, f := range cfg.Features {
		plan := PlanFor(cfg, &config.Tenant{}, f, "")
		book.Features[name] = featureRules{Policy: plan.Policy, OwnMinTrust: f.MinTrust.Set, Rules: plan.Rules}
	}
	tenantsWith := map[float64]int{}
	for _, t := range cfg.Tenants {
		if tenantsWith[t.MinTrust]++; tenantsWith[t.MinTrust] > tenantsWith[book.MinTrust] {
			book.MinTrust = t.MinTrust
		}
	}
	for name, t := range cfg.Tenants {
		if t.MinTrust != book.MinTrust {
			book.Exceptions[name] = t.MinTrust
		}
	}
	return book
}

// KeepRulebook stores what explains the verdicts of a config, unless another process has.
func KeepRulebook(ctx context.Context, b *bus.Bus, cfg *config.Config) error {
	if err := b.WriteState(ctx, rulebookKey(cfg.Hash), rulebookOf(cfg), 0); !errors.Is(err, bus.ErrConflict) {
		return err
	}
	return nil
}

// PlanOf gives at least the policy and rules that a revision was decided under, or nil if they
// were not kept. cfg is the config in force, and held the plan of its hold, if it has one.
func (s *Store) PlanOf(ctx context.Context, found Found, cfg *config.Config, held *verification.Plan) (*verification.Plan, error) {
	switch tenant, feature := cfg.Tenants[found.Tenant], cfg.Features[found.Feature]; {
	case found.ConfigHash == cfg.Hash && tenant != nil && feature != nil:
		return PlanFor(cfg, tenant, feature, found.Country), nil
	case held != nil && (found.ConfigHash == held.ConfigHash || found.ConfigHash == ""): // the first release stored it only in the hold
		return held, nil
	case found.ConfigHash == "":
		return nil, nil
	}
	var book rulebook
	if _, err := s.bus.ReadState(ctx, rulebookKey(found.ConfigHash), &book); err != nil {
		return nil, fmt.Errorf("read a config's rulebook: %w", err)
	}
	f, kept := book.Features[found.Feature]
	if readable := rulebookFormat.Check(book.Format) == nil; !kept || !readable {
		return nil, nil
	}
	if !f.OwnMinTrust {
		f.Policy.MinTrust = book.MinTrust
		if own, ok := book.Exceptions[found.Tenant]; ok {
			f.Policy.MinTrust = own
		}
	}
	return &verification.Plan{Feature: found.Feature, ConfigHash: found.ConfigHash, Policy: f.Policy, Rules: f.Rules}, nil
}
