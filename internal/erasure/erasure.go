// Package erasure removes one person's data, for one tenant, from every store.
package erasure

import (
	"context"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/wire"
)

// Request asks for the erasure of a tenant's number, or of its account.
type Request struct {
	Tenant string
	// Phone is in E.164 form. Exactly one of Phone and Account is set.
	Phone, Account string
	// By is a key's ID or an operator's name. The audit log keeps it, and Reason.
	By, Reason string
}

// Deps is what a Service uses.
type Deps struct {
	History *history.Client
}

// Service erases, in any role. It is safe for concurrent use.
type Service struct {
	history *history.Client
}

// NewService does no I/O.
func NewService(d Deps) *Service { return &Service{history: d.History} }

// Erase gives the number of verifications that it removed. It can safely be
// repeated, and [wire.AsProblem] gives the caller's answer to any of its errors.
func (s *Service) Erase(ctx context.Context, r Request) (erased int, err error) {
	people := history.Request{Tenant: r.Tenant, Phone: r.Phone, Account: r.Account}.Tokens()
	if len(people) != 1 {
		return 0, wire.Invalid("phone", "or account is required, and not both")
	}
	if err := s.history.Ping(ctx); err != nil {
		return 0, err
	}
	e, err := s.history.Ledger.Add(ctx, people[0])
	if err != nil {
		return 0, err
	}
	return s.history.Erase(ctx, e)
}

// Covers reports whether a recent erasure takes a request that came at the given time.
func (s *Service) Covers(tenant, phone, account string, received time.Time) bool {
	return s.history.Ledger.Covers(history.Request{Tenant: tenant, Phone: phone, Account: account, Received: received})
}

// All reads every erasure ever made, for an archivist that was restored from a backup.
func (s *Service) All(ctx context.Context) (erasedAt func(history.Token) (time.Time, bool), err error) {
	return s.history.Ledger.All(ctx)
}
