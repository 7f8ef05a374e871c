package historyapi

import (
	"context"
	"net/http"
	"regexp"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// OperatorErasure is the body of a POST to ErasePath, whose answer is a streams.Erased.
type OperatorErasure struct {
	streams.Erasure
	// Tenant is left out for all tenants that the token sees.
	Tenant string `json:"tenant,omitempty"`
	Reason string `json:"reason"`
}

// EraseTimeout bounds the erasure of one person in one tenant.
const EraseTimeout = 30 * time.Second

var internationalNumber = regexp.MustCompile(`\+(?:[ ()./-]*\d){8}`)

func (d Deps) serveErase(w http.ResponseWriter, r *admin.Request) error {
	ask := OperatorErasure{Erasure: blankErasure, Tenant: wire.Absent}
	if err := r.Decode(&ask, "tenant"); err != nil {
		return err
	}
	switch ask.Tenant {
	case "": // a script's unset variable must not erase the person in every tenant
		return wire.Invalid("tenant", "is empty; leave it out to take every tenant")
	case wire.Absent:
		ask.Tenant = ""
	}
	person, problem := checkErasure(ask.Erasure)
	if problem != nil {
		return problem
	}
	reason, err := admin.CheckReason(ask.Reason)
	if err != nil {
		return err
	}
	if err := admin.CheckImpersonal(reason, person.Phone, person.Account); err != nil {
		return err
	}
	if internationalNumber.MatchString(reason) { // it may be one that the account has used
		return wire.Invalid("reason", "must not hold a phone number, since the audit log keeps it for ever")
	}
	tenants, err := d.tenants(r, ask.Tenant)
	if err != nil {
		return err
	}
	var total streams.Erased
	for _, tenant := range tenants {
		// An erasure that has begun is finished even if the operator hangs up.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), EraseTimeout)
		erased, err := d.Erasures.Erase(ctx, erasure.Request{Tenant: tenant, Phone: person.Phone, Account: person.Account, By: r.Operator, Reason: reason})
		cancel()
		if err != nil {
			return err
		}
		total.Erased += erased
	}
	wire.WriteJSON(w, http.StatusOK, total)
	return nil
}
