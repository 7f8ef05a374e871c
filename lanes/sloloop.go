package lanes

import "time"

const (
	comfortable = 0.7 // of the budget
	scaleStep   = 0.02
	scaleCut    = 0.7
	leastScale  = 0.05
	// leastSample is the fewest requests that say anything about load.
	leastSample = 16
)

// budgetUsed is our own time as a part of its budget. The budget is what the
// providers leave of the SLO, or all of it where they alone take over half.
func budgetUsed(slo, latency, providerWait time.Duration) float64 {
	budget := slo
	if providerWait <= slo/2 {
		budget -= providerWait
	}
	return float64(latency-providerWait) / float64(budget)
}

// sloLoop scales the ceilings down when time is lost where no seat shows it,
// as when the CPU is the limit.
type sloLoop struct {
	scale float64
	// Only requests admitted after since can show what the last decision did.
	since   time.Time
	suspect bool // the last sample was over budget

	seen, tight, over int
	mostWaiting       int
	fresh             bool // a request has finished in this period
}

func (l *sloLoop) sawWaiting(n int) { l.mostWaiting = max(l.mostWaiting, n) }

func (l *sloLoop) observe(admitted time.Time, used float64) {
	l.fresh = true
	if admitted.Before(l.since) {
		return
	}
	l.seen++
	if used > comfortable {
		l.tight++
	}
	if used > 1 {
		l.over++
	}
}

// adjust runs once a period.
func (l *sloLoop) adjust(now time.Time, off rules) {
	fresh := l.fresh
	l.fresh = false
	queued := l.mostWaiting > softFloor
	if l.seen < leastSample && fresh && queued {
		return
	}
	// The P99 is above a mark when more than one request in 100 is. With no
	// queue to speak of, a lower ceiling would not have helped.
	switch loaded := queued && l.seen >= leastSample; {
	case loaded && l.over*100 > l.seen:
		// One pause delays everything in flight. Cut only if the requests
		// admitted after it are late too.
		if l.suspect || !off.applies(ruleSecondLook) {
			l.scale = max(leastScale, l.scale*scaleCut)
		}
		l.suspect, l.since = true, now
	case loaded && l.tight*100 > l.seen:
		l.suspect = false
	default:
		l.suspect = l.suspect && !loaded && queued
		l.scale = min(1, l.scale+scaleStep)
	}
	l.seen, l.tight, l.over, l.mostWaiting = 0, 0, 0, 0
}
