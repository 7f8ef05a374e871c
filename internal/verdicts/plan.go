package verdicts

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verification"
)

// Orders and jobs carry a plan, and are stored in the format that it needs.
// Format 2 is for a plan with require_all, on_late_veto or its own follow_up, and for
// an order with an account. A release that reads only format 1 would ignore those.
// Format 3 is for a plan with packages, stages or rules.
const newestPlanFormat = 3

// formatOf is the format of an order whose plan needs planFormat.
func formatOf(o *verification.Order, planFormat int) int {
	if o.Account != "" {
		return max(planFormat, 2)
	}
	return planFormat
}

func planFormat(p *verification.Plan) int {
	if len(p.Packages) > 0 || len(p.Rules) > 0 || slices.ContainsFunc(p.Providers, func(w verification.Weighted) bool { return w.Stage > 0 }) {
		return 3
	}
	if p.Policy.RequireAll != 0 || p.Revoke || p.FollowUp != nil {
		return 2
	}
	return 1
}

// PlanFor resolves the policy of a tenant's request about a country's number.
func PlanFor(cfg *config.Config, tenant *config.Tenant, f *config.Feature, country string) *verification.Plan {
	plan := &verification.Plan{
		Feature: f.Name, ConfigHash: cfg.Hash, Policy: f.PolicyFor(tenant), Providers: ProvidersFor(cfg, f.Name, country),
		SwapWindow: f.SwapWindow, Grace: f.Grace, GraceCutsAll: f.GraceSet, ReuseFor: f.ReuseFor, MaxStale: f.MaxStale,
		HoldFor: f.HoldFor, Audit: f.Audit, Revoke: f.OnLateVeto == config.LateVetoRevoke, Packages: f.Packages,
	}
	for i := range plan.Providers {
		if w := &plan.Providers[i]; plan.Packages[w.Name] == nil { // or else the plan itself says what to ask for
			w.Sees = cfg.Providers[w.Name].Sees(country) & (f.Policy.Vetoes() | f.Policy.Require | f.Policy.RequireAll)
		}
	}
	if f.FollowUp != verification.DefaultFollowUp {
		plan.FollowUp = new(f.FollowUp)
	}
	for _, rule := range f.Rules {
		if rule.Decision == config.NoDecision {
			rule.Decision = ""
		}
		plan.Rules = append(plan.Rules, verification.Rule(rule))
	}
	return plan
}

// Listed gives an order's Listed. The lists themselves stay in the config.
func Listed(tenant *config.Tenant, f *config.Feature, e164 string) []string {
	if len(f.Rules) == 0 {
		return nil
	}
	return tenant.ListsWith(e164)
}

// ProvidersFor gives the providers that a feature asks about a country's numbers,
// heaviest first. A feature that the config lacks asks all of them.
func ProvidersFor(cfg *config.Config, feature, country string) (providers []verification.Weighted) {
	f := cfg.Features[feature]
	for name, p := range cfg.Providers {
		if f != nil && len(f.Providers) > 0 && !slices.Contains(f.Providers, name) {
			continue
		}
		// The carrier is known only once somebody has answered, so a provider
		// with a weight for any carrier has to be asked.
		weight, carriers := p.WeightsFor(country)
		if slices.Max(append(slices.Collect(maps.Values(carriers)), weight)) > 0 {
			providers = append(providers, verification.Weighted{Name: name, Weight: weight, Carriers: carriers, Fallback: fallbackIn(cfg, p, country)})
		}
	}
	slices.SortFunc(providers, func(a, b verification.Weighted) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Name, b.Name))
	})
	if f != nil && len(f.Stages) > 0 {
		setStages(providers, f)
	}
	return providers
}

// setStages leaves out the stages that have no provider in this country, so that none gets a share of the deadline.
func setStages(providers []verification.Weighted, f *config.Feature) {
	var used []int
	for _, w := range providers {
		used = append(used, f.StageOf(w.Name))
	}
	slices.Sort(used)
	used = slices.Compact(used)
	for i := range providers {
		providers[i].Stage = slices.Index(used, f.StageOf(providers[i].Name))
	}
}

func fallbackIn(cfg *config.Config, p *config.Provider, country string) string {
	if fallback := cfg.Providers[p.Fallback]; fallback == nil || !fallback.StandsInFor(country) {
		return ""
	}
	return p.Fallback
}
