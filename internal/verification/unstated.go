package verification

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Unstated is what a first verdict rested on and does not state, so that it can be
// decided again under another plan. It is stored with every verdict that has any,
// so the usual case is its zero value.
type Unstated struct {
	// DeadlineMS is the request's own.
	DeadlineMS int64 `json:"deadline,omitempty"`
	// Dated is set if the request said when the number was last verified.
	Dated bool `json:"dated,omitempty"`
	// SwapWindow is zero for UsualSwapWindow.
	SwapWindow time.Duration `json:"swap_window,omitempty"`
	// MaxStale is left out unless a provider was unavailable.
	MaxStale time.Duration `json:"max_stale,omitempty"`
	// QueuedMS is the order's time in its lane, and Async says that its deadline began
	// after that. Both are left out where the signals' own times say enough.
	QueuedMS int64 `json:"queued,omitempty"`
	Async    bool  `json:"async,omitempty"`
	// Gaps are the lookups, fallbacks' included, that did not settle just what they were asked.
	Gaps []Gap `json:"gaps,omitempty"`
}

// UsualSwapWindow is that of a verdict that was stored without one, so it can never change.
const UsualSwapWindow = 24 * time.Hour

// Gap is a lookup whose answer, if it had one, does not show what it was asked.
type Gap struct {
	Provider string `json:"p"`
	// These are sets of fusion.Facts, which are shorter as numbers than as names.
	Asked    uint16 `json:"asked,omitempty"`
	Hidden   uint16 `json:"hidden,omitempty"`
	Rejected uint16 `json:"rejected,omitempty"`
	// The rest is for one with no answer. It ended after AfterMS for this Reason, or
	// else was still running then.
	Reason  Reason `json:"reason,omitempty"`
	AfterMS int64  `json:"after,omitempty"`
}

// noticeableQueue is how long an order may be in its lane and count as started at once.
const noticeableQueue = 10 * time.Millisecond

// unstated is nil if a verdict that is made now says it all.
func (m *Machine) unstated(now time.Time) *Unstated {
	o := m.order
	u := Unstated{Dated: !o.LastVerified.IsZero()}
	if o.OwnDeadline {
		u.DeadlineMS = o.Deadline.Milliseconds()
	}
	if o.Plan.SwapWindow != UsualSwapWindow {
		u.SwapWindow = o.Plan.SwapWindow
	}
	allTimed := true
	for _, c := range m.round.lookups {
		allTimed = allTimed && c.answered() && !c.Shared
		if c.facts.Known == c.sees && c.answered() {
			continue
		}
		gap := Gap{Provider: c.Provider, Asked: uint16(c.sees)}
		switch {
		case c.answered():
			gap.Hidden, gap.Rejected = uint16(c.hidden()), uint16(c.rejected())
		case !c.done:
			gap.AfterMS = now.Sub(c.asked).Milliseconds()
		default:
			gap.Reason, gap.AfterMS = c.Reason, c.ended.Sub(c.asked).Milliseconds()
			if c.WindowTooLong {
				gap.Reason = ReasonUnavailable
			}
		}
		u.Gaps = append(u.Gaps, gap)
		if c.unavailable() {
			u.MaxStale = o.Plan.MaxStale
		}
	}
	if queued := m.wait.began.Sub(o.Received); !allTimed || !o.Waiting && queued > noticeableQueue {
		u.QueuedMS, u.Async = max(queued.Milliseconds(), 1), !o.Waiting
	}
	if !u.Dated && u.DeadlineMS == 0 && u.SwapWindow == 0 && u.QueuedMS == 0 && u.Gaps == nil {
		return nil
	}
	return new(u)
}

// Facts gives the gap's three sets.
func (g *Gap) Facts() (asked, hidden, rejected fusion.Facts) {
	return fusion.Facts(g.Asked), fusion.Facts(g.Hidden), fusion.Facts(g.Rejected)
}
