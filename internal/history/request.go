package history

import (
	"bytes"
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

// Tokens gives the tokens of its number and its account, if it has them.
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

// Request is the revision's verification as an erasure sees it. It is empty if the JSON is no verdict.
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

// Person is a tenant's number or account, known only by its token.
type Person struct {
	Tenant string `json:"tenant"`
	Token  Token  `json:"token"`
}

// personalMembers are the names under which stored JSON holds a number or an account.
var personalMembers = []struct {
	opening []byte
	token   func(tenant, value string) Token
}{
	{[]byte(`"phone":"`), PhoneToken},
	{[]byte(`"phone_number":"`), PhoneToken},
	{[]byte(`"account":"`), AccountToken},
}

// MayBeIn reports whether compact JSON has the person's number or account, for any
// tenant. It is far quicker than decoding.
func (p Person) MayBeIn(data []byte) bool {
	for _, member := range personalMembers {
		for _, rest, found := bytes.Cut(data, member.opening); found; _, rest, found = bytes.Cut(rest, member.opening) {
			value, _, _ := bytes.Cut(rest, []byte{'"'})
			if bytes.IndexByte(value, '\\') >= 0 || member.token(p.Tenant, string(value)) == p.Token {
				return true // a value with an escape is left for the caller to decode
			}
		}
	}
	return false
}
