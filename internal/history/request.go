package history

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"
)

// Request is all that an erasure needs to know of a verification, a call or a
// revocation: whom it was about, and when it came.
type Request struct {
	Tenant, Phone, Account string
	Received               time.Time
}

// Tokens gives those of its number and its account, as far as it has them.
func (r Request) Tokens() (tokens []Token) {
	if r.Phone != "" {
		tokens = append(tokens, PhoneToken(r.Tenant, r.Phone))
	}
	if r.Account != "" {
		tokens = append(tokens, AccountToken(r.Tenant, r.Account))
	}
	return tokens
}

// before counts in milliseconds, as a stored revision does, so that every store agrees.
func (r Request) before(erasure time.Time) bool { return r.Received.UnixMilli() <= erasure.UnixMilli() }

// Covers reports whether the erasure takes a request.
func (e Erasure) Covers(r Request) bool {
	return r.before(e.At) && slices.Contains(r.Tokens(), e.Person)
}

// Request reads it from the revision. It is empty if the JSON is no verdict.
func (r *Revision) Request() Request {
	var v struct {
		Tenant    string    `json:"tenant"`
		Phone     string    `json:"phone"`
		Account   string    `json:"account"`
		DecidedAt time.Time `json:"decided_at"`
	}
	if json.Unmarshal(r.JSON, &v) != nil {
		return Request{}
	}
	return Request{Tenant: v.Tenant, Phone: v.Phone, Account: v.Account, Received: cmp.Or(r.Received, v.DecidedAt)}
}

// Hides is Covers for a revision, whose JSON it reads only if it must.
func (l *Ledger) Hides(r Revision) bool { return l.AnySince(r.Received) && l.Covers(r.Request()) }
