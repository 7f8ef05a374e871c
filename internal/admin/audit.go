package admin

import (
	"cmp"
	"context"
	"time"

	"github.com/fuseline/fuseline/internal/records"
)

const recordTimeout = 5 * time.Second

// Audit records an action under the token's name, and refuses one that gives
// no reason. Call it before acting, so that nothing happens unrecorded.
func (r *Request) Audit(action records.Operator) (err error) {
	if action.Reason, err = CheckReason(action.Reason); err != nil {
		return err
	}
	return r.AuditLook(action)
}

// AuditLook is Audit for a look at personal data, which needs no reason. Call it before answering.
func (r *Request) AuditLook(action records.Operator) error {
	action.Operator = r.Operator
	if own := r.token.Tenants; action.Tenant == "" && len(own) == 1 {
		action.Tenant = own[0] // so that the tenant's own export has it
	}
	ctx, cancel := context.WithTimeout(r.Context(), recordTimeout)
	defer cancel()
	return r.bus.Record(ctx, "", records.TypeOperator, time.Now(), action)
}

// BackupRequest is the optional body of a request for a backup.
type BackupRequest struct {
	Reason string `json:"reason,omitempty"`
}

// AuditBackup is Audit for a request for a backup, which needs no reason.
func (r *Request) AuditBackup(action string) error {
	var body BackupRequest
	if r.ContentLength != 0 {
		if err := r.Decode(&body); err != nil {
			return err
		}
	}
	return r.Audit(records.Operator{Action: action, Reason: cmp.Or(body.Reason, "routine backup")})
}
