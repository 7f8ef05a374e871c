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

// Feature is the policy for one kind of check, such as a sign-in or a payout.
type Feature struct {
	Name string
	// Policy lacks MinTrust, which is the tenant's.
	Policy     fusion.Policy `yaml:",inline"`
	SwapWindow time.Duration `yaml:"swap_window"`
	// Providers limits who is asked. Empty means all.
	Providers []string      `yaml:"providers"`
	Deadline  time.Duration `yaml:"deadline"`
	Grace     time.Duration `yaml:"grace"`
	ReuseFor  time.Duration `yaml:"reuse_for"`
	MaxStale  time.Duration `yaml:"max_stale"`
	HoldFor   time.Duration `yaml:"hold_for"`
	Audit     string        `yaml:"audit"`
}

// noVeto lifts an inherited veto, and leaves the fact to its penalty.
const noVeto fusion.Decision = "none"

var decisions = []fusion.Decision{fusion.Allow, fusion.StepUp, fusion.Hold, fusion.Deny}

func (f *Feature) resolve(r *report, c *Config, name string) {
	f.Name = name
	checkName(r, f, name)
	positive(r, &f.SwapWindow, &f.Deadline, &f.HoldFor)
	oneOf(r, &f.Audit, f.Audit, AuditNotable, AuditAll, AuditNone)
	if len(c.Providers) > 0 {
		eachOneOf(r, f.Providers, sortedKeys(c.Providers)...)
	}
	if len(f.Providers) > 0 && r.isSet(&f.Providers) && !slices.ContainsFunc(f.Providers, func(name string) bool {
		return c.Providers[name] == nil || c.Providers[name].weighted()
	}) {
		r.fault(&f.Providers, "none of these has a weight, so none would ever be asked")
	}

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
