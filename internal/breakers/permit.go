// Package breakers runs the health state machine for a fleet.
//
// Fusers report calls to the outcome stream. One [Consumer] at a time feeds
// that stream to a health.Machine and publishes each transition, by
// compare-and-set, on its breaker's subject in the record stream. Every
// process follows those subjects with a [View], which answers from memory.
package breakers

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/carrier"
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

// Call is how a permitted call ended.
type Call struct {
	Permit Permit
	// Phone is the number that was asked about, if any. Only its tag is stored.
	Phone   string `json:"-"`
	Class   carrier.Class
	Latency time.Duration
	// Ignored marks a call that was cancelled, never made, or otherwise says
	// nothing about the provider. It frees a probe's lease.
	Ignored bool
	// Narrow confines a throttling or an account fault to one number or package.
	Narrow bool
	// OwnCredentials confines them to the country.
	OwnCredentials bool
	Drill          bool
	// Unreached is for the reporter, who holds such calls back while the fault
	// may be its own. Once reported, they count like any other.
	Unreached  bool
	RetryAfter time.Duration
	// Refused are the facts whose package the account may not use.
	Refused fusion.Facts
	// Detail reaches the audit log, so it holds no text from a response.
	Detail string
}

func (c Call) result() health.Result {
	switch {
	case c.Ignored:
		return health.Inconclusive
	case c.Class == carrier.Answered, c.Class == carrier.NoData:
		return health.Good
	case c.Class == carrier.Unavailable, c.Class == carrier.TimedOut:
		return health.Failed
	case c.Class == carrier.Account && !c.Narrow:
		return health.AccountFault
	default:
		return health.Inconclusive
	}
}

func (c Call) outcome() outcome {
	p := c.Permit
	o := outcome{
		Outcome: health.Outcome{
			Key: p.Key, Result: c.result(), Latency: c.Latency, OwnCredentials: c.OwnCredentials, Drill: c.Drill,
			Generation: p.Generation, WholeGeneration: p.WholeGeneration, Lease: p.Lease,
		},
		noData:     c.Class == carrier.NoData && !c.Ignored,
		badRequest: c.Class == carrier.BadRequest && !c.Ignored,
		refused:    c.Refused,
	}
	if o.Result != health.Good || o.refused != 0 {
		o.Detail = c.Detail
		if o.Detail == "" && !c.Ignored && c.Class != carrier.Answered {
			o.Detail = string(c.Class)
		}
	}
	return o
}
