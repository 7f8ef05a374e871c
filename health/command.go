package health

import (
	"errors"
	"fmt"
)

// Action is something that an operator does to a breaker.
type Action string

// The actions.
const (
	// Force holds a breaker open, with no cooldown, until it is released or reset.
	Force Action = "open"
	// Release makes a forced breaker half-open, so that probes decide.
	Release Action = "release"
	// Reset closes a breaker and forgets its calls and cooldowns.
	Reset Action = "reset"
	// Drill feeds a breaker enough staged failures to open it. It then
	// recovers as it would from an outage.
	Drill Action = "drill"
)

// Command is an operator's action on one breaker.
type Command struct {
	Key
	Action Action `json:"action"`
	By     string `json:"by"`
	Reason string `json:"reason"`
}

// Command carries c out, or says why it does not apply.
func (m *Machine) Command(c Command) error {
	last := m.Last(c.Key)
	t := Transition{At: m.now, By: c.By, Reason: c.Reason}
	switch c.Action {
	case Force:
		if last.Cause == CauseForced {
			return nil
		}
		t.To, t.Cause = Open, CauseForced
	case Release:
		if last.Cause != CauseForced {
			return fmt.Errorf("it is %s, and nobody forced it open", last.To)
		}
		t.To, t.Cause = HalfOpen, CauseReleased
	case Reset:
		b := m.breaker(c.Key)
		b.Cooldown = 0
		if last.To == Closed {
			*b = breaker{Last: b.Last}
			return nil
		}
		t.To, t.Cause, t.Drill = Closed, CauseReset, last.Drill
	case Drill:
		if last.To != Closed {
			// It would relabel a real outage as a drill.
			return errors.New("a drill needs a closed breaker, and this one is " + string(last.To))
		}
		b, rules := m.breaker(c.Key), m.settings.For(c.Provider)
		m.stageFailures(b, rules)
		t.To, t.Cause, t.Drill, t.Cooldown = Open, CauseDrill, true, b.nextCooldown(m.now, rules)
	default:
		return fmt.Errorf("unknown action %q", c.Action)
	}
	m.move(m.breaker(c.Key), t)
	return nil
}

// stageFailures adds the fewest failures that take the window over the failure
// rate, however busy it is.
func (m *Machine) stageFailures(b *breaker, rules Rules) {
	s := b.Window.current(m.now, rules.Window)
	all, _ := b.Window.totals()
	calls, failures := all.calls, all.failures
	staged := max(1, rules.MinCalls-calls)
	if rate := rules.FailureRate; rate < 1 {
		staged = max(staged, int((rate*float64(calls)-float64(failures))/(1-rate))+1)
	}
	s.Calls += staged
	s.Failures += staged
}
