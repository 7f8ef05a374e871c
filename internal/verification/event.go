package verification

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Event is something that a Machine is told. The first is Taken or Due.
type Event interface{ isEvent() }

// Taken starts the run of an order from a lane.
type Taken struct {
	Order     *Order
	Providers []Provider
	// Conditions evaluates the plan's rules, if it has any, over History. That is nil
	// unless they read it and it answered.
	Conditions Conditions
	History    *History
	// Found are the revisions that an earlier run left, oldest first.
	Found []*Revision
	// Skew is how far this run's clock is ahead of the one that dated the order.
	Skew time.Duration
}

// Due starts a run of a job.
type Due struct {
	Job *Job
	// Hold says that the job is in the store of holds, and not of follow-ups.
	Hold bool
	// Weighted are the providers that a new request would be given.
	Weighted []Weighted
	// Providers covers those of the job's plan and of Weighted.
	Providers []Provider
	// Conditions evaluates the plan's rules, if it has any, over the job's History.
	Conditions Conditions
	// Found are the stored revisions that the job may not have announced, oldest first.
	Found []*Revision
	// IDReused is set if the id now names another request.
	IDReused bool
	// KeepPlan is set if today's config may be older than the job. A provider that it
	// lacks is then still waited for, and has no successor.
	KeepPlan bool
}

// Provider is what a run needs to know of a provider in today's config.
type Provider struct {
	Name string
	// Sees are the facts that it would be asked about.
	Sees fusion.Facts
	// Packages are those that a call would buy.
	Packages []string
	Cached   Cached
}

// Seated says that a call no longer waits for a seat.
type Seated struct{ Provider string }

// LookupEnded follows every Ask, even if no call could be made.
type LookupEnded struct {
	Provider string
	// Reason says why there is no answer, or only part of one.
	Reason Reason
	// Answer is nil unless the provider said something.
	Answer  *Answer
	RetryAt time.Time

	// Reached is set if the question may have got to the provider.
	Reached bool
	// Blocked is set if a breaker or a pause kept the call from being made.
	Blocked bool
	// Shared is set if another request made the call. Its answer counts as a cached one.
	Shared bool
	// Probe is set if the call was a breaker's probe.
	Probe bool
	// Narrow is set for a refusal of one number or package, which opens no breaker.
	Narrow bool
	// Declined is set for a refusal in the subscriber's name, after which the provider is asked no more.
	Declined bool
	// WindowTooLong is set if the provider does not look so far back for a swap.
	WindowTooLong bool
}

// Reason is the reason of a verdict's signal.
type Reason string

// The reasons that the rules tell apart. Any other is an outage, as the first five are.
const (
	ReasonTimeout      Reason = "timeout"
	ReasonUnavailable  Reason = "unavailable"
	ReasonBulkheadFull Reason = "bulkhead_full"
	ReasonAccount      Reason = "account"
	ReasonBudget       Reason = "budget"
	ReasonNoData       Reason = "no_data"
	ReasonBadRequest   Reason = "bad_request"
	// ReasonNotNeeded is that of a provider that was not asked.
	ReasonNotNeeded Reason = "not_needed"
)

// Outage tells a provider that was unavailable from one that answered, or was not asked.
func (r Reason) Outage() bool {
	return r != "" && r != ReasonNoData && r != ReasonBadRequest && r != ReasonNotNeeded
}

// Timer says that the time of the last WaitUntil has come. Send the calls that
// have ended first, since only this event ends a wait by the clock.
type Timer struct{}

// Stored answers a Revise with the revisions that now follow the previous one,
// oldest first. They are a rival's if that came first.
type Stored struct{ Revisions []*Revision }

// HoldsFull answers a Revise that had no room for its hold, and stored nothing.
type HoldsFull struct{}

// IDReused answers a Revise whose id names another request.
type IDReused struct{}

func (Taken) isEvent()       {}
func (Due) isEvent()         {}
func (Seated) isEvent()      {}
func (LookupEnded) isEvent() {}
func (Timer) isEvent()       {}
func (Stored) isEvent()      {}
func (HoldsFull) isEvent()   {}
func (IDReused) isEvent()    {}
