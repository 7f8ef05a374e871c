package breakers

import (
	"maps"
	"time"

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
	Refusals map[string]map[string]*packageRefusal `json:"refusals"`
}

func newAnomalies() anomalies {
	return anomalies{
		NoData: map[string]map[string]*jump{}, BadRequests: map[string]map[string]*jump{},
		Refusals: map[string]map[string]*packageRefusal{},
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
	addFiring(all, a.Refusals, (*packageRefusal).condition)
	return all
}

func addFiring[T any](to condition.Set, table map[string]map[string]T, describe func(T, health.Key) records.Condition) {
	for provider, row := range table {
		for country, watched := range row {
			to.Add(describe(watched, health.Key{Provider: provider, Country: country}))
		}
	}
}
