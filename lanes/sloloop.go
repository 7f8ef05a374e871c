package lanes

import "time"

const (
	// Our own time is near its budget above this share of it, and then the
	// limit does not rise.
	nearShare = 0.7
	// targetShare is the share of the budget that a cut aims for, as the mean own time.
	targetShare = 0.4

	limitGrowth = 1.05
	limitCut    = 0.8
	minLimit    = 16

	// minSamples is the fewest requests that say anything about load.
	minSamples = 16
	// confirmPeriods is how long after a period over budget a second one leads
	// to a cut. It spans the gap between garbage collections on a busy CPU.
	confirmPeriods = 8
)

// budget is what our own time may be: what the providers leave of the SLO, or
// all of it where they alone take over half.
func budget(slo, providerWait time.Duration) time.Duration {
	if providerWait > slo/2 {
		return slo
	}
	return slo - providerWait
}

// sloLoop handles overload that the count of waiting requests does not show, as
// when requests queue for the CPU or the disk. While our own time is over
// budget, it limits the callers in flight, which bounds every queue at once.
type sloLoop struct {
	limit float64 // 0 while there is none

	// Only requests admitted after since can show what the last decision did.
	since time.Time
	// Another period over budget before confirmUntil leads to a cut.
	confirmUntil time.Time

	// These count requests: all, those near their budget or over it, and those over it.
	seen, near, over int

	// ideal sums the latencies that this period's requests should have had.
	ideal time.Duration
}

func (l *sloLoop) observe(admitted time.Time, providerWait, own, budget time.Duration) {
	l.ideal += providerWait + time.Duration(targetShare*float64(budget))
	if admitted.Before(l.since) {
		return
	}
	l.seen++
	if float64(own) > nearShare*float64(budget) {
		l.near++
	}
	if own > budget {
		l.over++
	}
}

// adjust runs at the end of each period.
func (l *sloLoop) adjust(now time.Time, period time.Duration, inFlight int, shedding bool, rules switches) {
	// By Little's law, this many in flight would have given the ideal latency.
	fitting := l.ideal.Seconds() / period.Seconds()
	l.ideal = 0
	// The P99 is above a mark when more than one request in 100 is.
	switch light := inFlight < minLimit; {
	case light && !shedding:
		l.limit, l.confirmUntil = 0, time.Time{}
	case l.seen < minSamples:
		return
	case l.over*100 > l.seen:
		// One pause delays everything in flight. Cut only if requests
		// admitted soon after it are late too.
		if now.Before(l.confirmUntil) || !rules.on(ruleSecondLook) {
			l.cut(fitting)
		}
		l.confirmUntil, l.since = now.Add(confirmPeriods*period), now
	case l.near*100 > l.seen: // the limit stays as it is
	case shedding:
		l.limit *= limitGrowth
	default:
		l.limit = 0
	}
	l.seen, l.near, l.over = 0, 0, 0
}

func (l *sloLoop) cut(fitting float64) {
	if l.limit > 0 {
		fitting = min(fitting, l.limit*limitCut)
	}
	l.limit = max(minLimit, fitting)
}
