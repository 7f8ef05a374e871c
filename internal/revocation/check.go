package revocation

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// The subject formats of RFC 9493 that are taken.
const (
	formatEmail  = "email"
	formatIssSub = "iss_sub"
	formatPhone  = "phone_number"
	formatOpaque = "opaque"
)

const maxReasonLength = 1000

// checkRevocation validates a request, puts its numbers in E.164, and gives it an
// id if it has none.
func checkRevocation(tenant string, req streams.Revocation) (*revocation, *streams.Problem) {
	r := &revocation{ID: req.ID, Tenant: tenant, Reason: strings.TrimSpace(req.Reason), AcceptedAt: time.Now().UTC()}
	if r.ID == "" {
		r.ID = rand.Text()
	}
	if problem := wire.CheckID(r.ID); problem != nil {
		return nil, problem
	}
	if utf8.RuneCountInString(r.Reason) > maxReasonLength {
		return nil, wire.Invalid("reason", fmt.Sprintf("must have at most %d characters", maxReasonLength))
	}
	if req.Phone == "" && req.Subject == nil {
		return nil, wire.Invalid("phone", "or subject is required")
	}
	if req.Phone != "" {
		number, problem := phone.Parse(req.Phone, req.Country)
		if problem != nil {
			return nil, problem
		}
		r.Phone = number.E164
	}
	if req.Subject != nil {
		subject, problem := checkSubject(*req.Subject, req.Country)
		if problem != nil {
			return nil, problem
		}
		r.Subject = &subject
	}
	return r, nil
}

// checkSubject refuses a subject that lacks a field of its format, or has any other.
func checkSubject(s streams.Subject, country string) (streams.Subject, *streams.Problem) {
	own := streams.Subject{Format: s.Format}
	var problem *streams.Problem
	switch s.Format {
	case formatEmail:
		own.Email = s.Email
		at := strings.LastIndexByte(s.Email, '@')
		if at < 1 || at == len(s.Email)-1 || strings.ContainsAny(s.Email, " \t\r\n<>") {
			problem = wire.Invalid("subject.email", "must be a bare address, such as user@example.com")
		}
	case formatIssSub:
		if own.Iss, own.Sub = s.Iss, s.Sub; s.Iss == "" || s.Sub == "" {
			problem = wire.Invalid("subject", "needs both iss and sub")
		}
	case formatOpaque:
		if own.ID = s.ID; s.ID == "" {
			problem = wire.Invalid("subject.id", "is required")
		}
	case formatPhone:
		var number phone.Number
		if number, problem = phone.Parse(s.PhoneNumber, country); problem != nil && problem.Field == "phone" {
			problem = wire.Fault(problem.Code, "subject.phone_number", strings.TrimPrefix(problem.Detail, "phone "))
		}
		own.PhoneNumber, s.PhoneNumber = number.E164, number.E164
	default:
		problem = wire.Invalid("subject.format", "must be email, iss_sub, phone_number or opaque")
	}
	if problem == nil && own != s {
		problem = wire.Invalid("subject", "has a field that its format does not use")
	}
	return own, problem
}
