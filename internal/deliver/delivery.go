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
	Event     string    `json:"event,omitempty"` // the id of the verification, call, revocation or alert
	CreatedAt time.Time `json:"created_at"`
	// Body is what its sender makes each request from.
	Body json.RawMessage `json:"body"`
	// Received and Phone are the Event's, for erasures.
	Received time.Time `json:"received,omitzero"`
	Phone    string    `json:"phone,omitempty"`

	// After is the key of a job in the same queue that must end first.
	After string `json:"after,omitempty"`
	// Replay marks a copy of a dead letter.
	Replay bool `json:"replay,omitempty"`
	// Step is how many pauses of the retry schedule have been used.
	Step int `json:"step,omitempty"`
	// NotBefore is the receiver's Retry-After. Unlike the job's due time, it also
	// holds when the whole backlog is hurried.
	NotBefore time.Time `json:"not_before,omitzero"`
	Tries     int       `json:"tries,omitempty"`
	Attempts  []Attempt `json:"attempts,omitempty"` // the last keptAttempts

	// The rest is set in a dead letter.
	Cause       string    `json:"cause,omitempty"`
	DiedAt      time.Time `json:"died_at,omitzero"`
	Replays     int       `json:"replays,omitempty"`
	DeliveredAt time.Time `json:"delivered_at,omitzero"`
}

func (d *delivery) addAttempt(a Attempt) {
	d.Tries++
	d.Attempts = append(d.Attempts[max(0, len(d.Attempts)+1-keptAttempts):], a)
}

func setDelivery(j *jobs.Job, d delivery) (err error) {
	if j.State, err = wire.Marshal(d); err != nil {
		return fmt.Errorf("encode a %s job: %w", j.Kind, err)
	}
	return nil
}
