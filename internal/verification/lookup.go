package verification

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// unknownSight is what a provider is taken to see when the config cannot say.
// It may be the one that sees a swap.
const unknownSight = (fusion.Ported<<1 - 1) &^ fusion.Reassigned

// lookup is one provider being asked in a run, or answering from the cache.
type lookup struct {
	LookupEnded
	sees fusion.Facts
	// facts is what Answer says about the run's question.
	facts fusion.Answer
	// badBefore are the bad facts of the call that this one repeats, which ended at endedBefore.
	badBefore   fusion.Facts
	endedBefore time.Time

	asked, ended         time.Time
	seated, done, cached bool
	// plainWindow is set if it was asked about swap_window and no more.
	plainWindow bool
	// shortSighted is set if it could have ruled a swap out at the time of the
	// request, and cannot look back so far now.
	shortSighted bool
}

func (c *lookup) answered() bool { return !c.facts.Empty() }

// unavailable tells an outage, which moves down the chain of fallbacks, from an
// answer or "no data". A call that still runs counts as one.
func (c *lookup) unavailable() bool {
	return !c.done || !c.answered() && (c.Reason.Outage() || c.WindowTooLong)
}

// hidden are the facts that an outage kept from it.
func (c *lookup) hidden() fusion.Facts {
	switch {
	case c.unavailable():
		return c.sees
	case !c.answered():
		return 0
	case c.WindowTooLong:
		return (c.Answer.Missing | fusion.SIMSwap) &^ c.facts.Known
	}
	return c.Answer.Missing &^ c.facts.Known
}

// rejected are the facts that it took no question about.
func (c *lookup) rejected() fusion.Facts {
	switch {
	case c.answered():
		return c.Answer.Rejected &^ c.facts.Known
	case c.Reason == ReasonBadRequest:
		return c.sees
	}
	return 0
}

// unheard are the facts that it sees and has not been heard about.
func (c *lookup) unheard() fusion.Facts {
	if c.shortSighted {
		return c.hidden() | c.rejected() | fusion.SIMSwap
	}
	return c.hidden() | c.rejected()
}

// refused reports whether asking the same again is likely to be refused again.
func (c *lookup) refused() bool {
	return c.Reached && !c.askedTooMuch() && (c.Reason == ReasonAccount || c.rejected() != 0 || c.WindowTooLong)
}

// askedTooMuch reports whether it rejected a window longer than swap_window. It is
// asked about swap_window next.
func (c *lookup) askedTooMuch() bool { return c.WindowTooLong && !c.plainWindow }

func (c *lookup) reason() Reason {
	switch {
	case c.done:
		return c.Reason
	case c.seated:
		return ReasonTimeout
	}
	return ReasonBulkheadFull
}
