package revocation

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
)

// ErasureKind lets an erasure drop a number's revocations that are not yet announced.
func ErasureKind() erasure.Kind {
	return erasure.Kind{Name: jobKind, Requests: func(j *jobs.Job) ([]history.Request, error) {
		state, err := jobs.StateOf[jobState](j)
		if err != nil || state.Pending == nil {
			return nil, err
		}
		return state.Pending.requests(), nil
	}}
}

func (r *revocation) requests() (all []history.Request) {
	for _, number := range r.numbers() {
		all = append(all, history.Request{Tenant: r.Tenant, Phone: number, Received: r.AcceptedAt})
	}
	return all
}

// NumberIn gives the number that a SecurityEvent's Claims name, if any.
func NumberIn(data []byte) (string, error) {
	var c claims
	if err := json.Unmarshal(data, &c); err != nil {
		return "", fmt.Errorf("decode a security event: %w", err)
	}
	return cmp.Or(c.Subject.PhoneNumber, c.Events[eventSessionRevoked].Subject.User.PhoneNumber), nil
}
