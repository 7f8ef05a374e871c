package fusion

import (
	"fmt"
	"iter"
	"math/bits"
	"strings"
	"time"
)

// Facts is a set of things that can be wrong with a number. Each constant is
// a set of one, and sets combine with the bitwise operators.
type Facts uint16

// The facts that providers report.
const (
	SIMSwap Facts = 1 << iota
	InvalidNumber
	Reassigned
	CallForwarding
	VoIP
	SMSPumping
	Unreachable
	Roaming
	Ported
)

var factNames = [...]string{
	"sim_swap", "invalid_number", "reassigned", "call_forwarding",
	"voip", "sms_pumping", "unreachable", "roaming", "ported",
}

// Has reports whether the two sets share a fact.
func (s Facts) Has(other Facts) bool { return s&other != 0 }

// Each yields the facts of the set, one at a time.
func (s Facts) Each() iter.Seq[Facts] {
	return func(yield func(Facts) bool) {
		for i := range factNames {
			if fact := Facts(1) << i; s.Has(fact) && !yield(fact) {
				return
			}
		}
	}
}

// Names lists the facts of the set. It is never nil.
func (s Facts) Names() []string {
	names := []string{}
	for i, name := range factNames {
		if s.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

// String joins the names with commas.
func (s Facts) String() string {
	if i := bits.TrailingZeros16(uint16(s)); s == 1<<i && i < len(factNames) {
		return factNames[i]
	}
	return strings.Join(s.Names(), ",")
}

// ParseFact reads the name of one fact.
func ParseFact(name string) (Facts, error) {
	for i, known := range factNames {
		if name == known {
			return 1 << i, nil
		}
	}
	return 0, fmt.Errorf("a fact is one of %s", strings.Join(factNames[:], ", "))
}

// MarshalText implements encoding.TextMarshaler.
func (s Facts) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Facts) UnmarshalText(text []byte) error {
	*s = 0
	if len(text) == 0 {
		return nil
	}
	for name := range strings.SplitSeq(string(text), ",") {
		fact, err := ParseFact(name)
		if err != nil {
			return err
		}
		*s |= fact
	}
	return nil
}

// Answer is what one provider knows. A fact is bad, clean or unknown, and
// unknown is never read as clean.
//
// Invariant: Bad is a subset of Known.
type Answer struct {
	Known Facts `json:"known"`
	Bad   Facts `json:"bad,omitempty"`
}

// Set records a fact as bad or clean. Once bad, it stays bad.
func (a *Answer) Set(fact Facts, bad bool) {
	a.Known |= fact
	if bad {
		a.Bad |= fact
	}
}

// Empty reports whether the answer is "no data": it knows no fact, or only
// that the number is well formed.
func (a Answer) Empty() bool { return a.Bad == 0 && a.Known&^InvalidNumber == 0 }

// Swap is what a provider said about a number's SIM, before any window is
// applied. The zero value says nothing.
type Swap struct {
	// At is the latest SIM change, when the provider dates it.
	At time.Time
	// Swapped is set when the provider says that there was a change within Period.
	Swapped bool
	// Clean is set when the provider says that there was none within Period.
	Clean bool
	// Period is how far back Swapped and Clean look; zero when not stated.
	Period time.Duration
}

// Within settles whether the SIM changed in the window that ends when the
// provider answered. An undated swap is a swap, whatever its period; an
// undated "no swap" settles only a window that its period covers.
func (s Swap) Within(answered time.Time, window time.Duration) (bad, known bool) {
	switch {
	case !s.At.IsZero() && !s.At.Before(answered.Add(-window)):
		return true, true
	case !s.At.IsZero():
		// A date older than the period in which the provider claims a swap
		// cannot be the latest change, so that swap is undated.
		contradicted := s.Swapped && s.Period > 0 && s.At.Before(answered.Add(-s.Period-time.Hour))
		return contradicted, true
	case s.Swapped:
		return true, true
	default:
		return false, s.Clean && s.Period >= window
	}
}
