package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/records"
)

// leadUp is how long before a breaker opens its failures belong to the incident.
const leadUp = time.Minute

// Verdicts counts degraded first verdicts, and splits them by decision.
type Verdicts struct {
	Degraded  int `json:"degraded"`
	Allowed   int `json:"allowed"`
	SteppedUp int `json:"stepped_up"`
	Held      int `json:"held"`
	Denied    int `json:"denied"`
	// HeldThenDenied are those of Held that were denied before the range ended.
	HeldThenDenied int `json:"held_then_denied"`
	// Overturned counts the allows that a later veto replaced, even after the
	// range ended. They need not have been degraded.
	Overturned int `json:"overturned"`
}

func (v *Verdicts) count(decision fusion.Decision, n int) {
	v.Degraded += n
	switch decision {
	case fusion.Allow:
		v.Allowed += n
	case fusion.StepUp:
		v.SteppedUp += n
	case fusion.Hold:
		v.Held += n
	case fusion.Deny:
		v.Denied += n
	}
}

// miss is the verdicts of one second and one decision that lacked a provider
// whose breaker was closed.
type miss struct {
	second   time.Time
	decision fusion.Decision
	count    int
	// overturned are those that were overturned before any incident began.
	overturned int
	// incident is set if one then began.
	incident *Incident
}

// counts is where a first verdict was counted.
type counts struct {
	counted []*Verdicts
	misses  []*miss
}

// each also visits the incidents that have claimed its misses since.
func (c counts) each(visit func(*Verdicts)) {
	for _, verdicts := range c.counted {
		visit(verdicts)
	}
	for _, m := range c.misses {
		if m.incident != nil {
			visit(&m.incident.Verdicts)
		}
	}
}

func (b *timelineBuilder) addVerdict(v verdict) {
	name, decision := verificationKey{v.Tenant, v.ID}, fusion.Decision(v.Decision)
	if v.Revision > 1 {
		b.settle(name, decision)
		b.revise(v)
		return
	}
	where := b.count(v)
	if decision == fusion.Hold && len(where.counted) > 0 {
		b.holds[name] = where
	}
	b.remember(v, where)
}

// count adds a first verdict to the incidents of the providers that it lacked.
func (b *timelineBuilder) count(v verdict) (where counts) {
	if !v.Degraded || !matches(b.query.Tenants, v.Tenant) {
		return where
	}
	decision := fusion.Decision(v.Decision)
	for _, signal := range v.Signals {
		key := breakerKey{signal.Provider, v.Country}
		if !unavailable(signal) || !b.wants(key) {
			continue
		}
		if len(where.counted) == 0 {
			where.counted = append(where.counted, &b.Verdicts)
		}
		if i := b.incidentOf(key, signal, v.OccurredAt); i != nil {
			where.counted = append(where.counted, &i.Verdicts)
		} else {
			where.misses = append(where.misses, b.addMiss(key, v.Time, decision))
		}
	}
	for _, verdicts := range where.counted {
		verdicts.count(decision, 1)
	}
	return where
}

func unavailable(s records.Signal) bool {
	return s.Source == "fallback" || s.Source == "stale" || s.Reason != "" && s.Reason != "no_data" && s.Reason != "bad_request" && s.Reason != "not_needed"
}

// incidentOf returns the incident that kept a provider from answering, or nil.
func (b *timelineBuilder) incidentOf(key breakerKey, signal records.Signal, at time.Time) *Incident {
	whole := breakerKey{key.provider, anyCountry}
	if i := cmp.Or(b.ongoing(key), b.ongoing(whole)); i != nil || signal.Reason != "breaker_open" {
		return i
	}
	// The breaker closed after this verdict was decided, and before it was recorded.
	if own, all := b.latest[key], b.latest[whole]; own != nil && all != nil && all.ClosedAt.After(own.ClosedAt) {
		return all
	} else if own != nil || all != nil {
		return cmp.Or(own, all)
	}
	// The breaker has been open, without a transition, for longer than lookBack.
	return b.begin(key, at)
}

func (b *timelineBuilder) addMiss(key breakerKey, at time.Time, decision fusion.Decision) *miss {
	second := at.Truncate(time.Second)
	misses := b.misses[key]
	for len(misses) > 0 && second.Sub(misses[0].second) > leadUp {
		misses = misses[1:]
	}
	for _, m := range slices.Backward(misses) {
		if !m.second.Equal(second) {
			break
		}
		if m.decision == decision {
			m.count++
			return m
		}
	}
	m := &miss{second: second, decision: decision, count: 1}
	b.misses[key] = append(misses, m)
	return m
}

// claimMisses gives an incident the verdicts of the failures that began it.
func (b *timelineBuilder) claimMisses(opened breakerKey, i *Incident, at time.Time) {
	for key, misses := range b.misses {
		if key != opened && (breakerKey{key.provider, anyCountry}) != opened {
			continue
		}
		for _, m := range misses {
			if at.Sub(m.second) <= leadUp {
				m.incident = i
				i.Verdicts.count(m.decision, m.count)
				i.Verdicts.Overturned += m.overturned
			}
		}
		delete(b.misses, key)
	}
}

// settle follows a held verdict to its end.
func (b *timelineBuilder) settle(name verificationKey, decision fusion.Decision) {
	where, held := b.holds[name]
	if !held || decision == fusion.Hold {
		return
	}
	delete(b.holds, name)
	if decision == fusion.Deny {
		where.each(func(v *Verdicts) { v.HeldThenDenied++ })
	}
}
