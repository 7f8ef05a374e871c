package streams

import (
	"encoding/json"
	"time"
)

// Request asks whether a number can be trusted. Only Phone is required.
type Request struct {
	Phone string `json:"phone"`
	// ID is the idempotency key, per tenant, for as long as the verdict is kept.
	ID      string `json:"id,omitempty"`
	Feature string `json:"feature,omitempty"`
	Class   string `json:"class,omitempty"`
	// Account is the tenant's own name for the user. Like Phone, it is personal data.
	Account string `json:"account,omitempty"`
	// Country (ISO 3166 alpha-2) is for a number in national form.
	Country    string `json:"country,omitempty"`
	DeadlineMS int64  `json:"deadline_ms,omitempty"`
	// Metadata is a JSON object that comes back in the verdict.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// ClientIP is the end user's address, for the tenant's per-address limit.
	ClientIP string `json:"client_ip,omitempty"`
	// LastVerifiedAt, a date or an RFC 3339 time, is when the user last proved
	// that the number was theirs. Without it, reassignment is not asked about.
	LastVerifiedAt string `json:"last_verified_at,omitempty"`
}

// Lookup asks for a stored verification by its ID.
type Lookup struct {
	ID string `json:"id"`
}

// Accepted says that a request is stored and will be carried out.
type Accepted struct {
	ID    string `json:"id"`
	State string `json:"state"`
}

// StateAccepted is the State of a request whose work is still to come.
const StateAccepted = "accepted"

// Verdict is the answer to a Request. It can be revised later, so of several
// with one ID, keep the one with the highest Revision.
type Verdict struct {
	ID       string `json:"id"`
	Revision int    `json:"revision"`
	// Cause is request, recheck, late_answer, operator or expired.
	Cause string `json:"cause"`
	// Final is false while the verdict is held or will be checked again.
	Final   bool   `json:"final"`
	Tenant  string `json:"tenant"`
	Phone   string `json:"phone"`
	Account string `json:"account,omitempty"`
	Country string `json:"country"`
	Feature string `json:"feature"`
	Class   string `json:"class"`
	// Status is ok, vetoed, flagged, low_confidence or insufficient_signal.
	Status string `json:"status"`
	// Decision is allow, step_up, hold or deny.
	Decision   string  `json:"decision"`
	Score      float64 `json:"score"`
	Coverage   float64 `json:"coverage"`
	Confidence float64 `json:"confidence"`
	// Degraded is true when any provider was unavailable.
	Degraded bool `json:"degraded"`
	// Findings are the bad facts seen.
	Findings []string `json:"findings"`
	// Unknown are the required or veto facts that no answer settled.
	Unknown []string `json:"unknown"`
	// Unheard are the providers that have not answered, although they could
	// report a fact that vetoes, such as a SIM swap. If one does so later, a
	// new revision follows, even if Final is set.
	Unheard []string `json:"unheard,omitempty"`
	// Rules names the feature's rules that held, in this revision or an earlier one.
	Rules []string `json:"rules,omitempty"`
	// UndecidedRules names those that read something which was missing or unknown.
	UndecidedRules []string `json:"undecided_rules,omitempty"`

	// InDoubt is true if stored verdicts were lost while this one could still be
	// revised, so a denial may have followed it. An allow is then given as a
	// step_up. Verify again, with a new ID.
	InDoubt   bool            `json:"in_doubt,omitempty"`
	Carrier   string          `json:"carrier,omitempty"`
	LineType  string          `json:"line_type,omitempty"`
	Metadata  json.RawMessage `json:"metadata"`
	DecidedAt time.Time       `json:"decided_at"`
	HeldUntil time.Time       `json:"held_until,omitzero"`
	Signals   []Signal        `json:"signals"`
}

// Signal is one weighted provider's part in a verdict.
type Signal struct {
	Provider string `json:"provider"`
	// Source is live, cached, fallback, stale or none.
	Source string `json:"source"`
	// Via is the provider that answered in this one's place.
	Via    string  `json:"via,omitempty"`
	Weight float64 `json:"weight"`
	// Score is nil when there was no answer.
	Score *float64 `json:"score,omitempty"`
	// Facts maps each known fact to whether it is bad.
	Facts     map[string]bool `json:"facts,omitempty"`
	SwappedAt time.Time       `json:"swapped_at,omitzero"`
	LatencyMS *int64          `json:"latency_ms,omitempty"`
	AsOf      time.Time       `json:"as_of,omitzero"`
	// Reason says why the provider itself gave no answer, or only part of one:
	// breaker_open, timeout, unavailable, throttled, account, bulkhead_full, budget,
	// no_data or bad_request.
	// It is not_needed if an earlier stage, or a rule, settled the verification.
	Reason  string    `json:"reason,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// Feedback reports what a verification turned out to be.
type Feedback struct {
	// Outcome is fraud or genuine.
	Outcome string `json:"outcome"`
}
