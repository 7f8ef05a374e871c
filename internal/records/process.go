package records

import (
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// Operator is something done through the operator API.
type Operator struct {
	Operator string `json:"operator"` // the token's name
	Action   string `json:"action"`   // such as "breaker.open"
	Reason   string `json:"reason"`
	Provider string `json:"provider,omitempty"`
	Country  string `json:"country,omitempty"`
	Tenant   string `json:"tenant,omitempty"`
	Target   string `json:"target,omitempty"` // an id or an endpoint's name
	// Query is what a look at history went by: phone, account, id or all.
	Query string `json:"query,omitempty"`
}

// Config is one process loading a config.
type Config struct {
	ConfigHash string   `json:"config_hash"`
	Process    string   `json:"process"`
	Version    string   `json:"version"`
	Changes    []string `json:"changes,omitempty"`
}

// Shedding is a spell of refusals for overload at one ingest.
type Shedding struct {
	Process string    `json:"process"`
	Since   time.Time `json:"since"`
	// The rest is set once it has ended.
	DurationMS int64               `json:"duration_ms,omitempty"`
	Shed       map[lanes.Class]int `json:"shed,omitempty"`
	Admitted   map[lanes.Class]int `json:"admitted,omitempty"`
}
