// Package config reads and checks Fuseline's configuration file.
//
// A loaded [Config] is fully resolved: defaults, inheritance, environment
// variables and _file keys have all been applied. It is never changed
// afterwards, so it is safe for concurrent use; a reload swaps it whole.
package config

import (
	"net/netip"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// Config is the whole file. Sections are read in the order of these fields,
// so a section comes before those that inherit from it.
type Config struct {
	// Hash identifies the resolved settings, secrets included, in hex.
	Hash string
	// Warnings are things that work now but deserve an operator's attention.
	Warnings []string

	// PublicURL is where outsiders reach the public listener, with no
	// trailing slash. Empty means the listener's own address.
	PublicURL      string               `yaml:"public_url"`
	Admin          Admin                `yaml:"admin"`
	NATS           NATS                 `yaml:"nats"`
	Retention      Retention            `yaml:"retention"`
	TrustedProxies []netip.Prefix       `yaml:"trusted_proxies"`
	Currency       string               `yaml:"currency"` // only a label
	Breaker        Breaker              `yaml:"breaker"`
	Providers      map[string]*Provider `yaml:"providers"`
	Admission      Admission            `yaml:"admission"`
	Features       map[string]*Feature  `yaml:"features"`
	Tenants        map[string]*Tenant   `yaml:"tenants"`
	CAEP           CAEP                 `yaml:"caep"`
	Alerts         []Alert              `yaml:"alerts"`
	Voice          Voice                `yaml:"voice"`

	// These hold pointers, since fmt would show a Secret in an unexported field.
	keys   map[digest]tenantKey
	tokens map[digest]*Token
}

// NATS configures the streams and the service's own login.
type NATS struct {
	Replicas int `yaml:"replicas"`
	// Sync says when the embedded server flushes to disk.
	Sync string `yaml:"sync"`
	// Password belongs to [ServiceUser]. Without it, only the process that
	// embeds the server can reach the service's account.
	Password Secret `yaml:"password"`
}

// ServiceUser is the NATS user that Fuseline's own processes log in as.
const ServiceUser = "fuseline"

// The values of [NATS.Sync].
const (
	SyncInterval = "interval"
	SyncAlways   = "always"
)

// Retention says how long stored things are kept.
type Retention struct {
	Verdicts time.Duration `yaml:"verdicts"`
	// MaxVerdicts is zero unless set: history then has no bound, and a fleet
	// with no archivist has DefaultMaxVerdicts.
	MaxVerdicts int64         `yaml:"max_verdicts"`
	Outcomes    time.Duration `yaml:"outcomes"`
	Calls       time.Duration `yaml:"calls"`
	DeadLetters time.Duration `yaml:"dead_letters"`
}

// DefaultMaxVerdicts is about as many subjects as NATS holds without slowing down.
const DefaultMaxVerdicts = 2_000_000

// RetentionOf is how long a tenant's verdicts are kept. One that the config lacks has the default.
func (c *Config) RetentionOf(tenant string) time.Duration {
	if t := c.Tenants[tenant]; t != nil && t.Retention > 0 {
		return t.Retention
	}
	return c.Retention.Verdicts
}

// OwnRetentions has those of the tenants that set one, and is nil if none does.
func (c *Config) OwnRetentions() (byTenant map[string]time.Duration) {
	for name, t := range c.Tenants {
		if t.Retention > 0 {
			if byTenant == nil {
				byTenant = map[string]time.Duration{}
			}
			byTenant[name] = t.Retention
		}
	}
	return byTenant
}

// LongestRetention is how long any verdict is kept.
func (c *Config) LongestRetention() time.Duration {
	longest := c.Retention.Verdicts
	for _, t := range c.Tenants {
		longest = max(longest, t.Retention)
	}
	return longest
}

// Breaker says when a provider's breakers open and close.
type Breaker struct {
	Window           time.Duration `yaml:"window"`
	MinCalls         int           `yaml:"min_calls"`
	FailureRate      float64       `yaml:"failure_rate"`
	SlowP95          time.Duration `yaml:"slow_p95"`
	Streak           Streak        `yaml:"streak"`
	Cooldown         time.Duration `yaml:"cooldown"`
	MaxCooldown      time.Duration `yaml:"max_cooldown"`
	SuccessThreshold int           `yaml:"success_threshold"`
}

// Streak opens a breaker on an unbroken run of failures. Zero failures turns
// the rule off.
type Streak struct {
	Failures int           `yaml:"failures"`
	Lasting  time.Duration `yaml:"lasting"`
}

// Admission configures load shedding.
type Admission struct {
	SLO time.Duration `yaml:"slo"`
	// Weights are the classes' shares under load. P0 has none: it always enters.
	Weights [lanes.Classes]int `yaml:"weights"`
}

// CAEP configures how security events are signed.
type CAEP struct {
	// Issuer defaults to [Config.PublicURL], which may be empty.
	Issuer string `yaml:"issuer"`
	// PrivateKey is an RSA key in PEM; empty means one made for the fleet.
	PrivateKey Secret `yaml:"private_key"`
}

// BreakerFor returns the breaker settings of a provider or of a voice route
// ("voice-NAME"). An unknown name gets the top-level section.
func (c *Config) BreakerFor(provider string) Breaker {
	if p, ok := c.Providers[provider]; ok {
		return p.Breaker
	}
	for _, route := range c.Voice.Routes {
		if provider == VoicePrefix+route.Name {
			return c.Voice.Breaker
		}
	}
	return c.Breaker
}
