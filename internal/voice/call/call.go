// Package call is the state machine of one outbound call: dial, speak, gather
// a key, confirm, hang up, text a receipt, and move to the next route when one
// fails. It does no I/O, and time comes in as an argument.
//
// A driver works in a cycle: [Call.Step] names the next action, the driver
// stores the call and only then performs the action, and [Call.Done] takes what
// came of it. Because the intent is stored first, a driver that takes over
// after a crash knows what may have been sent, and two drivers that store by
// compare-and-set never send the same thing at once.
//
// Carrier events enter through [Call.AddEvent] as facts that are only ever added,
// so their order and repeats do not matter.
//
// A Call is not safe for concurrent use. Its JSON form is a stored format.
package call

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"time"
)

// The results of a call in which no choice was made.
const (
	NoInput   = "no_input"  // answered, and then hung up, silent or voicemail
	Unreached = "unreached" // busy, rejected, not answered, or no such number
	Failed    = "failed"    // no route could carry the call
)

// Call is everything known about one requested call.
//
// Invariants: only the last leg can lack a disposition; Result and a leg's
// disposition never change once set.
type Call struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
	// Nonce tells this call from any other, even an expired one with its ID.
	Nonce string `json:"nonce"`
	// Fingerprint identifies the request, to tell a repeat from a conflict.
	Fingerprint string    `json:"fingerprint"`
	Created     time.Time `json:"created"`

	Phone       string            `json:"phone"`
	Country     string            `json:"country"`
	Message     string            `json:"message,omitempty"` // dropped on completion
	Choices     map[string]string `json:"choices"`
	WantReceipt bool              `json:"want_receipt,omitempty"`

	Legs []*Leg `json:"legs,omitempty"`
	// ThrottledSince is when only throttled routes were first left. RouteAt is
	// the earliest time for the next dial.
	ThrottledSince time.Time `json:"throttled_since,omitzero"`
	RouteAt        time.Time `json:"route_at,omitzero"`

	Result    string    `json:"result,omitempty"`
	Text      Command   `json:"text,omitzero"`
	Completed time.Time `json:"completed,omitzero"`
	Published bool      `json:"published,omitempty"`
	Erased    bool      `json:"erased,omitempty"`
}

// Route is a way to reach the customer that its breaker has allowed.
type Route struct {
	Name       string `json:"route"`
	Connection string `json:"connection"`
	// Account tells the carrier's accounts apart, and is no secret.
	Account string `json:"account,omitempty"`
	Backup  bool   `json:"backup,omitempty"`
	// Permit is the breaker's permit, kept for whichever driver reports the leg.
	Permit json.RawMessage `json:"permit,omitempty"`
}

// Leg is one attempt at the call, on one route.
type Leg struct {
	Route
	Started   time.Time `json:"started"`
	ControlID string    `json:"control_id,omitempty"` // the carrier's name for the leg
	Events    Events    `json:"heard,omitzero"`

	Dial   Command `json:"dial,omitzero"`
	Check  Command `json:"check,omitzero"`
	Gather Command `json:"gather,omitzero"`
	Speak  Command `json:"speak,omitzero"`
	Hangup Command `json:"hangup,omitzero"`

	Disposition Disposition `json:"outcome,omitempty"`
	Detail      string      `json:"detail,omitempty"` // safe to log
	Ended       time.Time   `json:"ended,omitzero"`
	// Redial lets the route be dialled again although the customer was busy,
	// because an earlier leg of ours may have been what kept the line busy.
	Redial bool `json:"redial,omitempty"`
	// Health is set with the disposition, and Reported once the breaker is told.
	Health   Health `json:"health,omitempty"`
	Reported bool   `json:"reported,omitempty"`
}

// Disposition is how a leg ended.
type Disposition string

// The customer's phone was reached, or is known not to exist.
const (
	Answered Disposition = "answered"
	Busy     Disposition = "busy"
	Rejected Disposition = "rejected"
	NoAnswer Disposition = "no_answer"
	NotFound Disposition = "not_found"
)

// The route did not carry the conversation.
const (
	DialFailed  Disposition = "dial_failed"
	RouteFailed Disposition = "route_failed"
	Silence     Disposition = "silence"
)

// Health is what a leg tells its route's breaker.
type Health string

// The kinds of health.
const (
	Works        Health = "works"
	Inconclusive Health = "inconclusive"
	Broken       Health = "broken"
	RateLimited  Health = "rate_limited"
	BadAccount   Health = "bad_account" // the credentials are refused
	BadCountry   Health = "bad_country" // the account may not dial there
	BadCall      Health = "bad_call"    // this one call was forbidden
)

// Rules are the operator's settings. They may change between steps.
type Rules struct {
	Routes         []string // in order of preference
	CountAsFailure []string // hangup causes to blame on the route too

	CommandTimeout time.Duration // the longest that the driver spends on a command
	RingTimeout    time.Duration
	InputTimeout   time.Duration // the wait for a key, after each reading
	EventTimeout   time.Duration // how late a carrier event may be
	Retention      time.Duration // how long a completed call is kept

	BackupNotice string
	// These three may hold {result} and {case_number}.
	Confirmation, Goodbye, Receipt string
}

// CaseNumber is the reference that the customer is given.
func (c *Call) CaseNumber() string {
	const unambiguous = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
	sum := c.derive("case")
	text := base32.NewEncoding(unambiguous).EncodeToString(sum[:])
	return text[:5] + "-" + text[5:10]
}

// commandID is the same for every repeat of a step, whoever sends it.
func (c *Call) commandID(leg int, kind Kind) string {
	sum := c.derive(fmt.Sprint(leg, kind))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func (c *Call) derive(purpose string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", c.Tenant, c.ID, c.Nonce, purpose))
}

// Chose reports whether the result is one of the call's choices.
func (c *Call) Chose() bool {
	return c.Result != "" && c.Result != NoInput && c.Result != Unreached && c.Result != Failed
}

// lastLeg returns the newest leg, or nil before the first.
func (c *Call) lastLeg() *Leg {
	if len(c.Legs) == 0 {
		return nil
	}
	return c.Legs[len(c.Legs)-1]
}
