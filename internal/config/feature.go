package config

import (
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
