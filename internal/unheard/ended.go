package unheard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/when"
)

const (
	// endedQuiet is how long after the last verification gave up on a provider that
	// provider's alert ends.
	endedQuiet = 2 * time.Minute
	// minuteSlack leaves time for a minute's last writes. One that is later still
	// makes a second record for that minute.
	minuteSlack = 2 * time.Second
)

// endedCounts counts the verifications that ended unheard, by provider and then country.
type endedCounts map[string]map[string]int64

func (c endedCounts) add(provider, country string, n int64) {
	if c[provider] == nil {
		c[provider] = map[string]int64{}
	}
	c[provider][country] += n
}

func (c endedCounts) merge(other endedCounts) {
	for provider, byCountry := range other {
		for country, n := range byCountry {
			c.add(provider, country, n)
		}
	}
}

func sum(byCountry map[string]int64) (total int64) {
	for _, n := range byCountry {
		total += n
	}
	return total
}

// minuteTally becomes one tenant's audit records for one minute.
type minuteTally struct {
	Tenant string      `json:"tenant"`
	Minute time.Time   `json:"minute"`
	Counts endedCounts `json:"counts"`
}

func minuteCloses(minute time.Time) time.Time { return minute.Add(time.Minute + minuteSlack) }

func (t *minuteTally) add(tenant string, minute time.Time, counts endedCounts) {
	if t.Counts == nil {
		*t = minuteTally{tenant, minute, endedCounts{}}
	}
	t.Counts.merge(counts)
}

func (t *minuteTally) evaluate(now time.Time) (r report, next time.Time) {
	if closes := minuteCloses(t.Minute); now.Before(closes) {
		return r, closes
	}
	for _, provider := range slices.Sorted(maps.Keys(t.Counts)) {
		for _, country := range slices.Sorted(maps.Keys(t.Counts[provider])) {
			r.Unheard = append(r.Unheard, records.Unheard{
				Tenant: t.Tenant, Provider: provider, Country: country, Minute: t.Minute, Count: t.Counts[provider][country],
			})
		}
	}
	return r, time.Time{}
}

// providerTally is the alert about one provider that verifications give up on.
type providerTally struct {
	Provider  string           `json:"provider"`
	Since     time.Time        `json:"since"`
	Last      time.Time        `json:"last"`
	ByCountry map[string]int64 `json:"by_country"`
	Raised    raised           `json:"raised,omitzero"`
}

func (t *providerTally) add(provider string, now time.Time, byCountry map[string]int64) {
	if t.ByCountry == nil {
		*t = providerTally{Provider: provider, Since: now.UTC(), ByCountry: map[string]int64{}}
	}
	t.Last = when.Latest(t.Last, now.UTC())
	for country, n := range byCountry {
		t.ByCountry[country] += n
	}
}

func (t *providerTally) evaluate(now time.Time) (r report, next time.Time) {
	// The first evaluation always fires, even one that is later than endedQuiet, or
	// the operator would never be told.
	firing := t.Raised.At.IsZero() || now.Sub(t.Last) < endedQuiet
	r.Condition = t.Raised.raise(now, t.condition(firing), sum(t.ByCountry))
	if !firing {
		return r, time.Time{}
	}
	return r, when.Earliest(t.Last.Add(endedQuiet), now.Add(recountEvery))
}

func (t *providerTally) condition(firing bool) records.Condition {
	c := records.Condition{
		Key: "unheard/" + t.Provider, Firing: firing, Since: t.Since, Provider: t.Provider, Severity: records.SeverityError,
		Countries: slices.Sorted(maps.Keys(t.ByCountry)),
		Meanwhile: fmt.Sprintf("Their verdicts stand and %s is not asked about them again, so a SIM swap or another veto that only it could see goes unreported", t.Provider),
	}
	var named []string
	mostFirst := func(a, b string) int { return cmp.Compare(t.ByCountry[b], t.ByCountry[a]) }
	for _, country := range slices.SortedStableFunc(slices.Values(c.Countries), mostFirst) {
		named = append(named, fmt.Sprintf("%s %d", country, t.ByCountry[country]))
	}
	if len(named) > maxNamed {
		c.Details = named
	}
	c.Summary = fmt.Sprintf("%s ended with %s unheard since %s: %s", verifications(sum(t.ByCountry)), t.Provider, timeOfDay(t.Since), list(named))
	return c
}
