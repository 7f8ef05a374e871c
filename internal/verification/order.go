package verification

import (
	"encoding/json"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/lanes"
)

// Order is an accepted request, as its lane stores it.
type Order struct {
	Tenant       string          `json:"tenant"`
	ID           string          `json:"id"`
	Phone        string          `json:"phone"`
	Account      string          `json:"account,omitempty"`
	Country      string          `json:"country"`
	Class        lanes.Class     `json:"class"`
	Metadata     json.RawMessage `json:"metadata,omitempty"`
	LastVerified time.Time       `json:"last_verified,omitzero"`
	// Listed names the tenant's lists that have the number, if the plan has rules.
	Listed []string `json:"listed,omitempty"`
	// BodyHash tells a repeat of the request from another use of its id.
	BodyHash string `json:"body_hash"`
	// NewID is set when ingest made the id up, so that it can have no verdict yet.
	NewID bool `json:"new_id,omitempty"`
	// ArchiveSilent is set when no archivist told the ingest whether the id is new.
	ArchiveSilent bool `json:"archive_silent,omitempty"`

	Received time.Time     `json:"received"`
	Deadline time.Duration `json:"deadline"`
	// OwnDeadline is set if the request gave it, and not the feature.
	OwnDeadline bool `json:"own_deadline,omitempty"`
	// Waiting is set when a caller waits until Received plus Deadline.
	Waiting bool `json:"waiting,omitempty"`
	// Ingest admitted the order under Ticket.
	Ingest string `json:"ingest"`
	Ticket uint64 `json:"ticket"`

	// Plan is shared between orders, and never changed.
	Plan *Plan `json:"plan,omitempty"`
}

// Late reports whether an order that is taken now has spent over half of its
// deadline in its lane. What is left would give a thin verdict, so it gets a
// whole deadline again.
func (o *Order) Late(now time.Time) bool { return now.Sub(o.Received) > o.Deadline/2 }

// decideBy is when an order that is started now stops waiting for providers.
// The reserve is for storing the verdict and getting it to the caller.
func (o *Order) decideBy(now time.Time) time.Time {
	start := o.Received
	if !o.Waiting || o.Late(now) {
		start = now
	}
	return start.Add(o.Deadline - min(o.Deadline/8, 100*time.Millisecond))
}

// HoldEnd is when the order's hold runs out.
func (o *Order) HoldEnd() time.Time { return Stamp(o.Received.Add(o.Plan.HoldFor)) }

// Plan is the policy that ingest resolved. It travels with the order, so a
// fleet in the middle of a reload cannot disagree about a request.
type Plan struct {
	Feature    string        `json:"feature"`
	ConfigHash string        `json:"config_hash"`
	Policy     fusion.Policy `json:"policy"`
	Providers  []Weighted    `json:"providers"`
	SwapWindow time.Duration `json:"swap_window"`
	Grace      time.Duration `json:"grace"`
	// GraceCutsAll lets Grace cut short the calls about watched facts too.
	GraceCutsAll bool          `json:"grace_cuts_all,omitempty"`
	ReuseFor     time.Duration `json:"reuse_for,omitempty"`
	MaxStale     time.Duration `json:"max_stale,omitempty"`
	HoldFor      time.Duration `json:"hold_for"`
	Audit        string        `json:"audit"`
	// FollowUp is nil for DefaultFollowUp.
	FollowUp *time.Duration `json:"follow_up,omitempty"`
	// Revoke makes a revocation for the number when a veto follows an allow.
	Revoke bool `json:"revoke,omitempty"`
	// Packages are, by provider, what it is asked for in place of its own.
	Packages map[string][]string `json:"packages,omitempty"`
	Rules    []Rule              `json:"rules,omitempty"`
}

// DefaultFollowUp is how long an unheard provider is asked under a plan that
// does not say. Stored plans rely on it, so it can never change.
const DefaultFollowUp = time.Hour

func (p *Plan) followUp() time.Duration {
	if p.FollowUp == nil {
		return DefaultFollowUp
	}
	return *p.FollowUp
}

func (p *Plan) watched() fusion.Facts { return p.Policy.Vetoes() &^ fusion.InvalidNumber }

// Weighted is a provider to ask.
type Weighted struct {
	Name     string             `json:"name"`
	Weight   float64            `json:"weight"`
	Carriers map[string]float64 `json:"carriers,omitempty"`
	Fallback string             `json:"fallback,omitempty"`
	// Sees, in a plan, are the deciding facts that it sees under the config that made the plan.
	Sees fusion.Facts `json:"sees,omitempty"`
	// Stage counts from 0, and no stage of a plan is empty.
	Stage int `json:"stage,omitempty"`
}
