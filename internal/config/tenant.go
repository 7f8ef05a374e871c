package config

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/lanes"
)

// Tenant is a customer of the service. Rates are a second, fleet-wide, and
// zero means no limit.
type Tenant struct {
	Name string
	Rate float64 `yaml:"rate"`
	// Burst defaults to one second of Rate, and is at least 1 if Rate is set.
	Burst    float64 `yaml:"burst"`
	P0Rate   float64 `yaml:"p0_rate"`
	IPRate   float64 `yaml:"ip_rate"`
	MinTrust float64 `yaml:"min_trust"`
	// NATSPassword defaults to the first key's secret.
	NATSPassword Secret `yaml:"nats_password"`
	// CallCountries is where voice calls may go. Empty means nowhere.
	CallCountries []string   `yaml:"call_countries"`
	Keys          []*Key     `yaml:"keys"`
	Webhooks      []Webhook  `yaml:"webhooks"`
	CAEP          []Receiver `yaml:"caep"`
}

// Key is one of a tenant's API keys.
type Key struct {
	// ID is not secret. It is unique among all keys, safe as a subject token,
	// and the same in every process and across reloads.
	ID string
	// Name is optional, and is the operator's label for the key.
	Name   string `yaml:"name"`
	Secret Secret `yaml:"secret"`
	// Classes is never empty, and its first is the key's default.
	Classes []lanes.Class `yaml:"classes"`
	// Features limits what the key may ask for. Empty means all.
	Features []string `yaml:"features"`
	Rate     float64  `yaml:"rate"`
}

// Webhook is an endpoint that gets a tenant's events.
type Webhook struct {
	Name string `yaml:"name"`
	// URL is a secret because many receivers put a token in it.
	URL            Secret `yaml:"url"`
	Secret         Secret `yaml:"secret"`
	PreviousSecret Secret `yaml:"previous_secret"`
	// Events and Decisions limit what is sent. Empty means all.
	Events    []string          `yaml:"events"`
	Decisions []fusion.Decision `yaml:"decisions"`
	// Retry lists the pauses between attempts.
	Retry   []time.Duration `yaml:"retry"`
	Timeout time.Duration   `yaml:"timeout"`
}

// Receiver is an endpoint that gets a tenant's revocations as CAEP events.
type Receiver struct {
	Name     string `yaml:"name"`
	URL      Secret `yaml:"url"`
	Audience string `yaml:"audience"`
	// Authorization is the whole value of that header, if the receiver wants one.
	Authorization Secret          `yaml:"authorization"`
	Retry         []time.Duration `yaml:"retry"`
	Timeout       time.Duration   `yaml:"timeout"`
}
