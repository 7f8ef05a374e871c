package lanes

import (
	"math"
	"time"
)

const (
	// A limit holds the P99 at about its budget. So that is only this share of what
	// the SLO allows, which leaves some for the way to the gate and back.
	budgetShare = 0.75

	// Our own time is near its budget above this share of it, and then the
	// limit does not rise.
	nearShare = 0.7
	// targetShare is the share of the budget that a cut aims for, as the mean own time.
	targetShare = 0.35

	limitGrowth = 0.05
	limitCut    = 0.2
	minLimit    = 8.0

	// minSamples is the fewest requests that say anything about load.
	minSamples = 16
	// confirmPeriods is how long after a period over budget a second one leads
	// to a cut. It spans the gap between garbage collections on a busy CPU.
	confirmPeriods = 8
	// liftAfter is how long after its last refusal a limit may be lifted.
	liftAfter = time.Second
)

// ownLimit is a resource whose size nobody reports: Fuseline's own CPU and
// storage. While our own time is over budget, it limits the requests in one
// stretch of their way, which bounds every queue in that stretch at once.
type ownLimit struct {
	resource
	limit float64 // 0 while there is none

	// Only requests admitted after since can show what the last decision did.
	since time.Time
	// Being over budget again within so many judged periods leads to a cut.
	confirming int

	// These count requests: all, those near their budget or over it, and those over it.
	seen, near, over int
	// ideal sums the times that this period's requests should have taken.
	ideal  time.Duration
	passed int
}

// excess maps the requests in flight onto the ceilings: the limit is the soft one, and
// twice the limit the hard one. Time that a request spent queued before the gate
// counts too, as the number of requests that could have started in that time.
func (l *ownLimit) excess(g *Gate, now time.Time, queued time.Duration) float64 {
	if l.limit == 0 {
		return math.Inf(-1)
	}
	soft := l.softCeiling(g, now)
	over := float64(l.count) + l.startsIn(g, now, queued) - l.limit
	return soft + over/l.limit*(l.hardCeiling(g, now)-soft)
}

func (l *ownLimit) enter(g *Gate, now time.Time, r Request) {
	l.charge(g, now, r, l.excess(g, now, r.Queued))
	l.count++
}

// observe notes how long a request took for the stretch, and how much of that it
// waited for providers. Allowed is what the SLO leaves for the rest.
func (l *ownLimit) observe(admitted time.Time, took, providerWait, allowed time.Duration) {
	budget := time.Duration(budgetShare * float64(allowed))
	l.passed++
	l.ideal += providerWait + time.Duration(targetShare*float64(budget))
	if admitted.Before(l.since) {
		return
	}
	l.seen++
	own := took - providerWait
	if float64(own) > nearShare*float64(budget) {
		l.near++
	}
	if own > budget {
		l.over++
	}
}

// adjust runs at the end of each period.
func (l *ownLimit) adjust(now time.Time, period time.Duration) {
	// By Little's law, this many at once would have taken the ideal time.
	fitting := l.ideal.Seconds() / period.Seconds()
	// Where requests take many periods, a change is slow to show, so it is made in smaller steps.
	step := min(1, 2*period.Seconds()*float64(l.passed+1)/(l.ideal+1).Seconds())
	l.ideal, l.passed = 0, 0
	// The P99 is above a mark when more than one request in 100 is.
	switch shedding := now.Sub(l.refusedAt) < liftAfter; {
	case float64(l.count) < minLimit && !shedding && l.over == 0:
		l.limit = 0
	case l.seen < minSamples:
		return
	case l.over*100 > l.seen:
		// One pause delays everything in flight. Cut only if requests
		// admitted soon after it are late too.
		if l.confirming > 0 {
			l.cut(fitting, step)
		}
		l.confirming, l.since = confirmPeriods+1, now
	case l.near*100 > l.seen: // the limit stays as it is
	case shedding:
		l.limit *= 1 + step*limitGrowth
	default:
		l.limit = 0
	}
	l.seen, l.near, l.over, l.confirming = 0, 0, 0, max(0, l.confirming-1)
}

func (l *ownLimit) cut(fitting, step float64) {
	if l.limit > 0 {
		fitting = min(l.limit+step*(fitting-l.limit), l.limit*(1-step*limitCut))
	}
	l.limit = max(minLimit, fitting)
}
