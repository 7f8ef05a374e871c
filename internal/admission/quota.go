package admission

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/records"
)

// Quota is the limit on an account's calls, as an operator sees it.
type Quota struct {
	Provider string `json:"provider"`
	// Country is set for an account that a country has to itself.
	Country string `json:"country,omitempty"`
	// Rate is the calls a second that the fleet keeps to, or 0 for no limit.
	Rate float64 `json:"rate"`
	// Learned is the rate that the provider's throttling showed, if it has.
	Learned float64 `json:"learned,omitempty"`
	// Outage is set while the provider refuses nearly every call, or has
	// asked for a long pause.
	Outage bool `json:"outage,omitempty"`
}

// Account names the provider, and the country if it has an account of its own.
func (q Quota) Account() string { return account{q.Provider, q.Country}.String() }

// quotaHold is how long an alert outlasts its cause. It spans the calm part of a
// quota that is counted by the minute, and a fuser's restart.
const quotaHold = 75 * time.Second

// quotaConditions gives the alerts that these quotas call for.
func quotaConditions(now time.Time, quotas []Quota) condition.Set {
	firing := condition.Set{}
	for _, q := range quotas {
		c := records.Condition{Firing: true, Since: now.UTC(), Provider: q.Provider, Country: q.Country}
		switch {
		case q.Outage:
			c.Key, c.Severity = "throttled/"+q.Account(), records.SeverityError
			c.Summary = q.Account() + " is throttling nearly every call, or has asked for a long pause"
			c.Meanwhile = "Verdicts come from its fallback and the other providers, and are degraded"
		case q.Learned > 0:
			c.Key = "quota/" + q.Account()
			c.Summary = fmt.Sprintf("%s throttles calls beyond about %.0f a second: set its rate, or have the quota raised", q.Account(), q.Learned)
			c.Meanwhile = "Requests that need more than that are refused, lowest class first"
		default:
			continue
		}
		firing.Add(c)
	}
	return firing
}
