// Package verdicts holds what ingests and fusers share about a verification:
// the order that waits in a lane, and the revisions of its verdict.
package verdicts

import (
	"encoding/json"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/lanes"
)

// Order is an accepted request, as its lane stores it.
type Order struct {
	Tenant       string          `json:"tenant"`
	ID           string          `json:"id"`
	Phone        string          `json:"phone"`
	Country      string          `json:"country"`
	Class        lanes.Class     `json:"class"`
	Metadata     json.RawMessage `json:"metadata,omitempty"`
	LastVerified time.Time       `json:"last_verified,omitzero"`
	// BodyHash tells a repeat of the request from another use of its id.
	BodyHash string `json:"body_hash"`
	// NewID is set when ingest made the id up, so that it can have no verdict yet.
	NewID bool `json:"new_id,omitempty"`

	Received time.Time     `json:"received"`
	Deadline time.Duration `json:"deadline"`
	// Waiting is set when a caller waits until Received plus Deadline.
	Waiting bool `json:"waiting,omitempty"`
	// Ingest admitted the order under Ticket.
	Ingest string `json:"ingest"`
	Ticket uint64 `json:"ticket"`

	// Plan is shared between orders, and never changed.
	Plan *Plan `json:"plan,omitempty"`
}

// Key names a tenant's id in subjects.
func Key(tenant, id string) string { return bus.Hash(tenant, id) }

// Key names the order in subjects.
func (o *Order) Key() string { return Key(o.Tenant, o.ID) }

// Plan is the policy that ingest resolved. It travels with the order, so a
// fleet in the middle of a reload cannot disagree about a request.
type Plan struct {
	Feature    string        `json:"feature"`
	ConfigHash string        `json:"config_hash"`
	Policy     fusion.Policy `json:"policy"`
	Providers  []Weighted    `json:"providers"`
	SwapWindow time.Duration `json:"swap_window"`
	Grace      time.Duration `json:"grace"`
	ReuseFor   time.Duration `json:"reuse_for,omitempty"`
	MaxStale   time.Duration `json:"max_stale,omitempty"`
	HoldFor    time.Duration `json:"hold_for"`
	Audit      string        `json:"audit"`
}

// Weighted is a provider to ask.
type Weighted struct {
	Name     string             `json:"name"`
	Weight   float64            `json:"weight"`
	Carriers map[string]float64 `json:"carriers,omitempty"`
	Fallback string             `json:"fallback,omitempty"`
}
