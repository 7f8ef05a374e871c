// Package health turns an ordered stream of call outcomes into circuit breaker
// states: one breaker for each provider and country, and one for each provider
// as a whole.
//
// A [Machine] does no I/O and reads no clock. Everything that can move a
// breaker is an entry of the stream, the passing of time included, so two
// machines given the same entries make the same transitions. For each entry,
// call [Machine.Advance], then the method for its kind, then [Machine.Drain].
//
// A Machine is not safe for concurrent use.
package health

import (
	"cmp"
	"time"
)

// AllCountries is the country of the breaker that covers a whole provider.
// Only account faults and operators open it.
const AllCountries = "*"

// Key names a breaker.
type Key struct {
	Provider string `json:"provider"`
	Country  string `json:"country"`
}

// String gives the key as provider/country.
func (k Key) String() string { return k.Provider + "/" + k.Country }

// Whole is the key of the breaker that covers all of k's provider.
func (k Key) Whole() Key { return Key{k.Provider, AllCountries} }

// Compare orders keys by provider, then country.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Provider, other.Provider), cmp.Compare(k.Country, other.Country))
}

// State says which calls a breaker lets through.
type State string

// The states.
const (
	Closed   State = "closed"    // all
	Open     State = "open"      // none
	HalfOpen State = "half_open" // one probe at a time
)

// Cause says why a breaker changed state.
type Cause string

// The causes.
const (
	CauseFailureRate Cause = "failure_rate"
	CauseSlow        Cause = "slow_p95"
	CauseStreak      Cause = "streak"
	CauseAccount     Cause = "account"
	CauseCooldown    Cause = "cooldown"
	CauseProbeFailed Cause = "probe_failed"
	CauseRecovered   Cause = "recovered"
	CauseForced      Cause = "forced"
	CauseReleased    Cause = "released"
	CauseReset       Cause = "reset"
	CauseDrill       Cause = "drill"
	CauseRemoved     Cause = "removed" // the provider left the settings
)

// Rules say when one provider's breakers open and close.
type Rules struct {
	// A closed breaker opens when the last Window holds at least MinCalls, and
	// more than FailureRate of them failed, or too many took longer than
	// SlowP95 (see [Settings]). A SlowP95 of zero turns that rule off.
	Window      time.Duration `json:"window"`
	MinCalls    int           `json:"min_calls"`
	FailureRate float64       `json:"failure_rate"`
	SlowP95     time.Duration `json:"slow_p95"`
	// It also opens when the latest StreakFailures or more calls all failed,
	// over at least StreakLasting. A StreakFailures of zero turns that off.
	StreakFailures int           `json:"streak_failures"`
	StreakLasting  time.Duration `json:"streak_lasting"`
	// It stays open for Cooldown, doubled up to MaxCooldown by each failed
	// probe and by opening again within MaxCooldown of closing.
	Cooldown    time.Duration `json:"cooldown"`
	MaxCooldown time.Duration `json:"max_cooldown"`
	// SuccessThreshold good probes in a row close it.
	SuccessThreshold int `json:"success_threshold"`
}

// Settings hold the rules of every provider in use, and say how to apply them.
//
// In version 0, every call counts. Calls are too slow when their own P95 is
// above SlowP95 and more than one was slow. Any slow probe opens the breaker again.
//
// Version 1 differs in four ways:
//   - Failures with the same [Outcome.Tag] count as one call, except in the streak.
//   - Calls are too slow when so many slow ones would have a chance under 1 in
//     10,000 if the true P95 were SlowP95, or when there are several and all were slow.
//   - A half-open breaker tolerates one slow probe, unless it opened for slowness.
//   - Tagged failures of background calls are left out of the streak. Instead the
//     streak rule also trips once StreakFailures different numbers, and at least
//     two, have failed with no answer for StreakLasting.
type Settings struct {
	Providers map[string]Rules `json:"providers"`
	// Default applies to a provider that is not listed.
	Default Rules `json:"default"`
	// Version is 0 or 1, and new programs should use 1. It is here so that a
	// recorded stream always gives the transitions that it gave at the time.
	Version int `json:"version,omitempty"`
}

// For gives one provider's rules.
func (s Settings) For(provider string) Rules {
	if rules, ok := s.Providers[provider]; ok {
		return rules
	}
	return s.Default
}

// Result is what a call says about its provider's health.
type Result uint8

// The results.
const (
	// Inconclusive says nothing: the input was bad, or the call was throttled,
	// cancelled or never made. It frees a probe's lease.
	Inconclusive Result = iota
	// Good is any answer, bad news and "no data" included.
	Good
	// Failed is an error or a timeout.
	Failed
	// AccountFault is bad credentials or spent credit.
	AccountFault
)

