package telnyx

import (
	"regexp"
	"strings"
	"time"
)

// A customer's behaviour depends on how their number ends: "+1202555" + EndBusy
// is busy. Everybody else answers and presses 1.
const (
	EndPressesTwo    = "0102"
	EndSilent        = "0103" // answers, and presses nothing
	EndHangsUp       = "0104" // in the middle of the message
	EndVoicemail     = "0105"
	EndBusy          = "0106"
	EndNoAnswer      = "0107"
	EndRejects       = "0108"
	EndUnassigned    = "0109"
	EndWrongKey      = "0110" // presses 9
	EndPressesAndOff = "0111" // presses 2 and hangs up at once
	EndWaits         = "0112" // listens until Sim.Press, or the gather times out
)

// leg is the carrier's side of a Leg. Sim.mu guards it.
type leg struct {
	Leg
	controlID, legID, sessionID string
	from, webhookURL, state     string
	dialCommand                 string
	started                     time.Time
	ringsOnFor                  time.Duration // zero if the dial ends at its first timeout
	detectMachine, silent       bool
	commands                    map[string]time.Time
	gather                      *actionRequest // while a key is awaited
	speaking                    int            // speak commands that have not ended
}

func (l *leg) is(ending string) bool { return strings.HasSuffix(l.To, ending) }

// hangupCause is what a call.hangup event reports.
type hangupCause struct{ cause, source, sip string }

var (
	networkFailure = hangupCause{"normal_clearing", "unknown", "503"}
	byCustomer     = hangupCause{"normal_clearing", "callee", "200"}
)

// later runs step under the lock after a delay, if the leg lasts that long.
func (s *Sim) later(l *leg, delay time.Duration, step func()) {
	s.spawn(delay, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !l.Ended {
			step()
		}
	})
}

func (s *Sim) ring(l *leg) {
	s.emit(l, "call.initiated", payload{Direction: "outgoing", State: "bridging"})
	fault := s.faults[l.Connection]
	if fault == SIP503 || fault == Down {
		s.hangUp(l, networkFailure)
		return
	}
	l.Rang = !l.is(EndBusy) && !l.is(EndUnassigned)
	s.later(l, s.pace, func() {
		switch {
		case l.is(EndBusy):
			s.hangUp(l, hangupCause{"user_busy", "callee", "486"})
		case l.is(EndNoAnswer) && l.ringsOnFor > 0:
			s.later(l, l.ringsOnFor, func() { s.hangUp(l, hangupCause{"timeout", "caller", "487"}) })
		case l.is(EndNoAnswer): // the wait for timeout_secs is left out
			s.hangUp(l, hangupCause{"no_answer", "caller", "487"})
		case l.is(EndRejects):
			s.hangUp(l, hangupCause{"call_rejected", "callee", "603"})
		case l.is(EndUnassigned):
			s.hangUp(l, hangupCause{"not_found", "callee", "404"})
		default:
			s.answer(l)
		}
	})
}

func (s *Sim) answer(l *leg) {
	l.Answered = true
	s.emit(l, "call.answered", payload{StartTime: l.started})
	if l.detectMachine {
		result := "human"
		if l.is(EndVoicemail) {
			result = "machine"
		}
		s.emit(l, "call.machine.detection.ended", payload{Result: result})
	}
}

var markup = regexp.MustCompile(`<[^>]*>`)

func (l *leg) hear(r actionRequest) {
	if r.PayloadType == "ssml" {
		r.Payload = markup.ReplaceAllString(r.Payload, "")
	}
	l.Heard, l.Voice, l.Language = append(l.Heard, r.Payload), r.Voice, r.Language
	if strings.Contains(r.Voice, "Polly.") {
		l.Language = "" // Telnyx ignores it, and the voice speaks its own
	}
}

func (s *Sim) speak(l *leg, r actionRequest) {
	l.hear(r)
	l.speaking++
	s.emit(l, "call.speak.started", payload{})
	s.later(l, s.pace, func() {
		l.speaking--
		s.emit(l, "call.speak.ended", payload{Status: "completed"})
	})
}

func (s *Sim) gather(l *leg, r actionRequest) {
	l.hear(r)
	l.gather = &r
	delay := s.pace
	if l.is(EndWaits) {
		delay = time.Duration(r.Tries*r.TimeoutMillis) * time.Millisecond
	}
	s.later(l, delay, func() {
		switch {
		case l.gather != &r:
		case l.is(EndSilent), l.is(EndVoicemail), l.is(EndWaits):
			s.endGather(l, "timeout", "")
		case l.is(EndHangsUp):
			s.hangUp(l, byCustomer)
		case l.is(EndPressesTwo):
			s.press(l, "2")
		case l.is(EndWrongKey):
			s.press(l, "9")
		case l.is(EndPressesAndOff):
			s.press(l, "2")
			s.hangUp(l, byCustomer)
		default:
			s.press(l, "1")
		}
	})
}

func (s *Sim) press(l *leg, key string) {
	l.Pressed = key
	s.emit(l, "call.dtmf.received", payload{Digit: key})
	if strings.Contains(l.gather.ValidDigits, key) {
		s.endGather(l, "valid", key)
	} else {
		s.endGather(l, "invalid", key)
	}
}

func (s *Sim) endGather(l *leg, status, digits string) {
	l.gather = nil
	s.emit(l, "call.gather.ended", payload{Status: status, Digits: &digits})
}

func (s *Sim) hangUp(l *leg, c hangupCause) {
	if l.Ended {
		return
	}
	l.Ended = true
	if l.gather != nil {
		s.endGather(l, "call_hangup", "")
	}
	for range l.speaking {
		s.emit(l, "call.speak.ended", payload{Status: "call_hangup"})
	}
	s.emit(l, "call.hangup", payload{Cause: c.cause, Source: c.source, SIP: c.sip, StartTime: l.started})
}
