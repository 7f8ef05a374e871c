package lanes

import "time"

const (
	comfortable = 0.7 // of the budget
	aim         = 0.4 // of the budget: the mean that a cut goes for

	limitStep  = 1.05
	limitCut   = 0.8
	leastLimit = 16

	// leastSample is the fewest requests that say anything about load.
	leastSample = 16
	// suspicionPeriods spans the gap between collections on a busy CPU.
	suspicionPeriods = 8
)

// budget is what our own time may be: what the providers leave of the SLO, or
// all of it where they alone take over half.
func budget(slo, providerWait time.Duration) time.Duration {
	if providerWait > slo/2 {
		return slo
	}
	return slo - providerWait
}

// sloLoop finds time that is lost where no waiting request shows it, as when
// the CPU or the disk is the limit. For as long as that lasts, it limits the
// callers in flight, which bounds every queue at once.
type sloLoop struct {
	limit float64 // 0 while there is none

	// Only requests admitted after since can show what the last decision did.
	since   time.Time
	suspect time.Time // until when another sample over budget is no accident

	seen, tight, over int

	// ideal sums the latencies that this period's requests should have had.
	ideal time.Duration
}

func (l *sloLoop) observe(admitted time.Time, providerWait, own, budget time.Duration) {
	l.ideal += providerWait + time.Duration(aim*float64(budget))
	if admitted.Before(l.since) {
		return
	}
	l.seen++
	if float64(own) > comfortable*float64(budget) {
		l.tight++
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
	switch light := inFlight < leastLimit; {
	case light && !shedding:
		l.limit, l.suspect = 0, time.Time{}
	case l.seen < leastSample:
		return
	case l.over*100 > l.seen:
		// One pause delays everything in flight. Cut only if requests
		// admitted soon after it are late too.
		if now.Before(l.suspect) || !rules.on(ruleSecondLook) {
			l.cut(fitting)
		}
		l.suspect, l.since = now.Add(suspicionPeriods*period), now
	case l.tight*100 > l.seen:
	case shedding:
		l.limit *= limitStep
	default:
		l.limit = 0
	}
	l.seen, l.tight, l.over = 0, 0, 0
}

func (l *sloLoop) cut(fitting float64) {
	if l.limit > 0 {
		fitting = min(fitting, l.limit*limitCut)
	}
	l.limit = max(leastLimit, fitting)
}
