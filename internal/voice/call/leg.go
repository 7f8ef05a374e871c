package call

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Readings is how many times the message is read to a customer who presses
// no valid key.
const Readings = 2

// redialPause gives a customer time to hang up on a line that has gone quiet.
const redialPause = 20 * time.Second

// The carrier has two causes for ringing out: no_answer if it was told to try no
// other path, as it is by our dials, and otherwise timeout.
const (
	causeTimeout  = "timeout"
	causeNoAnswer = "no_answer"
)

// converse takes a leg from its dial to its disposition.
func (s stepper) converse(i int) (Action, bool) {
	l := s.Legs[i]
	switch events := l.Events; {
	case events.Machine:
		return s.answered(l, NoInput, "voicemail")
	case events.Gathered != nil && events.Gathered.Status == "valid" && s.Choices[events.Gathered.Digits] != "":
		return s.answered(l, s.Choices[events.Gathered.Digits], "")
	case events.Gathered != nil && !events.Gathered.cutShort():
		return s.answered(l, NoInput, "no valid key")
	case events.isOver():
		return s.explainHangup(l)
	case l.Gather.Status == Ringing:
		return s.unreached(l, NoAnswer, Inconclusive, causeNoAnswer, "still ringing after ring_timeout")
	case events.Answered:
		return s.gather(i)
	default:
		return s.ring(i)
	}
}

func (s stepper) ring(i int) (Action, bool) {
	l := s.Legs[i]
	// Any event sets ControlID, and proves that the dial worked even if its response was lost.
	if l.ControlID == "" && l.Dial.Status != Accepted {
		if action, ok := s.send(i, Dial, ""); ok {
			return action, true
		}
		return s.end(l, DialFailed, dialHealth(l.Dial.Status), l.Dial.explain())
	}
	if deadline := l.Dial.Last.Add(s.rules.RingTimeout + s.rules.EventTimeout); s.now.Before(deadline) {
		return wait(deadline)
	}
	// If the leg is still alive after its ring timeout, it was answered and we missed
	// the event, or it rings on, which the reply to the message will show. We ask only if an
	// earlier event arrived: with no events at all we would never learn which key was pressed.
	if l.Events.Initiated {
		if action, ok := s.send(i, Check, ""); ok {
			return action, true
		}
	}
	return s.end(l, Silence, Broken, "no answer or hangup event came")
}

func dialHealth(status Status) Health {
	switch status {
	case Throttled:
		return RateLimited
	case Unauthorized:
		return BadAccount
	case Forbidden:
		return BadCountry
	case BadNumber:
		return Inconclusive
	default:
		return Broken
	}
}

func (s stepper) gather(i int) (Action, bool) {
	l := s.Legs[i]
	words := s.Message
	if l.Backup && s.rules.BackupNotice != "" {
		words = s.rules.BackupNotice + " " + words
	}
	if action, ok := s.send(i, Gather, words); ok {
		action.Keys = strings.Join(slices.Sorted(maps.Keys(s.Choices)), "")
		return action, true
	}
	if l.Gather.Status != Accepted {
		return s.end(l, RouteFailed, Broken, "the message could not be spoken: "+l.Gather.explain())
	}
	if deadline := l.Gather.Last.Add(s.rules.gatherTime(words)); s.now.Before(deadline) {
		return wait(deadline)
	}
	return s.end(l, Silence, Broken, "no event followed the message")
}

func (r Rules) gatherTime(words string) time.Duration {
	return Readings*(speakingTime(words)+r.InputTimeout) + r.EventTimeout
}

// LegTime is longer than any leg of the call needs. It bounds a probe's lease,
// and the carrier is told to hang up after it in case we cannot.
func (c *Call) LegTime(r Rules) time.Duration {
	const commands = 4*maxTries + 1 // dial, gather, speak and hangup with their repeats, and one check
	return commands*(r.CommandTimeout+maxPause) + r.RingTimeout + r.gatherTime(r.BackupNotice+c.Message) +
		speakingTime(r.Confirmation+r.Goodbye) + 3*r.EventTimeout
}

// explainHangup judges a leg that is over with no key pressed, once the events
// that could change the judgement have come or had their time.
func (s stepper) explainHangup(l *Leg) (Action, bool) {
	if deadline := l.Events.Over.Add(s.rules.EventTimeout); l.expectsMore() && s.now.Before(deadline) {
		return wait(deadline)
	}
	cleared := l.Events.Cleared
	switch {
	case cleared != nil && cleared.routeFault():
		return s.end(l, RouteFailed, Broken, cleared.explain())
	case cleared == nil || l.wasAnswered():
		return s.answered(l, NoInput, "hung up")
	}
	disposition, health := cleared.unanswered()
	if disposition == "" {
		// Nothing says that the phone rang, so another route gets a turn.
		disposition, health = RouteFailed, Inconclusive
	}
	return s.unreached(l, disposition, health, cleared.Cause, cleared.explain())
}

// unreached ends a leg that nobody answered, and the call too unless another dial is due.
func (s stepper) unreached(l *Leg, disposition Disposition, health Health, cause, detail string) (Action, bool) {
	blamed := s.rules.CountAsFailure
	switch {
	case disposition == Busy && s.mayHoldTheLine():
		l.Redial, s.RouteAt = true, s.now.Add(redialPause)
	case slices.Contains(blamed, cause), cause == causeNoAnswer && slices.Contains(blamed, causeTimeout):
		health = Broken
	case disposition != RouteFailed:
		s.Result = Unreached
	}
	return s.end(l, disposition, health, detail)
}

