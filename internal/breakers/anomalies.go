package breakers

import (
	"fmt"
	"maps"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/records"
)

// anomalies finds, in the outcome stream, the troubles that open no breaker: a jump
// in a country's "no data" or bad requests, and a refused package. It does no I/O.
type anomalies struct {
	// NoData and BadRequests are by provider, then country.
	NoData      map[string]map[string]*jump `json:"no_data"`
	BadRequests map[string]map[string]*jump `json:"bad_request"`
	// Refusals is by provider, then the country with its own account, or "*".
	Refusals map[string]map[string]*refusal `json:"refusals"`
}

func newAnomalies() anomalies {
	return anomalies{
		NoData: map[string]map[string]*jump{}, BadRequests: map[string]map[string]*jump{},
		Refusals: map[string]map[string]*refusal{},
	}
}

func (a *anomalies) apply(now time.Time, e Entry, settings health.Settings) []records.Condition {
	if e.Settings != nil {
		return a.forgetRemoved(settings)
	}
	if e.Report == nil {
		return nil
	}
	var changes []records.Condition
	for i := range e.Report.Observations {
		o := &e.Report.Observations[i]
		if c, changed := a.seeRefusal(now, o, settings); changed {
			changes = append(changes, c)
		}
		if o.Result == health.Good {
			if j := cell(a.NoData, o.Key); j.see(now, o.noData) {
				changes = append(changes, j.noData(o.Key))
			}
		}
		if o.Result == health.Good || o.badRequest {
			if j := cell(a.BadRequests, o.Key); j.see(now, o.badRequest) {
				changes = append(changes, j.badRequests(o.Key))
			}
		}
	}
	return changes
}

func cell[T any](table map[string]map[string]*T, key health.Key) *T {
	row := table[key.Provider]
	if row == nil {
		row = map[string]*T{}
		table[key.Provider] = row
	}
	if row[key.Country] == nil {
		row[key.Country] = new(T)
	}
	return row[key.Country]
}

// forgetRemoved ends the conditions that no further call could end.
func (a *anomalies) forgetRemoved(settings health.Settings) []records.Condition {
	before := a.firing()
	forget(a.NoData, settings)
	forget(a.BadRequests, settings)
	forget(a.Refusals, settings)
	return before.ChangesTo(a.firing())
}

func forget[T any](table map[string]T, settings health.Settings) {
	maps.DeleteFunc(table, func(provider string, _ T) bool {
		_, kept := settings.Providers[provider]
		return !kept
	})
}

func (a *anomalies) firing() condition.Set {
	all := condition.Set{}
	addFiring(all, a.NoData, (*jump).noData)
	addFiring(all, a.BadRequests, (*jump).badRequests)
	addFiring(all, a.Refusals, (*refusal).condition)
	return all
}

func addFiring[T any](to condition.Set, table map[string]map[string]T, describe func(T, health.Key) records.Condition) {
	for provider, row := range table {
		for country, watched := range row {
			to.Add(describe(watched, health.Key{Provider: provider, Country: country}))
		}
	}
}

const (
	// A jump is a share of empty answers more than jumpSlack above the usual one,
	// kept up until the excess sums to jumpAlarm answers. That takes 18 in a
	// row where there were none, and chance alone does not get there.
	jumpSlack = 0.3
	jumpAlarm = 12
	// The usual share is judged from at least jumpWarmUp answers, and about
	// the last jumpMemory.
	jumpWarmUp = 20
	jumpMemory = 2000
	// After a jump has lasted this long, its share is taken as the usual one.
	jumpSettles = 24 * time.Hour
)

// jump is a cumulative-sum test on the share of one key's answers that are
// empty: "no data" in one use, bad requests in the other. It works alike at
// one call a minute and at a thousand a second.
type jump struct {
	Usual  answerCount `json:"usual"`
	Excess float64     `json:"excess,omitempty"`
	// Recent are the answers since Excess was last zero. They join Usual only
	// if they turn out to be no jump.
	Recent answerCount `json:"recent,omitzero"`
	condition.Tracker
}

type answerCount struct {
	Answers float64 `json:"answers"`
	Empty   float64 `json:"empty"`
}

func (t answerCount) share() float64 { return t.Empty / max(t.Answers, 1) }

// see reports whether Firing changed.
func (j *jump) see(now time.Time, empty bool) bool {
	value := 0.0
	if empty {
		value = 1
	}
	j.Recent.Answers++
	j.Recent.Empty += value
	if j.Usual.Answers >= jumpWarmUp {
		j.Excess = min(max(j.Excess+value-j.Usual.share()-jumpSlack, 0), jumpAlarm)
	}
	switch {
	case j.Firing && now.Sub(j.Since) >= jumpSettles:
		*j = jump{Tracker: j.Tracker}
	case j.Firing && j.Excess == 0:
		j.Recent = answerCount{}
	case j.Excess == 0:
		answers := j.Usual.Answers + j.Recent.Answers
		keep := min(1, jumpMemory/answers)
		j.Usual, j.Recent = answerCount{answers * keep, (j.Usual.Empty + j.Recent.Empty) * keep}, answerCount{}
	}
	_, changed := j.Observe(now, j.Excess == jumpAlarm || j.Firing && j.Excess > 0, 0)
	return changed
}

func (j *jump) condition(kind string, key health.Key, summary, meanwhile string) records.Condition {
	if j.Firing {
		summary += fmt.Sprintf(": %.0f%% of late, against %.0f%%", 100*j.Recent.share(), 100*j.Usual.share())
	}
	return records.Condition{
		Key: kind + "/" + key.String(), Firing: j.Firing, Since: j.Since, Provider: key.Provider, Country: key.Country,
		Summary: summary, Meanwhile: meanwhile,
	}
}

func (j *jump) noData(key health.Key) records.Condition {
	return j.condition("no_data", key,
		fmt.Sprintf("%s has no data for many more %s numbers than usual", key.Provider, key.Country),
		"Verdicts for those numbers rest on the other providers.")
}

func (j *jump) badRequests(key health.Key) records.Condition {
	return j.condition("bad_request", key,
		fmt.Sprintf("%s rejects many more requests about %s numbers than usual", key.Provider, key.Country),
		"Verdicts for those numbers rest on the other providers, and miss a swap that only this one can see.")
}

// refusalLasts ends a refusal in a country that has had no call since.
const refusalLasts = time.Hour

// refusal is an account's trouble with one or more packages.
type refusal struct {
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

func (r *refusal) condition(account health.Key) records.Condition {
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
