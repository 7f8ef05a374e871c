package lanes

import "time"

const (
	// Live calls may run ahead of the pace by paceBurst calls, or by paceSlack
	// if that is more. Background calls may by timerSlack, so that a late timer
	// loses no start.
	paceBurst  = 4
	paceSlack  = 10 * time.Millisecond
	timerSlack = 2 * time.Millisecond
)

// pace spreads starts evenly, one in each gap.
type pace struct {
	nextStart time.Time // at an even pace
}

func paceLead(gap time.Duration) time.Duration { return max((paceBurst-1)*gap, paceSlack) }

// next is when a call may start.
func (p *pace) next(gap time.Duration, work Work) time.Time {
	if work != Live {
		return p.nextStart.Add(-timerSlack)
	}
	return p.nextStart.Add(-paceLead(gap))
}

// start counts a call. Calls that were not held to the pace leave no more debt
// than a burst that was.
func (p *pace) start(now time.Time, gap time.Duration) {
	ahead := min(max(0, p.nextStart.Sub(now)), 2*paceLead(gap))
	p.nextStart = now.Add(ahead + gap)
}

// room is how many live calls may start at once.
func (p *pace) room(now time.Time, gap time.Duration) int {
	lead := paceLead(gap) - max(0, p.nextStart.Sub(now))
	if lead < 0 {
		return 0
	}
	return 1 + int(lead/max(1, gap))
}