// mayHoldTheLine reports whether the customer may be busy with a leg of ours
// that we could not hang up. That earns them one redial.
func (c *Call) mayHoldTheLine() bool {
	stuck := func(l *Leg) bool {
		return l.abandoned() && (l.Events.Initiated || l.Events.Answered) && !l.Events.isOver() && l.Hangup.Status != Accepted
	}
	return slices.ContainsFunc(c.Legs, stuck) && !slices.ContainsFunc(c.Legs, func(l *Leg) bool { return l.Redial })
}

func (l *Leg) expectsMore() bool {
	events := l.Events
	gatherRan := l.Gather.Tries > 1 || l.Gather.Tries == 1 && l.Gather.Status != Gone && l.Gather.Status != Ringing
	switch {
	case events.Cleared == nil, gatherRan && events.Gathered == nil:
		return true
	case l.wasAnswered(), events.Cleared.routeFault():
		return false
	default:
		disposition, _ := events.Cleared.unanswered()
		return disposition == ""
	}
}

func (l *Leg) wasAnswered() bool {
	cleared := l.Events.Cleared
	if cleared != nil && l.Check.Tries > 0 && (cleared.Cause == causeTimeout || cleared.Cause == causeNoAnswer) {
		return false // the check found it alive because it still rang
	}
	return l.Events.Answered || cleared != nil && cleared.SIP == 200
}

// sayGoodbye confirms aloud and hangs up. It reports false when that is done.
func (s stepper) sayGoodbye(i int) (Action, bool) {
	l := s.Legs[i]
	words := s.fill(s.rules.Goodbye)
	if s.Chose() {
		words = s.fill(s.rules.Confirmation)
	}
	if words != "" && !l.Events.Spoken && l.Hangup.Tries == 0 {
		if action, ok := s.send(i, Speak, words); ok {
			return action, true
		}
		deadline := l.Speak.Last.Add(speakingTime(words) + s.rules.EventTimeout)
		if l.Speak.Status == Accepted && s.now.Before(deadline) {
			return wait(deadline)
		}
	}
	return s.send(i, Hangup, "")
}

// send returns the command, or the wait for its next try. It reports false
// once the command's status is settled.
func (s stepper) send(i int, kind Kind, words string) (Action, bool) {
	l := s.Legs[i]
	m, tries := l.command(kind), maxTries
	if kind == Check {
		tries = 1
	}
	switch {
	case m.begin(s.now, tries, s.rules.CommandTimeout):
		return Action{Kind: kind, Leg: i, Route: l.Name, CommandID: s.commandID(i, kind), Words: words}, true
	case m.Status == "":
		return wait(m.Next)
	default:
		return Action{}, false
	}
}

func (l *Leg) command(kind Kind) *Command {
	switch kind {
	case Dial:
		return &l.Dial
	case Check:
		return &l.Check
	case Gather:
		return &l.Gather
	case Speak:
		return &l.Speak
	case Hangup:
		return &l.Hangup
	default:
		panic("call: " + string(kind) + " is not a command on a leg")
	}
}

func (l *Leg) done(now time.Time, kind Kind, r Reply) {
	// Only an answer that we inferred from a check can be taken back. After the
	// carrier's own event, the command came too soon and is tried again.
	if r.Status == Ringing && (kind != Gather || l.Check.Tries == 0) {
		r.Status = Unknown
	}
	l.command(kind).finish(now, kind, r)
	switch {
	case r.Status == Ringing && l.Gather.Status == Ringing:
		l.Events.Answered = false
	case kind == Dial:
		l.ControlID = cmp.Or(l.ControlID, r.ControlID)
	case kind == Check:
		l.Events.Answered = l.Events.Answered || r.Alive
	case r.Status == Gone:
		l.Events.markOver(now)
	}
}

func (s stepper) answered(l *Leg, result, detail string) (Action, bool) {
	s.Result = result
	return s.end(l, Answered, Works, detail)
}

func (s stepper) end(l *Leg, disposition Disposition, health Health, detail string) (Action, bool) {
	l.Disposition, l.Health, l.Detail, l.Ended = disposition, health, detail, s.now
	return Action{}, false
}

// abandoned reports whether the leg ended through its route, not its customer.
func (l *Leg) abandoned() bool {
	return l.Disposition == DialFailed || l.Disposition == RouteFailed || l.Disposition == Silence
}

func (c *Call) fill(template string) string {
	return strings.NewReplacer("{result}", c.Result, "{case_number}", c.CaseNumber()).Replace(template)
}

// speakingTime errs on the long side, since amounts and dates take far longer
// to say than to write. It matters only when an event is lost.
func speakingTime(words string) time.Duration {
	const perCharacter, perDigit = 100 * time.Millisecond, 500 * time.Millisecond
	var total time.Duration
	for _, r := range words {
		if '0' <= r && r <= '9' || r >= utf8.RuneSelf {
			total += perDigit
		} else {
			total += perCharacter
		}
	}
	return total
}

func (m *Command) explain() string { return cmp.Or(m.Detail, "no reply was stored") }

func (c *Cleared) explain() string {
	if c.SIP == 0 {
		return c.Cause
	}
	return fmt.Sprintf("%s, SIP %d", c.Cause, c.SIP)
}
