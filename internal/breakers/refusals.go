package breakers

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
)

// refusalLasts ends a refusal in a country that has had no call since.
const refusalLasts = time.Hour

// packageRefusal is an account's trouble with one or more packages.
type packageRefusal struct {
	Facts   fusion.Facts `json:"facts"`
	Detail  string       `json:"detail,omitempty"`
	Since   time.Time    `json:"since"`
	Last    time.Time    `json:"last"`
	Country string       `json:"country"` // of the last refusal
}

func (a *anomalies) seeRefusal(now time.Time, o *Observation, settings health.Settings) (c records.Condition, changed bool) {
	account := o.Key
	if !o.OwnCredentials {
		account = o.Whole()
	}
	if o.refused != 0 {
		r := cell(a.Refusals, account)
		began := r.Facts == 0
		r.Facts, r.Last, r.Country = r.Facts|o.refused, now, o.Country
		if !began {
			return c, false
		}
		r.Since, r.Detail = now, o.Detail
		return r.condition(account), true
	}
	r := a.Refusals[account.Provider][account.Country]
	if r == nil || o.Result != health.Good {
		return c, false
	}
	// A package may be refused in one country or for some numbers only, so one
	// answer with nothing refused does not show that the refusal is over.
	quiet := now.Sub(r.Last)
	if quiet < refusalLasts && (o.Country != r.Country || quiet < settings.For(o.Provider).Window) {
		return c, false
	}
	delete(a.Refusals[account.Provider], account.Country)
	c = r.condition(account)
	c.Firing = false
	return c, true
}

func (r *packageRefusal) condition(account health.Key) records.Condition {
	c := records.Condition{
		Key: "package_refused/" + account.Provider, Firing: true, Since: r.Since, Provider: account.Provider,
		Summary:   fmt.Sprintf("%s refuses this account the package for %s", account.Provider, r.Facts),
		Meanwhile: "Its other facts are still used. The refused ones are unknown unless another provider sees them.",
	}
	if account.Country != health.AllCountries {
		c.Key, c.Country = "package_refused/"+account.String(), account.Country
	}
	if r.Detail != "" {
		c.Summary += " (" + r.Detail + ")"
	}
	return c
}
