package breakers

import (
	"time"

	"github.com/fuseline/fuseline/health"
)

// The reasons why a Permit is refused.
const (
	ReasonOpen      = "breaker_open"
	ReasonAccount   = "account"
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
	// Job marks a permit from CheckForJob.
	Job bool `json:"job,omitempty"`
}
