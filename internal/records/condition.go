package records

import "time"

// Condition is something that an operator should hear of when it starts and
// when it ends. Raising the same state twice changes nothing, unless CountedAt is set.
type Condition struct {
	// Key is the same for a condition's start and its end, such as "no_data/vonage/DE".
	Key       string    `json:"key"`
	Firing    bool      `json:"firing"`
	Summary   string    `json:"summary"`             // what broke
	Meanwhile string    `json:"meanwhile,omitempty"` // what users get until it ends
	Since     time.Time `json:"since"`
	Provider  string    `json:"provider,omitempty"`
	Country   string    `json:"country,omitempty"`
	Tenant    string    `json:"tenant,omitempty"`
	// Severity is one of the Severity constants. Empty means a warning.
	Severity string `json:"severity,omitempty"`
	// Countries is for a condition that spans several, and Details has a line for each.
	Countries []string `json:"countries,omitempty"`
	Details   []string `json:"details,omitempty"`
	// CountedAt is set if the text holds a running count. The condition with the
	// latest one replaces the others, so its end can give the final count.
	CountedAt time.Time `json:"counted_at,omitzero"`
}

// The severities of an alert, which are also PagerDuty's.
const (
	SeverityInfo     = "info"
	SeverityWarning  = "warning"
	SeverityError    = "error"
	SeverityCritical = "critical"
)
