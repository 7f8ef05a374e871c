package fuser

import (
	"context"

	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/spend"
	"github.com/fuseline/fuseline/internal/verification"
)

// overBudget gives the refusal of a call to a provider that has spent its budget.
// To the machine it is an outage, like an open breaker.
func (f *Fuser) overBudget(provider string) (refusal breakers.Permit, spent bool) {
	until, spent := f.Spend.ProviderSpent(provider)
	return breakers.Permit{Reason: string(verification.ReasonBudget), RetryAt: until}, spent
}

// charge counts a call that was billed. It comes before the seat is released, so that
// whoever takes the seat next finds the budget as it now is.
func (r *run) charge(c *lookup, target *target, result *carrier.Result) {
	if !result.Billable {
		return
	}
	o := r.order
	cost := vendors.Price(target.provider, c.country, target.settings.Packages, c.query)
	r.f.Spend.Charge(spend.Item{Provider: c.provider, Country: c.country, Tenant: o.Tenant, Feature: o.Plan.Feature}, cost)
	r.store.Charge(c.provider, cost)
}

// storeLateCost tells history of the calls that no revision of this run has carried.
func (r *run) storeLateCost() {
	if err := r.store.StoreLateCost(context.Background()); err != nil {
		r.f.Log.Warn("history may lack the cost of a verification's late calls; usage has it", "err", err)
	}
}
