package breakers

import (
	"time"

	"github.com/fuseline/fuseline/health"
)

// The reasons why a Permit is refused.
const (
	reasonOpen      = "breaker_open"
	reasonAccount   = "account"
	ReasonThrottled = "throttled"
)

// Permit is the breakers' answer to "may I call?". It survives JSON, so one
// process can report a call that another began.
type Permit struct {
	Allowed bool `json:"allowed"`
	// NeedsProbe means that the call may be made only if ClaimProbe allows it.
	NeedsProbe bool `json:"needs_probe,omitempty"`
	// Reason is set unless Allowed is.
	Reason string `json:"reason,omitempty"`
	// RetryAt is zero when nobody knows.
	RetryAt time.Time `json:"retry_at,omitzero"`

	// The rest is for ClaimProbe and Report.
	health.Key
	Generation      uint64 `json:"generation,omitempty"`
	WholeGeneration uint64 `json:"whole_generation,omitempty"`
	Lease           uint64 `json:"lease,omitempty,string"`
	// Background marks a permit from CheckBackground.
	Background bool `json:"job,omitempty"`
}

// Check says whether a provider may be called about a country's number, from
// memory. It covers the country's breaker, the provider's, and throttling.
func (v *View) Check(provider, country string) Permit {
	return v.check(health.Key{Provider: provider, Country: country}, false)
}

// CheckBackground is Check for a follow-up or a recheck. A half-open breaker
// refuses it until live traffic has made no probe for backgroundWait.
func (v *View) CheckBackground(provider, country string) Permit {
	return v.check(health.Key{Provider: provider, Country: country}, true)
}

func (v *View) check(key health.Key, background bool) Permit {
	v.mu.RLock()
	own, whole := v.keys[key], v.keys[key.Whole()]
	if own != nil && whole != nil {
		defer v.mu.RUnlock()
		return v.permit(own, whole, background)
	}
	v.mu.RUnlock()

	v.mu.Lock()
	defer v.mu.Unlock()
	return v.permit(v.replicaOf(key), v.replicaOf(key.Whole()), background)
}

// permit combines the country's breaker with the provider's. It needs the lock.
func (v *View) permit(own, whole *replica, background bool) Permit {
	p := Permit{Key: own.last.Key, Generation: own.last.Generation, WholeGeneration: whole.last.Generation, Background: background}
	if own.unrestricted() && whole.unrestricted() {
		p.Allowed = true
		return p
	}
	now, ownCredentials := time.Now(), v.hasOwnCredentials(p.Key)
	refused, forced := false, false
	refuse := func(until time.Time) {
		refused = true
		if until.After(p.RetryAt) {
			p.RetryAt = until.UTC()
		}
	}
	// Of several reasons, the last one set is the one that an operator most needs to hear.
	if now.Before(own.pausedUntil) {
		refuse(own.pausedUntil)
	}
	if now.Before(whole.pausedUntil) && !ownCredentials {
		refuse(whole.pausedUntil)
	}
	if refused {
		p.Reason = ReasonThrottled
	}
	for _, r := range [...]*replica{own, whole} {
		if r.last.To == health.Closed || r == whole && r.last.Spares(ownCredentials) {
			continue
		}
		if r.last.Account {
			p.Reason = reasonAccount
		} else if p.Reason != reasonAccount {
			p.Reason = reasonOpen
		}
		if r.last.To == health.Open || r.claiming || now.Before(r.nextClaim) {
			refuse(r.last.RetryAt())
			forced = forced || r.last.Cause == health.CauseForced
		}
		if background && r.last.To == health.HalfOpen && now.Before(r.backgroundWaitsUntil) {
			refuse(r.backgroundWaitsUntil)
		}
	}
	if forced {
		p.RetryAt = time.Time{}
	}
	p.Allowed = p.Reason == ""
	p.NeedsProbe = !p.Allowed && !refused
	return p
}

func (r *replica) unrestricted() bool {
	return r.last.To == health.Closed && (r.pausedUntil.IsZero() || time.Now().After(r.pausedUntil))
}

func (v *View) hasOwnCredentials(key health.Key) bool {
	provider := v.deps.Config.Get().Providers[key.Provider]
	return provider != nil && provider.SiteFor(key.Country).OwnCredentials
}

// Restricted reports whether any breaker is not closed, or any provider is paused.
func (v *View) Restricted() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, r := range v.keys {
		if !r.unrestricted() {
			return true
		}
	}
	return false
}

// Allows reports whether a live call would be made without being a probe.
func (v *View) Allows(provider, country string) bool { return v.Check(provider, country).Allowed }
