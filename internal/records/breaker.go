package records

import (
	"fmt"
	"math"
	"time"

	"github.com/fuseline/fuseline/health"
)

// Transition is a breaker's change of state. Its fields mean
// what those of health.Transition do.
type Transition struct {
	Provider    string       `json:"provider"`
	Country     string       `json:"country"`
	From        health.State `json:"from"`
	To          health.State `json:"to"`
	Cause       health.Cause `json:"cause"`
	Origin      health.Cause `json:"origin"`
	FailureRate float64      `json:"failure_rate"`
	P95MS       int64        `json:"p95_ms"`
	Calls       int          `json:"calls"`
	Failures    int          `json:"failures"`
	Active      int          `json:"active_verifications"`
	// CooldownMS is present on every opening, and zero on a forced one.
	CooldownMS *int64    `json:"cooldown_ms,omitempty"`
	RetryAt    time.Time `json:"retry_at,omitzero"`
	Account    bool      `json:"account,omitempty"`
	Drill      bool      `json:"drill,omitempty"`
	Detail     string    `json:"detail,omitempty"`
	Operator   string    `json:"operator,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Generation uint64    `json:"generation"`
	InputSeq   uint64    `json:"input_seq"`
}

// TransitionOf makes the record of a transition.
func TransitionOf(t health.Transition) Transition {
	r := Transition{
		Provider: t.Provider, Country: t.Country, From: t.From, To: t.To, Cause: t.Cause, Origin: t.Origin,
		FailureRate: FailureRate(t.Figures), P95MS: t.P95.Milliseconds(), Calls: t.Calls, Failures: t.Failures, Active: t.Active,
		RetryAt: t.RetryAt(), Account: t.Account, Drill: t.Drill, Detail: t.Detail, Operator: t.By, Reason: t.Reason,
		Generation: t.Generation, InputSeq: t.Seq,
	}
	if t.To == health.Open {
		r.CooldownMS = new(t.Cooldown.Milliseconds())
	}
	return r
}

// FailureRate is the rate as records state it, to six places.
func FailureRate(f health.Figures) float64 { return math.Round(f.FailureRate()*1e6) / 1e6 }

// Restore is the reverse of TransitionOf, for a record that occurred at this time.
func (r Transition) Restore(at time.Time) health.Transition {
	t := health.Transition{
		Key: health.Key{Provider: r.Provider, Country: r.Country}, Generation: r.Generation, Seq: r.InputSeq, At: at,
		From: r.From, To: r.To, Cause: r.Cause, Origin: r.Origin, Active: r.Active,
		Figures: health.Figures{Calls: r.Calls, Failures: r.Failures, P95: time.Duration(r.P95MS) * time.Millisecond},
		Account: r.Account, Drill: r.Drill, Detail: r.Detail, By: r.Operator, Reason: r.Reason,
	}
	if r.CooldownMS != nil {
		t.Cooldown = time.Duration(*r.CooldownMS) * time.Millisecond
	}
	return t
}

// Why puts the cause in words.
func (r Transition) Why() string {
	detail := ""
	if r.Detail != "" {
		detail = " (" + r.Detail + ")"
	}
	switch r.Cause {
	case health.CauseFailureRate:
		return fmt.Sprintf("%d of %d calls failed%s", r.Failures, r.Calls, detail)
	case health.CauseSlow:
		return fmt.Sprintf("the P95 of %d calls was %s", r.Calls, time.Duration(r.P95MS)*time.Millisecond)
	case health.CauseStreak:
		return "the latest calls all failed" + detail
	case health.CauseAccount:
		return "the provider refused the account" + detail
	case health.CauseCooldown:
		return "the cooldown ended, so probes decide"
	case health.CauseProbeFailed:
		if r.Account {
			return "the provider still refuses the account" + detail
		}
		return "a probe failed" + detail
	case health.CauseRecovered:
		return "its probes succeeded"
	case health.CauseForced:
		return fmt.Sprintf("forced open by %s: %s", r.Operator, r.Reason)
	case health.CauseReleased, health.CauseReset, health.CauseDrill:
		return fmt.Sprintf("%s by %s: %s", r.Cause, r.Operator, r.Reason)
	case health.CauseRemoved:
		return "the provider left the config"
	default:
		return string(r.Cause)
	}
}

// BriefWhy is Why without the counts of calls, and without an operator's name and reason.
func BriefWhy(cause health.Cause) string {
	switch cause {
	case health.CauseFailureRate:
		return "too many calls failed"
	case health.CauseSlow:
		return "calls were too slow"
	case health.CauseForced:
		return "forced open by an operator"
	case health.CauseReleased, health.CauseReset, health.CauseDrill:
		return string(cause) + " by an operator"
	default:
		return Transition{Cause: cause}.Why()
	}
}

// Probe is how one probe ended. It precedes any transition that it causes.
type Probe struct {
	Provider  string             `json:"provider"`
	Country   string             `json:"country"`
	Result    health.ProbeResult `json:"result"`
	LatencyMS int64              `json:"latency_ms"`
	// Successes counts the good probes in a row, of the Needed that close the breaker.
	Successes int    `json:"successes"`
	Needed    int    `json:"needed"`
	Drill     bool   `json:"drill,omitempty"`
	Detail    string `json:"detail,omitempty"`
}
