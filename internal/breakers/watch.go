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

// watch finds, in the outcome stream, the troubles that open no breaker: a jump
// in a country's "no data" or bad requests, and a refused package. It does no I/O.
type watch struct {
	// NoData and BadRequests are by provider, then country.
	NoData      map[string]map[string]*jump `json:"no_data"`
	BadRequests map[string]map[string]*jump `json:"bad_request"`
	// Refusals is by provider, then the country with its own account, or "*".
	Refusals map[string]map[string]*refusal `json:"refusals"`
}

func newWatch() watch {
	return watch{
		NoData: map[string]map[string]*jump{}, BadRequests: map[string]map[string]*jump{},
		Refusals: map[string]map[string]*refusal{},
	}
}

func (w *watch) apply(now time.Time, e Entry, settings health.Settings) []records.Condition {
	if e.Settings != nil {
		return w.forgetRemoved(settings)
	}
	if e.Report == nil {
		return nil
	}
	var changes []records.Condition
	for i := range e.Report.Observations {
		o := &e.Report.Observations[i]
		if c, changed := w.seeRefusal(now, o, settings); changed {
			changes = append(changes, c)
		}
		if o.Result == health.Good {
			if n := cell(w.NoData, o.Key); n.see(now, o.noData) {
				changes = append(changes, n.noData(o.Key))
			}
		}
		if o.Result == health.Good || o.badRequest {
			if n := cell(w.BadRequests, o.Key); n.see(now, o.badRequest) {
				changes = append(changes, n.badRequests(o.Key))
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
func (w *watch) forgetRemoved(settings health.Settings) []records.Condition {
	before := w.firing()
	forget(w.NoData, settings)
	forget(w.BadRequests, settings)
	forget(w.Refusals, settings)
	return before.ChangesTo(w.firing())
}

func forget[T any](table map[string]T, settings health.Settings) {
	maps.DeleteFunc(table, func(provider string, _ T) bool {
		_, kept := settings.Providers[provider]
		return !kept
	})
}

func (w *watch) firing() condition.Set {
	all := condition.Set{}
	addFiring(all, w.NoData, (*jump).noData)
	addFiring(all, w.BadRequests, (*jump).badRequests)
	addFiring(all, w.Refusals, (*refusal).condition)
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
	// A jump that lasts this long is the new normal.
	jumpSettles = 24 * time.Hour
)

// jump is a cumulative-sum test on the share of one key's answers that are
// empty: "no data" in one use, bad requests in the other. It works alike at
// one call a minute and at a thousand a second.
type jump struct {
	Usual  tally   `json:"usual"`
	Excess float64 `json:"excess,omitempty"`
	// Recent are the answers since Excess was last zero. They join Usual only
	// if they turn out to be no jump.
	Recent tally `json:"recent,omitzero"`
	condition.Tracker
}

type tally struct {
	Answers float64 `json:"answers"`
	Empty   float64 `json:"empty"`
}

func (t tally) share() float64 { return t.Empty / max(t.Answers, 1) }

// see reports whether Firing changed.
func (n *jump) see(now time.Time, empty bool) bool {
	value := 0.0
	if empty {
		value = 1
	}
	n.Recent.Answers++
	n.Recent.Empty += value
	if n.Usual.Answers >= jumpWarmUp {
		n.Excess = min(max(n.Excess+value-n.Usual.share()-jumpSlack, 0), jumpAlarm)
	}
	switch {
	case n.Firing && now.Sub(n.Since) >= jumpSettles:
		*n = jump{Tracker: n.Tracker}
	case n.Firing && n.Excess == 0:
		n.Recent = tally{}
	case n.Excess == 0:
		answers := n.Usual.Answers + n.Recent.Answers
		keep := min(1, jumpMemory/answers)
		n.Usual, n.Recent = tally{answers * keep, (n.Usual.Empty + n.Recent.Empty) * keep}, tally{}
	}
	_, changed := n.Observe(now, n.Excess == jumpAlarm || n.Firing && n.Excess > 0, 0)
	return changed
}

func (n *jump) condition(kind string, key health.Key, summary, meanwhile string) records.Condition {
	if n.Firing {
		summary += fmt.Sprintf(": %.0f%% of late, against %.0f%%", 100*n.Recent.share(), 100*n.Usual.share())
	}
	return records.Condition{
		Key: kind + "/" + key.String(), Firing: n.Firing, Since: n.Since, Provider: key.Provider, Country: key.Country,
		Summary: summary, Meanwhile: meanwhile,
	}
}

func (n *jump) noData(key health.Key) records.Condition {
	return n.condition("no_data", key,
		fmt.Sprintf("%s has no data for many more %s numbers than usual", key.Provider, key.Country),
		"Verdicts for those numbers rest on the other providers.")
}

func (n *jump) badRequests(key health.Key) records.Condition {
	return n.condition("bad_request", key,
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
	Country string       `json:"country"` // of the last
}

func (w *watch) seeRefusal(now time.Time, o *Observation, settings health.Settings) (c records.Condition, changed bool) {
	account := o.Key
	if !o.OwnCredentials {
		account = o.Whole()
	}
	if o.refused != 0 {
		r := cell(w.Refusals, account)
		began := r.Facts == 0
		r.Facts, r.Last, r.Country = r.Facts|o.refused, now, o.Country
		if !began {
			return c, false
		}
		r.Since, r.Detail = now, o.Detail
		return r.condition(account), true
	}
	r := w.Refusals[account.Provider][account.Country]
	if r == nil || o.Result != health.Good {
		return c, false
	}
	// A package may be refused in one country or for some numbers only, so one
	// whole answer is not enough.
	quiet := now.Sub(r.Last)
	if quiet < refusalLasts && (o.Country != r.Country || quiet < settings.For(o.Provider).Window) {
		return c, false
	}
	delete(w.Refusals[account.Provider], account.Country)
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
