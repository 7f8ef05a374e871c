package spend

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/records"
)

// holder is whoever can have a budget: a provider or a tenant.
type holder struct{ provider, tenant string }

// Budget is a provider's or a tenant's, with what the fleet has spent of it today.
type Budget struct {
	Provider string       `json:"provider,omitempty"`
	Tenant   string       `json:"tenant,omitempty"`
	Limit    money.Amount `json:"daily_budget"`
	Spent    money.Amount `json:"spent"`
}

// Holder gives "provider" or "tenant", and its name.
func (b Budget) Holder() (kind, name string) {
	if b.Provider != "" {
		return "provider", b.Provider
	}
	return "tenant", b.Tenant
}

// low reports whether 80% is spent. The config's bound on amounts keeps this from overflowing.
func (b Budget) low() bool { return b.Spent >= (4*b.Limit+4)/5 }

func budgetsIn(cfg *config.Config) (budgets []Budget) {
	for name, p := range cfg.Providers {
		if p.DailyBudget > 0 {
			budgets = append(budgets, Budget{Provider: name, Limit: p.DailyBudget})
		}
	}
	for name, t := range cfg.Tenants {
		if t.DailyBudget > 0 {
			budgets = append(budgets, Budget{Tenant: name, Limit: t.DailyBudget})
		}
	}
	return budgets
}

// Budgets lists those of the config: the providers', and then the tenants'.
func (l *Ledger) Budgets() []Budget {
	budgets := budgetsIn(l.Config.Get())
	slices.SortFunc(budgets, func(a, b Budget) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Provider, b.Provider))
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, b := range budgets {
		budgets[i].Spent = l.currentDay().spent[holder{b.Provider, b.Tenant}]
	}
	return budgets
}

// ProviderSpent reports whether a provider's budget is spent, and if so until when.
func (l *Ledger) ProviderSpent(name string) (until time.Time, spent bool) {
	p := l.Config.Get().Providers[name]
	if p == nil {
		return time.Time{}, false
	}
	return l.spent(holder{provider: name}, p.DailyBudget)
}

// TenantSpent is ProviderSpent for a tenant.
func (l *Ledger) TenantSpent(t *config.Tenant) (until time.Time, spent bool) {
	return l.spent(holder{tenant: t.Name}, t.DailyBudget)
}

// AnyProviderSpent reports whether ProviderSpent is true of any.
func (l *Ledger) AnyProviderSpent() bool {
	for name, p := range l.Config.Get().Providers {
		if _, spent := l.spent(holder{provider: name}, p.DailyBudget); spent {
			return true
		}
	}
	return false
}

func (l *Ledger) spent(h holder, limit money.Amount) (until time.Time, spent bool) {
	if limit == 0 {
		return time.Time{}, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.currentDay()
	return d.start.Add(day), d.spent[h] >= limit
}

// Check lists the budgets that are low or spent, for the alerts' watchdog. One that
// is spent is still low, or the warning would be resolved just as it came true.
func (l *Ledger) Check(context.Context) (firing []records.Condition, _ error) {
	now, currency := time.Now().UTC(), l.Config.Get().Currency
	for _, b := range l.Budgets() {
		kind, name := b.Holder()
		limit := strings.TrimSpace(b.Limit.String() + " " + currency)
		effect := "is not asked. Its signals say budget, and each feature's posture decides"
		if b.Tenant != "" {
			effect = "gets a 429 for each verification that is not P0"
		}
		c := records.Condition{Firing: true, Since: now, Provider: b.Provider, Tenant: b.Tenant}
		if b.low() {
			c.Key, c.Summary = "budget_low/"+kind+"/"+name, fmt.Sprintf("The %s %s has used 80%% of its daily budget of %s", kind, name, limit)
			c.Meanwhile = fmt.Sprintf("Once it is spent, %s %s", name, effect)
			firing = append(firing, c)
		}
		if b.Spent >= b.Limit {
			c.Key, c.Summary = "budget_spent/"+kind+"/"+name, fmt.Sprintf("The %s %s has spent its daily budget of %s", kind, name, limit)
			c.Meanwhile = fmt.Sprintf("Until 00:00 UTC, or a reload with a higher daily_budget, %s %s", name, effect)
			c.Severity = records.SeverityError
			firing = append(firing, c)
		}
	}
	return firing, nil
}
