package deliver

import (
	"context"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// maxAuditLag is how long a record may wait for the auditor.
const maxAuditLag = time.Minute

// auditorConditions looks at the oldest record that is not in the log. It is
// done here because an auditor that is down cannot say so.
func (e *Engine) auditorConditions(ctx context.Context) ([]records.Condition, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	backlog, err := e.env.Bus.AuditBacklog(ctx)
	if err != nil || backlog.Oldest.IsZero() || time.Since(backlog.Oldest) < e.maxAuditLag {
		return nil, err
	}
	return []records.Condition{{
		Key: "auditor_behind", Firing: true, Since: backlog.Oldest.UTC(), Summary: "The auditor is behind, or not running",
		Meanwhile: "Verdicts are not affected. Records wait on NATS, and audit exports lack them",
	}}, nil
}
