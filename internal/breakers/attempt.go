package breakers

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
)

// Result is what an attempt showed about its provider. Its text is stored as
// the detail of an attempt that gives none.
type Result string

// The results.
const (
	// Inconclusive is a fault that concerns one number or one package, and so
	// says nothing about the provider as a whole.
	Inconclusive Result = ""
	// Good means that the provider did its work.
	Good Result = "good"
	// NoData is Good to a breaker. An alert fires if its share jumps.
	NoData Result = "no_data"
	// Failed is an error or a timeout.
	Failed Result = "unavailable"
	// Throttled pauses the provider for RetryAfter, and opens no breaker.
	Throttled Result = "throttled"
	// AccountFault is a refusal for credentials, credit or entitlement.
	AccountFault Result = "account"
	// BadRequest is Inconclusive to a breaker. An alert fires if its share jumps.
	BadRequest Result = "bad_request"
)

// Attempt is one use of a Permit, such as a lookup or a dial, and how it ended.
type Attempt struct {
	Permit Permit
	// Phone is the number that was asked about, if any. Only its tag is stored.
	Phone   string `json:"-"`
	Result  Result
	Latency time.Duration
	// Ignored overrides Result for an attempt that was cancelled, was never
	// made, or failed by our own fault. It still frees a probe's lease.
	Ignored bool
	// OwnCredentials confines Throttled and AccountFault to the permit's country.
	OwnCredentials bool
	// RetryAfter is the pause that a Throttled provider asked for, if any.
	RetryAfter time.Duration
	// Refused are the facts whose package the account may not use.
	Refused fusion.Facts
	// Detail reaches the audit log, so it holds no text from a response.
	Detail string
}

func (a Attempt) result() Result {
	if a.Ignored {
		return Inconclusive
	}
	return a.Result
}

func (r Result) health() health.Result {
	switch r {
	case Good, NoData:
		return health.Good
	case Failed:
		return health.Failed
	case AccountFault:
		return health.AccountFault
	default:
		return health.Inconclusive
	}
}

func (a Attempt) observation() Observation {
	p, result := a.Permit, a.result()
	o := Observation{
		Outcome: health.Outcome{
			Key: p.Key, Result: result.health(), Latency: a.Latency, OwnCredentials: a.OwnCredentials,
			Generation: p.Generation, WholeGeneration: p.WholeGeneration, Lease: p.Lease,
		},
		noData:     result == NoData,
		badRequest: result == BadRequest,
		refused:    a.Refused,
	}
	if o.Result != health.Good || o.refused != 0 {
		o.Detail = a.Detail
		if o.Detail == "" && result != Good {
			o.Detail = string(result)
		}
	}
	return o
}
