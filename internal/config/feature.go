package config

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// DefaultFeature always exists, and the others start from its values.
const DefaultFeature = "default"

// The values of [Feature.Audit].
const (
	AuditNotable = "notable"
	AuditAll     = "all"
	AuditNone    = "none"
)

// defaultFollowUp is the default of [Feature.FollowUp].
const defaultFollowUp = time.Hour

// The values of [Feature.OnLateVeto].
const (
	LateVetoNone   = "none"
	LateVetoRevoke = "revoke"
)

// Feature is the policy for one kind of check, such as a sign-in or a payout.
type Feature struct {
	Name string
	// Policy lacks MinTrust: see PolicyFor.
	Policy     fusion.Policy `yaml:",inline"`
	MinTrust   Optional      `yaml:"min_trust"`
	SwapWindow time.Duration `yaml:"swap_window"`
	// Providers limits who is asked. Empty means all.
	Providers []string `yaml:"providers"`
	// Stages orders them. Those that it leaves out come last.
	Stages [][]string `yaml:"stages"`
	// Packages replace, by provider, what it is asked for in every country.
	Packages map[string][]string `yaml:"packages"`
	Deadline time.Duration       `yaml:"deadline"`
	Grace    time.Duration       `yaml:"grace"`
	ReuseFor time.Duration       `yaml:"reuse_for"`
	MaxStale time.Duration       `yaml:"max_stale"`
	HoldFor  time.Duration       `yaml:"hold_for"`
	Audit    string              `yaml:"audit"`
	// FollowUp is how long an unheard provider is still asked after a verdict.
	// Zero means never.
	FollowUp time.Duration `yaml:"follow_up"`
	// OnLateVeto says what else happens when a veto follows an allow.
	OnLateVeto string `yaml:"on_late_veto"`
	Rules      []Rule `yaml:"rules"`
	// GraceSet is true when the file sets grace, here or in the default
	// feature. Only then does grace cut short a call about a watched fact.
	GraceSet bool
}

// PolicyFor gives the feature's policy, with the tenant's min_trust unless it has its own.
func (f *Feature) PolicyFor(t *Tenant) fusion.Policy {
	policy := f.Policy
	policy.MinTrust = f.MinTrust.Or(t.MinTrust)
	return policy
}

// noVeto lifts an inherited veto, and leaves the fact to its penalty.
const noVeto fusion.Decision = "none"

var decisions = []fusion.Decision{fusion.Allow, fusion.StepUp, fusion.Hold, fusion.Deny}

func (f *Feature) resolve(r *report, c *Config, name string) {
	f.Name = name
	checkName(r, f, name)
	positive(r, &f.SwapWindow, &f.Deadline, &f.HoldFor)
	oneOf(r, &f.Audit, f.Audit, AuditNotable, AuditAll, AuditNone)
	oneOf(r, &f.OnLateVeto, f.OnLateVeto, LateVetoNone, LateVetoRevoke)
	f.GraceSet = r.isSet(&f.Grace) || r.isSet(&c.Features[DefaultFeature].Grace)
	if len(c.Providers) > 0 {
		eachOneOf(r, f.Providers, sortedKeys(c.Providers)...)
	}
	if len(f.Providers) > 0 && r.isSet(&f.Providers) && !slices.ContainsFunc(f.Providers, func(name string) bool {
		return c.Providers[name] == nil || c.Providers[name].weighted()
	}) {
		r.fault(&f.Providers, "none of these has a weight, so none would ever be asked")
	}

	fraction(r, &f.MinTrust, f.MinTrust.Value)
	policy := &f.Policy
	oneOf(r, &policy.Posture, policy.Posture, fusion.PostureOpen, fusion.PostureStepUp, fusion.PostureClosed)
	oneOf(r, &policy.OnNoCoverage, policy.OnNoCoverage, decisions...)
	for fact, penalty := range policy.Penalties {
		fraction(r, entry{&policy.Penalties, fact.String()}, penalty)
	}
	for fact, decision := range policy.Veto {
		oneOf(r, entry{&policy.Veto, fact.String()}, decision, fusion.StepUp, fusion.Hold, fusion.Deny, noVeto)
		if decision == noVeto {
			delete(policy.Veto, fact)
			if _, set := policy.Penalties[fact]; !set {
				policy.Penalties[fact] = 1
			}
		}
	}
}
