package verdicts

import (
	"context"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/rules"
	"github.com/fuseline/fuseline/internal/verification"
)

// Tally reads what rules need of the history of an order that has no verdict yet.
func (s *Store) Tally(ctx context.Context, o *verification.Order, needs rules.Needs) (*verification.History, error) {
	return s.history.Tally(ctx, history.Tally{
		Tenant: o.Tenant, Phone: o.Phone, Account: o.Account, At: o.Received, Counts: needs.Counts, ReportedFraud: needs.ReportedFraud,
	})
}
