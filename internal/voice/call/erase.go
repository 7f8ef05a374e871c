package call

import "slices"

// Erase takes the customer out of the call. From then on its only steps are to hang
// up, to tell the breakers, and to be forgotten.
func (c *Call) Erase() {
	c.Erased, c.Result = true, Failed
	c.Phone, c.Message, c.Fingerprint, c.Choices = "", "", "", nil
}

// NeedsCleanup reports whether a leg may still be up, or its breaker has yet to hear of it.
func (c *Call) NeedsCleanup() bool {
	return slices.ContainsFunc(c.Legs, func(l *Leg) bool { return !l.Reported || l.mayBeUp() })
}

// mayBeUp is also true of a dial whose outcome is not known.
func (l *Leg) mayBeUp() bool {
	dialled := l.ControlID != "" || l.Dial.Tries > 0 && slices.Contains([]Status{"", Accepted, Unknown}, l.Dial.Status)
	return dialled && !l.Events.isOver() && l.Hangup.Status == ""
}

// windDown is step for an erased call.
func (s stepper) windDown() (Action, bool) {
	for i, l := range s.Legs {
		if l.Disposition == "" {
			return s.end(l, Silence, Inconclusive, "erased")
		}
		if !l.Reported {
			l.Reported = true
			return Action{Kind: Report, Leg: i, Route: l.Name}, true
		}
		if l.mayBeUp() && l.ControlID != "" {
			if action, ok := s.send(i, Hangup, ""); ok {
				return action, true
			}
		}
	}
	// The reply to a dial, or an event, may yet name a leg to hang up.
	for _, l := range s.Legs {
		if named := l.Dial.Last.Add(s.rules.CommandTimeout + s.rules.EventTimeout); l.mayBeUp() && s.now.Before(named) {
			return wait(named)
		}
	}
	return Action{Kind: Forget}, true
}
