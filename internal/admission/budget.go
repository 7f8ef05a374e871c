package admission

import (
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
)

// Budgets says who has spent their daily budget, and until when.
type Budgets interface {
	TenantSpent(*config.Tenant) (until time.Time, spent bool)
	ProviderSpent(name string) (until time.Time, spent bool)
	AnyProviderSpent() bool
}

// budgetWait is how long a request's tenant has no budget for it. Only a verification costs anything.
func (c *Controller) budgetWait(now time.Time, r Request) time.Duration {
	if r.Tenant.DailyBudget == 0 || r.BucketsOnly || r.Class == lanes.P0 {
		return 0
	}
	if until, spent := c.budgets.TenantSpent(r.Tenant); spent {
		return until.Sub(now)
	}
	return 0
}

// BudgetSpent is the refusal of work for a tenant that has no budget until then.
func BudgetSpent(until time.Time) error { return layerBudget.problem(time.Until(until)) }

// budgeted passes over a provider whose budget is spent as it does one whose breaker is open,
// so that a request is held to the seats of the fallback that it will use.
type budgeted struct {
	Breakers
	budgets Budgets
}

// withBudgets takes nil for no budgets.
func withBudgets(breakers Breakers, budgets Budgets) Breakers {
	if budgets == nil {
		return breakers
	}
	return budgeted{breakers, budgets}
}

func (b budgeted) Restricted() bool { return b.Breakers.Restricted() || b.budgets.AnyProviderSpent() }

func (b budgeted) Allows(provider, country string) bool {
	_, spent := b.budgets.ProviderSpent(provider)
	return !spent && b.Breakers.Allows(provider, country)
}
