package carrier

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Parts builds one Result from the parts of a 200 response, each of which can
// fail alone. A failed part may still bring bad news, but never clears a fact.
type Parts struct {
	// SwapWindow is the query's: it decides whether a swap answer says anything.
	SwapWindow time.Duration

	sum       Result
	worst     Result // the failure that matters most
	malformed bool
}

// Decode reads a JSON body into v. A body of the wrong shape fails every part,
// but leaves in v whatever could be read.
func (p *Parts) Decode(body []byte, v any) {
	p.Expect(json.Unmarshal(body, v) == nil)
}

// Expect fails every part added from now on, unless the body is as expected.
func (p *Parts) Expect(ok bool) { p.malformed = p.malformed || !ok }

// Add takes the part that was asked about the given facts. A part with no
// Class succeeded.
func (p *Parts) Add(asked fusion.Facts, part Result) {
	if p.malformed {
		part.Class, part.Narrow, part.Detail = Unavailable, false, "the response is not in the vendor's format"
	}
	if !isStated(part.Swap) {
		part.Swap = fusion.Swap{}
	}
	if part.Class != "" {
		p.fail(asked, part)
		part = p.badNews(part)
	}
	p.sum.Facts.Known |= part.Facts.Known
	p.sum.Facts.Bad |= part.Facts.Bad
	p.sum.Swap = cmp.Or(p.sum.Swap, part.Swap)
	p.sum.Carrier = cmp.Or(p.sum.Carrier, part.Carrier)
	p.sum.LineType = cmp.Or(p.sum.LineType, part.LineType)
	p.sum.Billable = p.sum.Billable || part.Billable
}

func (p *Parts) fail(asked fusion.Facts, part Result) {
	switch part.Class {
	case Unavailable:
		p.sum.PartFailed |= asked
	case Throttled:
		p.sum.PartThrottled |= asked
	case Account:
		p.sum.PartRefused |= asked
	case BadRequest:
		p.sum.PartRejected |= asked
		p.sum.WindowTooLong = p.sum.WindowTooLong || part.WindowTooLong
	default:
	}
	if severity(part) > severity(p.worst) {
		p.worst = part
	}
}

// badNews is what can be believed of a failed part. A swap loses its date,
// which could otherwise clear a shorter window from the cache.
func (p *Parts) badNews(part Result) Result {
	swapped, _ := part.Swap.Within(time.Now(), p.SwapWindow)
	return Result{
		Facts:    fusion.Answer{Known: part.Facts.Bad, Bad: part.Facts.Bad},
		Swap:     fusion.Swap{Swapped: swapped},
		Billable: part.Billable,
	}
}

// severity ranks failures: first those that stop the whole account, then an
// outage, which a breaker counts, and then those that concern one number or package.
func severity(r Result) int {
	switch {
	case r.Class == Account && !r.Narrow:
		return 7
	case r.Class == Throttled && !r.Narrow:
		return 6
	case r.Class == Unavailable:
		return 5
	case r.Class == Account:
		return 4
	case r.Class == Throttled:
		return 3
	case r.Class == BadRequest:
		return 2
	case r.Class == NoData:
		return 1
	default:
		return 0
	}
}

// Result is an answer if any part knew something. Otherwise it has the class
// of the worst failure, and is NoData only when nothing failed.
func (p *Parts) Result() Result {
	r := p.sum
	r.Detail = p.worst.Detail
	settled := r.Facts.Known
	if _, known := r.Swap.Within(time.Now(), p.SwapWindow); known {
		settled |= fusion.SIMSwap
	}
	if r.Facts.Empty() && !settled.Has(fusion.SIMSwap) {
		r.Class, r.Narrow = cmp.Or(p.worst.Class, NoData), p.worst.Narrow
		// Swap stays, to tell "could not look so far back" from "knows nothing".
		r.Facts = fusion.Answer{}
		return r
	}
	r.Class, r.Billable = Answered, true
	r.PartFailed &^= settled
	r.PartThrottled &^= settled
	r.PartRefused &^= settled
	r.PartRejected &^= settled
	r.WindowTooLong = r.WindowTooLong && r.PartRejected.Has(fusion.SIMSwap)
	return r
}
