package history

import "github.com/fuseline/fuseline/internal/bus"

// Token stands for one tenant's phone number or account in indexes and erasures.
// It is a plain hash, which whoever tries every number can reverse. So it is
// personal data, and whatever outlives an erasure holds a keyed hash of it instead.
type Token string

// PhoneToken is the token of a number in E.164 form.
func PhoneToken(tenant, phone string) Token { return Token(bus.Hash("phone", tenant, phone)) }

// AccountToken is the token of an account.
func AccountToken(tenant, account string) Token { return Token(bus.Hash("account", tenant, account)) }
