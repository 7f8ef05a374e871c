package call

import (
	"slices"
	"time"
)

// Event is something that the carrier says about a leg. Only the field for
// its kind of event is set, beside the two ids.
type Event struct {
	Connection, ControlID string

	Initiated, Answered, Machine, Spoken bool
	Gathered                             *Gathered
	Cleared                              *Cleared
}

// Gathered is how the wait for a key ended.
type Gathered struct {
	Status string `json:"status"` // valid, invalid, timeout, call_hangup, cancelled or cancelled_amd
	Digits string `json:"digits,omitempty"`
}

// Cleared is how a leg was hung up.
type Cleared struct {
	Cause string `json:"cause"`
	SIP   int    `json:"sip,omitempty"` // 0 when the carrier gives none
}

// Events is the sum of a leg's events.
type Events struct {
	Initiated bool      `json:"initiated,omitempty"`
	Answered  bool      `json:"answered,omitempty"`
	Machine   bool      `json:"machine,omitempty"`
	Spoken    bool      `json:"spoken,omitempty"`
	Gathered  *Gathered `json:"gathered,omitempty"`
	Cleared   *Cleared  `json:"cleared,omitempty"`
	// Over is when we first learned that the line is dead.
	Over time.Time `json:"over,omitzero"`
}

// Owns reports whether the event can be about the call's leg of that index.
func (c *Call) Owns(leg int, e Event) bool {
	if leg < 0 || leg >= len(c.Legs) {
		return false
	}
	l := c.Legs[leg]
	return l.Dial.Tries > 0 && e.Connection == l.Connection && e.ControlID != "" &&
		(l.ControlID == "" || l.ControlID == e.ControlID)
}

// AddEvent takes an event about a leg, and reports whether it changed the call.
func (c *Call) AddEvent(now time.Time, leg int, e Event) bool {
	if !c.Owns(leg, e) {
		return false
	}
	l := c.Legs[leg]
	before, known := l.Events, l.ControlID != ""
	l.ControlID = e.ControlID

	events := &l.Events
	events.Initiated = events.Initiated || e.Initiated
	events.Answered = events.Answered || e.Answered || e.Gathered != nil
	events.Machine = events.Machine || e.Machine
	events.Spoken = events.Spoken || e.Spoken
	if events.Gathered == nil {
		events.Gathered = e.Gathered
	}
	if events.Cleared == nil {
		events.Cleared = e.Cleared
	}
	if events.Cleared != nil || events.Gathered.cutShort() {
		events.markOver(now)
	}
	return !known || l.Events != before
}

func (events *Events) markOver(now time.Time) {
	if events.Over.IsZero() {
		events.Over = now
	}
}

func (events *Events) isOver() bool { return !events.Over.IsZero() }

func (g *Gathered) cutShort() bool { return g != nil && g.Status == "call_hangup" }

// routeFault reads only the SIP code. None of the hangup causes says that a carrier
// is down, and a 503 can come with the cause normal_clearing.
func (c *Cleared) routeFault() bool { return c.SIP == 408 || c.SIP/100 == 5 }

// unanswered reads the hangup of a leg that had no answer event. It
// gives no disposition if the leg may have been answered all the same.
func (c *Cleared) unanswered() (Disposition, Health) {
	is := func(causes ...string) bool { return slices.Contains(causes, c.Cause) }
	switch {
	case c.SIP == 403:
		return RouteFailed, BadCall
	case c.SIP == 486 || c.SIP == 600 || is("user_busy"):
		return Busy, Works
	case c.SIP == 603 || is("call_rejected"):
		return Rejected, Works
	case c.SIP == 404 || c.SIP == 604 || is("not_found"):
		return NotFound, Works
	case c.SIP == 480 || c.SIP == 487 || is(causeTimeout, causeNoAnswer, "originator_cancel"):
		return NoAnswer, Inconclusive
	default:
		return "", ""
	}
}
