package verification

import (
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Conditions evaluates the When of each of a plan's rules for one order. Package
// rules has the implementation, which is as pure as the machine is.
type Conditions interface {
	// Reads says what the rule with this index takes from the providers' answers.
	Reads(rule int) Reads
	// Holds is not known if the rule needs something that the evidence lacks. A result
	// that is known with no evidence at all holds for any. Others can change, since one
	// provider's bad news overrules another's clean answer.
	Holds(rule int, e *Evidence) (holds, known bool)
}

// Reads are parts of the Evidence.
type Reads struct {
	// Facts has SIMSwap for a rule that asks about any window.
	Facts fusion.Facts
	// Line stands for the carrier and the line type.
	Line, Score bool
}

func (r Reads) overlaps(other Reads) bool {
	return r.Facts.Has(other.Facts) || r.Line && other.Line || r.Score && other.Score
}

// Evidence is what the providers' answers come to, as far as rules can see. The
// zero value knows nothing. It holds only what a verdict states too.
type Evidence struct {
	Facts             fusion.Answer
	Carrier, LineType string
	Score             float64
	Scored            bool

	// swappedAt is the latest change of SIM that anyone dates.
	swappedAt time.Time
	// datedByTrusted is set if one that can rule a fact out gave a date.
	datedByTrusted bool
	// undatedSwap is set if one reported a swap and no date that fits it.
	undatedSwap bool
}

// SwappedWithin says whether the SIM changed in a window before the request.
// Providers were asked about swap_window, so only dates settle a longer window
// for a clean number, or a shorter one for a swapped number.
func (e *Evidence) SwappedWithin(o *Order, window time.Duration) (swapped, known bool) {
	switch {
	case e.swappedAt.After(o.Received.Add(-window)):
		return true, true
	case e.undatedSwap:
		return window >= o.Plan.SwapWindow, window >= o.Plan.SwapWindow
	}
	return false, e.datedByTrusted || e.Facts.Known.Has(fusion.SIMSwap) && window <= o.Plan.SwapWindow
}

func evidenceIn(o *Order, signals []signal, result *fusion.Result) Evidence {
	e := Evidence{Carrier: result.Carrier, LineType: result.LineType, Score: result.Score}
	e.Facts.Set(result.Findings, true)
	swapReported := false
	for i := range signals {
		s, share := &signals[i], result.Shares[i]
		if s.Answer.Empty() {
			continue
		}
		e.Scored = e.Scored || share.Weight > 0
		if share.CanClear {
			e.Facts.Known |= s.Answer.Known
			e.datedByTrusted = e.datedByTrusted || !s.swappedAt.IsZero()
		}
		if s.swappedAt.After(e.swappedAt) {
			e.swappedAt = s.swappedAt
		}
		if s.Answer.Bad.Has(fusion.SIMSwap) {
			swapReported = true
			e.undatedSwap = e.undatedSwap || !s.swappedAt.After(o.Received.Add(-o.Plan.SwapWindow))
		}
	}
	e.undatedSwap = e.undatedSwap || !swapReported && result.Findings.Has(fusion.SIMSwap)
	return e
}

// changedFrom names the parts that differ.
func (e *Evidence) changedFrom(old *Evidence) Reads {
	changed := Reads{
		Facts: (e.Facts.Known ^ old.Facts.Known) | (e.Facts.Bad ^ old.Facts.Bad),
		Line:  e.Carrier != old.Carrier || e.LineType != old.LineType,
		Score: e.Scored != old.Scored || e.Score != old.Score,
	}
	if !e.swappedAt.Equal(old.swappedAt) || e.datedByTrusted != old.datedByTrusted || e.undatedSwap != old.undatedSwap {
		changed.Facts |= fusion.SIMSwap
	}
	return changed
}

// History is what the tenant's earlier checks of the number come to. It is read
// once, before the first call, and a job keeps it.
type History struct {
	Counts        []Count `json:"counts,omitempty"`
	ReportedFraud bool    `json:"reported_fraud,omitempty"`
}

// Count is the checks in a window before the request, or their distinct accounts,
// the request's own included.
type Count struct {
	Window   time.Duration `json:"window"`
	Accounts bool          `json:"accounts,omitempty"`
	N        int           `json:"n"`
	// AtLeast is set if counting stopped at N.
	AtLeast bool `json:"at_least,omitempty"`
}
