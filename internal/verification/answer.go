package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Answer is what a provider said, with the question that it said it to. It is
// never changed once made.
type Answer struct {
	// Facts never holds SIMSwap, which depends on the window applied to Swap.
	Facts             fusion.Answer
	Swap              fusion.Swap
	Carrier, LineType string
	// Missing are the facts whose part was unavailable or refused, and Rejected
	// those whose part was a bad request.
	Missing, Rejected fusion.Facts

	Asked fusion.Facts
	// Packages are those that were bought.
	Packages     []string
	SwapWindow   time.Duration
	LastVerified time.Time
	AskedAt      time.Time
	Latency      time.Duration
}

// tells gives the facts that the answer has news of, and those where the news
// could be bad. A swap's date may be either, depending on who asks.
func (a *Answer) tells() (known, bad fusion.Facts) {
	if a.Swap.Swapped || !a.Swap.At.IsZero() {
		return a.Facts.Known | fusion.SIMSwap, a.Facts.Bad | fusion.SIMSwap
	}
	return a.Facts.Known, a.Facts.Bad
}

// Cached is what is remembered of one provider's answers about one number. Its
// methods return a changed copy.
type Cached struct {
	// answers are newest first. All but the first are kept only for bad news that
	// no later one knows of, so there are no more of them than there are facts.
	answers []*Answer
	// revokedAt is when the number was last revoked, if ever.
	revokedAt time.Time
}

// Add takes in an answer. A bad fact outlives later answers that do not know it.
func (c Cached) Add(a *Answer) Cached {
	at := 0
	for at < len(c.answers) && c.answers[at].AskedAt.After(a.AskedAt) {
		at++
	}
	var kept []*Answer
	var newer fusion.Facts
	for i, a := range slices.Insert(slices.Clone(c.answers), at, a) {
		known, bad := a.tells()
		if i == 0 || bad&^newer != 0 {
			kept = append(kept, a)
		}
		newer |= known
	}
	c.answers = kept
	return c
}

// Revoked leaves only the bad news of the answers that were asked for before this time.
func (c Cached) Revoked(at time.Time) Cached {
	if at.After(c.revokedAt) {
		c.revokedAt = at
	}
	return c
}

// latest gives the newest answer, if it may be used whole and is no older than maxAge.
func (c Cached) latest(now time.Time, maxAge time.Duration) *Answer {
	if len(c.answers) == 0 || c.answers[0].AskedAt.Before(c.revokedAt) || maxAge <= 0 || now.Sub(c.answers[0].AskedAt) > maxAge {
		return nil
	}
	return c.answers[0]
}

// Outdates reports whether a call that began at this time is too old to be shared: the
// number has been revoked since, or a later call has been answered.
func (c Cached) Outdates(began time.Time) bool {
	return !c.revokedAt.Before(began) || len(c.answers) > 0 && c.answers[0].AskedAt.After(began)
}
