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

// Policy is one section of a config. Those of one hash make up the whole of it.
type Policy struct {
	ConfigHash string `json:"config_hash"`
	// Section is tenants.NAME, features.NAME, providers.NAME, or service for the rest.
	Section string `json:"section"`
	// Tenant is set in a tenant's section, and no other section but service names one.
	Tenant string `json:"tenant,omitempty"`
	// Part counts from 1 in a section that is too large for one record, and Parts says of how many.
	Part  int `json:"part,omitempty"`
	Parts int `json:"parts,omitempty"`
	// Settings are the resolved values, by their whole paths.
	Settings map[string]string `json:"settings"`
}

// StorageShrunk says that the fleet's limits are lowered, which deletes what is beyond them.
type StorageShrunk struct {
	Cause      string   `json:"cause"` // reload, restart or operator
	Process    string   `json:"process"`
	ConfigHash string   `json:"config_hash"`
	Changes    []string `json:"changes"`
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