// Outcome is how one call ended.
type Outcome struct {
	Key
	Result  Result
	Latency time.Duration
	// Generation and WholeGeneration are those of the country's and the
	// provider's breakers when the call was let through. A breaker ignores a
	// call from before its last transition.
	Generation, WholeGeneration uint64
	// Lease names the claim under which a probe was made, and is otherwise zero.
	Lease uint64
	// OwnCredentials confines an account fault to the country.
	OwnCredentials bool
	// Drill marks a failure that was staged.
	Drill  bool
	Detail string
	// Tag is the same for failed calls about the same phone number, and zero if
	// that is unknown. It reaches snapshots, so it must not reveal the number.
	Tag uint32
	// TagKeyID identifies the secret that tags are made with. When it changes, the
	// same number has another Tag.
	TagKeyID uint32
	// Background marks a call that no caller waits for, such as a recheck. Such a
	// call may be repeated for hours.
	Background bool
}

// Claim asks to make the next probe for a country.
type Claim struct {
	Key
	// Lease is chosen by the claimant. It is unique and not zero.
	Lease uint64 `json:"lease"`
	// For is how long the lease lasts if no outcome names it.
	For            time.Duration `json:"for"`
	OwnCredentials bool          `json:"own_credentials,omitempty"`
}

// Figures describe the calls in a breaker's window, repeated failures included.
type Figures struct {
	Calls    int `json:"calls"`
	Failures int `json:"failures"`
	// P95 is the latency of a real call, never below the true P95 and at most
	// an eighth above it. Failed calls count too.
	P95 time.Duration `json:"p95"`
}

// FailureRate is zero when there were no calls.
func (f Figures) FailureRate() float64 {
	if f.Calls == 0 {
		return 0
	}
	return float64(f.Failures) / float64(f.Calls)
}

// Transition is a breaker's change of state. A key's latest one is all that a
// caller needs to decide whether to call.
type Transition struct {
	Key
	// Generation counts the key's transitions, from 1.
	Generation uint64 `json:"generation"`
	// Seq is the entry that caused it.
	Seq   uint64    `json:"seq"`
	At    time.Time `json:"at"`
	From  State     `json:"from"`
	To    State     `json:"to"`
	Cause Cause     `json:"cause"`
	// Origin is the cause with which the breaker last left Closed.
	Origin Cause `json:"origin"`
	// Figures cover the calls since the previous transition, within the window.
	Figures
	// Active is the number of verifications in flight in the whole fleet.
	Active int `json:"active"`
	// Cooldown is set on opening, unless the breaker was forced open.
	Cooldown time.Duration `json:"cooldown,omitempty"`
	// Account and Drill are set while an account fault or a drill is what keeps
	// the breaker from closing, and on the transition that closes it.
	Account bool `json:"account,omitempty"`
	Drill   bool `json:"drill,omitempty"`
	// Detail is that of the latest failure.
	Detail string `json:"detail,omitempty"`
	// By and Reason are those of an operator's command.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// RetryAt is when the cooldown ends, or zero if none is running.
func (t Transition) RetryAt() time.Time {
	if t.To != Open || t.Cause == CauseForced {
		return time.Time{}
	}
	return t.At.Add(t.Cooldown)
}

// Spares reports whether the provider's breaker, in this state, leaves a
// country alone: a fault of the shared account does not stop another account.
func (t Transition) Spares(ownCredentials bool) bool { return t.Account && ownCredentials }

// ProbeResult is how a lease ended.
type ProbeResult string

// The probe results.
const (
	ProbeGood         ProbeResult = "good"
	ProbeFailed       ProbeResult = "failed"
	ProbeSlow         ProbeResult = "slow"
	ProbeInconclusive ProbeResult = "inconclusive"
	ProbeExpired      ProbeResult = "expired" // no outcome named the lease in time
)

// Probe is the end of one lease.
type Probe struct {
	Key
	Lease   uint64
	At      time.Time
	Result  ProbeResult
	Latency time.Duration
	// Successes counts the good probes in a row so far, of the Needed that close the breaker.
	Successes, Needed int
	Drill             bool
	Detail            string
}

// Status is one breaker at the machine's present time.
type Status struct {
	// Last has generation zero, and the time of the first call, for a breaker
	// that has always been closed.
	Last      Transition `json:"last"`
	Window    Figures    `json:"window"`
	Successes int        `json:"successes,omitempty"`
	// LeasedUntil is zero unless a probe is out.
	LeasedUntil time.Time `json:"leased_until,omitzero"`
}
