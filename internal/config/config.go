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

// Admin configures the operator API, which is off without tokens.
type Admin struct {
	Tokens []Token `yaml:"tokens"`
}

// Token is an operator's credential. Its name goes into the audit log.
type Token struct {
	Name   string `yaml:"name"`
	Secret Secret `yaml:"secret"`
	// SecretSHA256 is in place of Secret, which is then empty.
	SecretSHA256 Secret `yaml:"secret_sha256"`
	Role         string `yaml:"role"`
	// Tenants confines the token to these tenants. Without it, the token sees all of them.
	Tenants []string `yaml:"tenants"`
}

// Confined reports whether the token sees only some tenants.
func (t Token) Confined() bool { return len(t.Tenants) > 0 }

// The roles of a [Token].
const (
	RoleViewer   = "viewer"
	RoleAnalyst  = "analyst"
	RoleAuditor  = "auditor"
	RoleOperator = "operator"
)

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

// Alert is a channel that operators are told through.
type Alert struct {
	// Name is unique, and defaults to the type (then "slack-2" and so on).
	Name string `yaml:"name"`
	Type string `yaml:"type"`
	// URL is the whole endpoint. PagerDuty and Opsgenie have a default.
	URL        Secret `yaml:"url"`
	RoutingKey Secret `yaml:"routing_key"` // PagerDuty
	APIKey     Secret `yaml:"api_key"`     // Opsgenie
	Secret     Secret `yaml:"secret"`      // webhook; empty sends unsigned
	// Severities limits what is sent. Empty means all.
	Severities []string `yaml:"severities"`
	Drills     bool     `yaml:"drills"`
}

// The types of an [Alert].
const (
	AlertSlack     = "slack"
	AlertPagerDuty = "pagerduty"
	AlertOpsgenie  = "opsgenie"
	AlertWebhook   = "webhook"
)

// Voice configures verification calls, which are off without routes.
type Voice struct {
	Language string `yaml:"language"`
	Voice    string `yaml:"voice"`
	// Speaker is the voice in use: Voice if the file gives it, and otherwise one that speaks Language.
	Speaker      string
	BackupNotice string `yaml:"backup_notice,private"`
	// Confirmation and Goodbye are spoken after an answer and after none, and
	// Receipt is sent by SMS. They may hold {result} and {case_number}.
	Confirmation string        `yaml:"confirmation,private"`
	Goodbye      string        `yaml:"goodbye,private"`
	Receipt      string        `yaml:"receipt,private"`
	RingTimeout  time.Duration `yaml:"ring_timeout"`
	InputTimeout time.Duration `yaml:"input_timeout"`
	// EventTimeout is how late a carrier's event may be.
	EventTimeout time.Duration `yaml:"event_timeout"`
	// Routes are in order of preference.
	Routes  []Route `yaml:"routes"`
	Breaker Breaker `yaml:"breaker"`
	// CountAsFailure lists further hangup causes to blame on the route.
	CountAsFailure []string `yaml:"count_as_failure"`
}

// Route is one way to place a call.
type Route struct {
	Name               string           `yaml:"name"`
	Type               string           `yaml:"type"`
	BaseURL            string           `yaml:"base_url,private"`
	ConnectionID       string           `yaml:"connection_id"`
	From               string           `yaml:"from,private"`
	MessagingProfileID string           `yaml:"messaging_profile_id"`
	Timeout            time.Duration    `yaml:"timeout"`
	Credentials        RouteCredentials `yaml:"credentials"`
}

// RouteCredentials are a Telnyx account's.
type RouteCredentials struct {
	APIKey Secret `yaml:"api_key"`
	// PublicKey checks webhooks: 32 bytes of Ed25519 key in base64.
	PublicKey Secret `yaml:"public_key"`
}

// RouteTelnyx is the only type of [Route].
const RouteTelnyx = "telnyx"

// VoicePrefix turns a route's name into the provider name of its breakers.
const VoicePrefix = "voice-"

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
