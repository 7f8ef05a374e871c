package alerts

import (
	"context"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
)

// CheckShares finds the tenants that have used up their share of a kind of job.
// meanwhile says what they then get.
func CheckShares(store *jobs.Store, kind, meanwhile string) Check {
	return func(ctx context.Context) (found []records.Condition, _ error) {
		for _, tenant := range store.Crowded(ctx, kind) {
			found = append(found, records.Condition{
				Key: "share_full/" + kind + "s/" + tenant, Firing: true, Since: time.Now().UTC(), Tenant: tenant, Severity: records.SeverityError,
				Summary: fmt.Sprintf("Tenant %s has used up its share of the store of %ss", tenant, kind), Meanwhile: meanwhile,
			})
		}
		return found, nil
	}
}
