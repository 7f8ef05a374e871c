package admission

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bulkhead"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
)

// unlimited is the room of an account that has no quota.
const unlimited = 1 << 30

// fusers holds the latest report of each fuser that is still heard from.
type fusers map[string]fuserReport

type fuserReport struct {
	*startsMessage
	at time.Time
}

func (f fusers) hear(now time.Time, m *startsMessage) {
	if len(m.Classes) == 0 {
		delete(f, m.Fuser)
	} else {
		f[m.Fuser] = fuserReport{m, now}
	}
}

// setRooms gives the gate its part of the fleet's room. Sharing is how many ingests split it.
func (f fusers) setRooms(gate *lanes.Gate, now time.Time, cfg *config.Config, sharing int) {
	maps.DeleteFunc(f, func(_ string, r fuserReport) bool { return now.Sub(r.at) > fuserTimeout })
	give := func(resource string, room lanes.Room) {
		for class := range room.Free {
			room.Free[class] = (room.Free[class] + sharing - 1) / sharing // or nobody would use the last seat
		}
		room.PerSecond /= float64(sharing)
		gate.SetRoom(now, resource, room)
	}
	for name, p := range cfg.Providers {
		seats, expected := f.seats(p), f.expected(name, func(string) bool { return true })
		for class, free := range seats.Free {
			seats.Free[class] = roomLessExpected(expected, free, seats.PerSecond)
		}
		give(name, seats)
		for country := range p.Accounts() {
			a, free, rate := account{name, country}, unlimited, 0.0
			if quota := f.quota(a); quota.Rate > 0 && !quota.Outage {
				free, rate = roomLessExpected(f.expected(name, func(c string) bool { return c == country }), quota.Free, quota.Rate), quota.Rate
			}
			give(a.quotaName(), lanes.Room{Free: [...]int{free, free, free, free}, PerSecond: rate, Accumulates: true})
		}
	}
}

// roomLessExpected takes from the free room what the later stages of admitted requests
// will need, and may be negative. Lookups that are still to come count only as far as
// they exceed what the provider can serve until then.
func roomLessExpected(e bulkhead.Expected, free int, perSecond float64) int {
	served := max(float64(free), perSecond*e.Lead.Seconds())
	return min(free, int(math.Ceil(served-e.Coming))) - e.Waiting
}

// expected sums what the fleet's later stages want of some of a provider's accounts.
func (f fusers) expected(provider string, counts func(country string) bool) (all bulkhead.Expected) {
	for _, report := range f {
		load := report.provider(provider)
		if load == nil {
			continue
		}
		for _, one := range load.Accounts {
			if e := one.Expected; counts(one.Country) {
				all = bulkhead.Expected{Waiting: all.Waiting + e.Waiting, Coming: all.Coming + e.Coming, Lead: max(all.Lead, e.Lead)}
			}
		}
	}
	return all
}

// seats counts a provider's free seats. Fusers get requests in turn, so each counts
// for as many as the fullest has. If none is reporting, it assumes one that is idle,
// so that a bounded amount of work is accepted for a fuser that is about to start.
func (f fusers) seats(p *config.Provider) (room lanes.Room) {
	if len(f) == 0 {
		idle := p.MaxConcurrent
		return lanes.Room{Free: [...]int{idle, idle, idle, idle}, Assumed: true}
	}
	var serving [lanes.Classes]int
	for _, report := range f {
		// A fuser of the first release gives one figure for all providers.
		load := bulkhead.Load{Free: report.Free}
		if reported := report.provider(p.Name); reported != nil {
			load = *reported
		}
		for _, class := range report.Classes {
			if serving[class]++; serving[class] == 1 || load.Free < room.Free[class] {
				room.Free[class] = load.Free
			}
		}
		if slices.Max(report.Classes) > lanes.P0 {
			room.PerSecond, room.Crowded = room.PerSecond+load.PerSecond, room.Crowded || load.Crowded
		}
	}
	for class, n := range serving {
		room.Free[class] *= n
	}
	return room
}

// quota gives the latest view that has a limit, since each is of the whole fleet.
// It is an outage if any fuser says so.
func (f fusers) quota(a account) (latest lanes.Quota) {
	var at time.Time
	outage := false
	for _, report := range f {
		load := report.provider(a.provider)
		if load == nil {
			continue
		}
		for _, one := range load.Accounts {
			if one.Country != a.country {
				continue
			}
			if outage = outage || one.Quota.Outage; one.Quota.Rate > 0 && report.at.After(at) {
				latest, at = one.Quota, report.at
			}
		}
	}
	latest.Outage = outage
	return latest
}

// quotas lists, in order, the accounts that have a quota or are throttled.
func (f fusers) quotas(cfg *config.Config) (quotas []Quota) {
	for name, p := range cfg.Providers {
		for country := range p.Accounts() {
			if q := f.quota(account{name, country}); q.Rate > 0 || q.Outage {
				quotas = append(quotas, Quota{Provider: name, Country: country, Rate: q.Rate, Learned: q.Learned, Outage: q.Outage})
			}
		}
	}
	slices.SortFunc(quotas, func(a, b Quota) int { return cmp.Compare(a.Account(), b.Account()) })
	return quotas
}
