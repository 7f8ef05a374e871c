package deliver

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/wire"
)

const keptAttempts = 20

// delivery is the state of a delivery's job, and of its dead letter.
type delivery struct {
	// ID is the same on every attempt and replay: the webhook-id, or the jti.
	ID        string    `json:"id"`
	Type      string    `json:"type"`
	Event     string    `json:"event,omitempty"` // the id of what it tells of
	CreatedAt time.Time `json:"created_at"`
	// Body is what its sender makes each request from.
	Body json.RawMessage `json:"body"`

	// After is the key of a job in the same queue that must end first.
	After string `json:"after,omitempty"`
	// Replay marks a copy of a dead letter.
	Replay bool `json:"replay,omitempty"`
	// Step is how much of the retry schedule is spent. Early attempts spend none.
	Step int `json:"step,omitempty"`
	// NotBefore is the receiver's Retry-After, which even a hurry respects.
	NotBefore time.Time `json:"not_before,omitzero"`
	Tries     int       `json:"tries,omitempty"`
	Attempts  []Attempt `json:"attempts,omitempty"` // the latest

	// The rest is set in a dead letter.
	Cause       string    `json:"cause,omitempty"`
	DiedAt      time.Time `json:"died_at,omitzero"`
	Replays     int       `json:"replays,omitempty"`
	DeliveredAt time.Time `json:"delivered_at,omitzero"`
}

func (d *delivery) note(a Attempt) {
	d.Tries++
	d.Attempts = append(d.Attempts[max(0, len(d.Attempts)+1-keptAttempts):], a)
}

func stateOf[T any](j *jobs.Job) (T, error) {
	var state T
	if err := json.Unmarshal(j.State, &state); err != nil {
		return state, fmt.Errorf("decode a %s job: %w", j.Kind, err)
	}
	return state, nil
}

func setState(j *jobs.Job, state any) (err error) {
	if j.State, err = wire.Marshal(state); err != nil {
		return fmt.Errorf("encode a %s job: %w", j.Kind, err)
	}
	return nil
}
