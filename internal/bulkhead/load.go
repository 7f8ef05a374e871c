package bulkhead

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
)

// Load is what a fuser tells the fleet about one provider.
type Load struct {
	Provider string `json:"provider"`
	// Free is how many live calls could have a seat at once.
	Free int `json:"free"`
	// Crowded says that live calls are waiting for a seat all the same.
	Crowded bool `json:"crowded,omitempty"`
	// PerSecond is how many lookups the seats can serve, or 0 if that is not known yet.
	PerSecond float64 `json:"per_second,omitempty"`
	// Accounts are those that have a quota or expect lookups, or were called since the last Load.
	Accounts []AccountLoad `json:"accounts,omitempty"`
}

// AccountLoad is the part of a Load about one account.
type AccountLoad struct {
	// Country is set for an account that a country has to itself.
	Country  string         `json:"country,omitempty"`
	Quota    lanes.Quota    `json:"quota,omitzero"`
	Usage    lanes.QuotaUse `json:"usage,omitzero"`
	Expected Expected       `json:"expected,omitzero"`
}

// Tell describes each provider, in order. Each call's usage is told only once.
//
// Fewest is for ingests of the first release, which know one figure for all
// providers: the room of the fullest. It leaves out an idle provider of
// weight 0, because most requests need none of its seats.
func (s *Set) Tell() (loads []Load, fewest int) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	fewest, most := math.MaxInt, 0
	for name, p := range s.applied.Providers {
		load, seats := s.bulkheads[name].tell(p)
		loads, most = append(loads, load), max(most, load.Free)
		if load.Free < seats || p.Weight > 0 {
			fewest = min(fewest, load.Free)
		}
		if len(load.Accounts) > 0 && p.Weight > 0 {
			if own := load.Accounts[0]; own.Country == "" && own.Quota.Rate > 0 && !own.Quota.Outage {
				fewest = min(fewest, own.Quota.Free)
			}
		}
	}
	slices.SortFunc(loads, func(a, b Load) int { return strings.Compare(a.Provider, b.Provider) })
	return loads, min(fewest, most)
}

func (b *bulkhead) tell(p *config.Provider) (load Load, seats int) {
	b.do(func(now time.Time) {
		load.Provider, load.PerSecond = p.Name, math.Round(b.state.Capacity()*10)/10
		load.Free, _, seats = b.state.Load(now)
		load.Crowded = b.state.Crowded(now)
		for country := range p.Accounts() {
			a := AccountLoad{country, b.state.Quota(now, country), b.state.Tell(country), b.forecasts[country].expected()}
			if a.Quota != (lanes.Quota{}) || a.Usage.Calls > 0 || len(a.Usage.Throttled) > 0 || a.Expected != (Expected{}) {
				load.Accounts = append(load.Accounts, a)
			}
		}
	})
	slices.SortFunc(load.Accounts, func(a, b AccountLoad) int { return strings.Compare(a.Country, b.Country) })
	return load, seats
}

// Hear counts what another fuser told against the same quotas.
func (s *Set) Hear(loads []Load) {
	for _, load := range loads {
		if b := s.find(load.Provider); b != nil && len(load.Accounts) > 0 {
			b.do(func(now time.Time) {
				for _, a := range load.Accounts {
					b.state.Hear(now, a.Country, a.Usage)
				}
			})
		}
	}
}
