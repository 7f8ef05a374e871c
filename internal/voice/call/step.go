package call

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/when"
)

// Kind is a kind of action.
type Kind string

// Commands to the carrier. The driver answers each with [Call.Done].
const (
	Dial   Kind = "dial"
	Check  Kind = "check" // ask whether the leg is alive
	Gather Kind = "gather"
	Speak  Kind = "speak"
	Hangup Kind = "hangup"
	Text   Kind = "text"
)

// The other actions.
const (
	Wait    Kind = "wait"    // until Action.Until, or the next event
	Pick    Kind = "pick"    // ask the breakers; answer with Call.Routed or Call.NoRoute
	Report  Kind = "report"  // tell the breaker the leg's Health; no answer
	Publish Kind = "publish" // announce the completed call; answer with Call.Done
	Forget  Kind = "forget"  // the call has been kept long enough
)

// Action is what the driver must do next.
type Action struct {
	Kind      Kind
	Leg       int    // index into Call.Legs; for Pick, that of the leg to come
	Route     string // to send the command through
	CommandID string
	Words     string    // to speak or text, as plain text
	Keys      string    // that Gather accepts
	Routes    []string  // for Pick to choose from, in order
	Until     time.Time // for Wait
}

const (
	// maxThrottleWait is how long a call waits when only throttled routes
	// are left: a burst of calls should queue, not fail.
	maxThrottleWait  = 2 * time.Minute
	maxThrottlePause = 16 * time.Second
	maxTextTries     = 4
)

// Step moves the call on as far as it can go by itself, and returns the next
// action. Store the call before performing it.
func (c *Call) Step(now time.Time, r Rules) Action {
	s := stepper{Call: c, now: now, rules: r}
	for {
		if action, ok := s.step(); ok {
			return action
		}
	}
}

// stepper is a call at one moment. Its methods return the next action and true,
// or false when they have only changed the state and Step must look again.
type stepper struct {
	*Call
	now   time.Time
	rules Rules
}

func (s stepper) step() (Action, bool) {
	if s.Erased {
		return s.windDown()
	}
	for i, l := range s.Legs {
		if l.Disposition != "" && !l.Reported {
			l.Reported = true
			return Action{Kind: Report, Leg: i, Route: l.Name}, true
		}
		// A leg that we gave up on may yet be ringing, so it is hung up before
		// the next dial. If that fails, it is tried again only once the call is
		// complete, so that the customer is not kept waiting for the next dial.
		givenUp := (l.abandoned() || l.Gather.Status == Ringing) && l.ControlID != "" && !l.Events.isOver()
		if givenUp && (l.Hangup.Tries == 0 || s.Published) {
			if action, ok := s.send(i, Hangup, ""); ok {
				return action, true
			}
		}
	}
	return s.advance()
}

func (s stepper) advance() (Action, bool) {
	last := s.lastLeg()
	switch {
	case s.Published:
		if expiry := s.Completed.Add(s.rules.Retention); s.now.Before(expiry) {
			return wait(expiry)
		}
		return Action{Kind: Forget}, true
	case !s.Completed.IsZero():
		return Action{Kind: Publish}, true
	case s.Result != "":
		return s.wrapUp()
	case last != nil && last.Disposition == "":
		return s.converse(len(s.Legs) - 1)
	default:
		return s.pick()
	}
}

// pick offers the routes that have not had their turn.
func (s stepper) pick() (Action, bool) {
	if s.now.Before(s.RouteAt) {
		return wait(s.RouteAt)
	}
	ready, later := s.routesLeft(s.now, s.rules)
	if len(ready) > 0 {
		return Action{Kind: Pick, Leg: len(s.Legs), Routes: ready}, true
	}
	s.waitOrGiveUp(s.now, later)
	return Action{}, false
}

