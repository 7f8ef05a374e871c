package verification

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
)

const (
	firstPause   = 2 * time.Second
	longestPause = 15 * time.Minute
	// After a refusal nothing changes until a person acts, and each call may be
	// billed. So a recheck then pauses for three times its age, within these bounds.
	firstRefusalPause, longestRefusalPause = 30 * time.Second, time.Hour
	// Finding no seat says nothing of the provider, so it doubles the pause only so often.
	maxSeatlessTries = 3

	// maxCalls is how many of a follow-up's calls may reach one provider.
	maxCalls = 3
)

func pauseAfter(tries int) time.Duration { return min(firstPause<<min(tries, 16), longestPause) }

// Pending is a provider that a job still has to ask, as it is stored.
type Pending struct {
	Provider string `json:"provider"`
	// Unheard are the facts that it has not been heard about itself, and Covered
	// those that its fallback settled.
	Unheard fusion.Facts `json:"unheard"`
	Covered fusion.Facts `json:"covered,omitempty"`
	// Outage is set if it, or a part of it, was unavailable.
	Outage bool `json:"outage,omitempty"`

	// It is asked at NextAt or, if it is Blocked, once its breaker allows.
	NextAt  time.Time `json:"next_at"`
	Blocked bool      `json:"blocked,omitempty"`
	// Until is when a follow-up ends. It is zero while a recheck waits for the provider.
	Until time.Time `json:"until,omitzero"`
	// Tries doubles the pause. Calls counts those that reached the provider.
	Tries int `json:"tries,omitempty"`
	Calls int `json:"calls,omitempty"`

	// Refused is set once it has refused or rejected the question.
	Refused bool `json:"refused,omitempty"`
	// Declined is set once it has refused in the subscriber's name. That answer stands, with no new call.
	Declined bool `json:"declined,omitempty"`
	// PlainWindow is set once it has said that it does not look back so far. It is
	// then asked about swap_window, which can only bring bad news.
	PlainWindow bool `json:"plain_window,omitempty"`
	// Futile is set once it has said all that it can about a swap.
	Futile bool `json:"futile,omitempty"`
	// Ended is set once the operator has been told that it stays unheard.
	Ended bool `json:"ended,omitempty"`
}

func (p *Pending) watched(plan *Plan) fusion.Facts { return p.Unheard &^ p.Covered & plan.watched() }

// ready reports whether a run asks the provider. A follow-up has a last try at its end.
func (p *Pending) ready(now time.Time, plan *Plan) bool {
	return !p.Ended && (p.Until.IsZero() || !p.spent(plan)) && (p.Blocked || !now.Before(earliest(p.NextAt, p.Until)))
}

// spent reports whether a follow-up may make no more calls.
func (p *Pending) spent(plan *Plan) bool {
	return p.Declined || p.Futile && p.watched(plan) == fusion.SIMSwap || p.Calls >= maxCalls || p.Refused && p.Calls > 0
}

// count charges a job's call to the entry.
func (p *Pending) count(c *lookup) {
	if c.Reached {
		p.Calls++
	}
	switch {
	case c.Blocked:
	case c.Probe && p.Until.IsZero(): // the breaker paces these, and the recheck must be there when it closes
	case c.Reason == ReasonBulkheadFull && p.Tries >= maxSeatlessTries:
	default:
		p.Tries++
	}
}

// pause sets when and how to ask again, after a call that left the provider unheard.
func (p *Pending) pause(now, received time.Time, c *lookup) {
	p.Blocked, p.NextAt = c.Blocked, now.Add(pauseAfter(p.Tries))
	if c.refused() && p.Until.IsZero() && p.Calls > 0 && (c.Narrow || c.Answer != nil || c.Reason != ReasonAccount) {
		p.NextAt = now.Add(min(max(3*now.Sub(received), firstRefusalPause), longestRefusalPause))
	}
	if !c.Blocked && c.RetryAt.After(p.NextAt) {
		p.NextAt = c.RetryAt
	}
	p.Refused = p.Refused || c.refused()
	p.Declined = p.Declined || c.Declined
	p.PlainWindow = p.PlainWindow || c.WindowTooLong
	p.Futile = p.Futile || c.shortSighted
}
