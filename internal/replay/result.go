package replay

import (
	"time"

	"github.com/fuseline/fuseline/health"
)

// Result sets what happened beside what other rules would have done.
type Result struct {
	// From and To are the first and last entries replayed, and absent if there were none.
	From  time.Time `json:"from,omitzero"`
	To    time.Time `json:"to,omitzero"`
	Calls int       `json:"calls"`
	// Breakers are those that were, or would have been, anything but closed.
	Breakers []Breaker `json:"breakers"`
	// Notes say what the replay cannot know.
	Notes []string `json:"notes"`
	// PolicyHash stands for what the config in force decides by, all of which a replay ignores.
	PolicyHash string `json:"policy_hash,omitempty"`
}

// Breaker is one breaker's two histories.
type Breaker struct {
	health.Key
	Recorded []Change `json:"recorded"`
	Replayed []Change `json:"replayed"`
	// FailedCalls were made and failed; SavedCalls of them would not have been made.
	FailedCalls int `json:"failed_calls"`
	SavedCalls  int `json:"saved_calls"`
	// LostAnswers were good, and would not have been asked for.
	LostAnswers int `json:"lost_answers"`
	// UnknownMS is how long the breaker was really open while the replayed one
	// was not. The calls that it would have let through were never made.
	UnknownMS int64 `json:"unknown_ms"`

	unknown time.Duration
	// unknownSince is set during such a time.
	unknownSince time.Time
	// probedUntil is when the replayed breaker's last probe ended.
	probedUntil time.Time
	// listed is set if the breaker belongs in the Result.
	listed bool
}

// Change is a transition in a Result.
type Change struct {
	At         time.Time    `json:"at"`
	To         health.State `json:"to"`
	Cause      health.Cause `json:"cause"`
	Why        string       `json:"why"`
	CooldownMS int64        `json:"cooldown_ms,omitempty"`
}