// routesLeft returns the routes that can be dialled now, and the first time
// at which one that throttled this call can be again.
func (c *Call) routesLeft(now time.Time, r Rules) (ready []string, later time.Time) {
	for _, route := range r.Routes {
		var spent bool
		var at time.Time
		pause := time.Second
		for _, l := range c.Legs {
			if l.Name == route {
				spent = spent || l.Health != RateLimited && !l.Redial
				at = l.Ended.Add(max(pause, min(l.Dial.RetryAfter, maxThrottleWait)))
				pause = min(2*pause, maxThrottlePause)
			}
		}
		switch {
		case spent:
		case now.Before(at):
			later = when.Earliest(later, at)
		default:
			ready = append(ready, route)
		}
	}
	return ready, later
}

// Routed answers Pick with the route to dial. It does nothing if another driver
// has answered first.
func (c *Call) Routed(now time.Time, pick Action, route Route) {
	if c.awaits(pick) {
		c.Legs = append(c.Legs, &Leg{Route: route, Started: now})
	}
}

// NoRoute answers Pick when no breaker allowed a dial. If a route is only
// throttled, resume is when its pause ends.
func (c *Call) NoRoute(now time.Time, r Rules, pick Action, resume time.Time) {
	if !c.awaits(pick) {
		return
	}
	ready, later := c.routesLeft(now, r)
	if !slices.Equal(ready, pick.Routes) {
		return // another route became ready meanwhile: pick again
	}
	c.waitOrGiveUp(now, when.Earliest(later, resume))
}

func (c *Call) awaits(pick Action) bool { return c.Result == "" && pick.Leg == len(c.Legs) }

func (c *Call) waitOrGiveUp(now, resume time.Time) {
	if !resume.IsZero() {
		if c.ThrottledSince.IsZero() {
			c.ThrottledSince = now
		}
		if resume = when.Latest(resume, now.Add(firstPause)); resume.Sub(c.ThrottledSince) <= maxThrottleWait {
			c.RouteAt = resume
			return
		}
	}
	c.Result = Failed
	if slices.ContainsFunc(c.Legs, func(l *Leg) bool { return !l.abandoned() }) {
		c.Result = Unreached
	}
}

// wrapUp says goodbye to the customer and sends the receipt.
func (s stepper) wrapUp() (Action, bool) {
	if l := s.lastLeg(); l != nil && l.Disposition == Answered && !l.Events.isOver() {
		if action, ok := s.sayGoodbye(len(s.Legs) - 1); ok {
			return action, true
		}
	}
	if s.WantReceipt && s.Chose() {
		if action, ok := s.text(); ok {
			return action, true
		}
	}
	s.Completed, s.Message = s.now, ""
	return Action{}, false
}

// text sends the receipt. The carrier cannot tell a repeated message from a
// new one, so it is tried again only after a status that rules out delivery.
func (s stepper) text() (Action, bool) {
	m := &s.Text
	if s.now.Before(m.Next) {
		return wait(m.Next)
	}
	if m.textSettled() {
		return Action{}, false
	}
	route := s.lastLeg().Name
	if routes := s.rules.Routes; len(routes) > 0 {
		route = routes[(max(slices.Index(routes, route), 0)+m.Tries)%len(routes)]
	}
	m.start(s.now, s.rules.CommandTimeout)
	m.Status = Unknown // and so it stays, if the driver dies
	return Action{Kind: Text, Route: route, Words: s.fill(s.rules.Receipt)}, true
}

func (m *Command) textSettled() bool {
	return m.Status == Accepted || m.Status == Unknown || m.Tries >= maxTextTries
}

// Done takes what came of a command, or notes that Publish is done.
func (c *Call) Done(now time.Time, a Action, r Reply) {
	switch a.Kind {
	case Publish:
		c.Published = true
	case Text:
		m := &c.Text
		m.Status, m.Detail, m.Next = r.Status, r.Detail, now
		if !m.textSettled() {
			m.Next = now.Add(time.Duration(m.Tries) * time.Second)
		}
	default:
		c.Legs[a.Leg].done(now, a.Kind, r)
	}
}

func wait(until time.Time) (Action, bool) { return Action{Kind: Wait, Until: until}, true }
