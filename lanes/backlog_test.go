package lanes

import (
	"math"
	"slices"
	"time"
)

// This file adds background work to the simulated fleet, as the first fuser's
// job runner offers it.

const (
	backlogWaiters = 64          // calls of one backlog that wait for a seat at once
	backlogWait    = time.Second // for a seat, and then before the next try
)

// backlog is calls of one kind that are owed to one provider.
type backlog struct {
	work    Work
	country string // empty for the mix that live traffic has
	p       int

	due, waiting, unanswered int
	lastAnswer               time.Duration
}

func (w *world) addBacklog(work Work, country string, calls int) {
	for p := range operator {
		b := &backlog{work: work, country: country, p: p, due: calls, unanswered: calls}
		w.backlogs = append(w.backlogs, b)
		w.offer(b)
	}
}

func (w *world) offer(b *backlog) {
	for f := w.fusers[0]; b.due > 0 && b.waiting < backlogWaiters; {
		b.due--
		b.waiting++
		c := &call{backlog: b, fuser: f, p: b.p}
		c.Call = Call{Key: b.country, Work: b.work}
		if c.Key == "" {
			c.Key = w.country()
		}
		c.Tell = func(fate Fate) { w.after(0, func() { w.tellBackground(c, fate) }) }
		f.bulkheads[b.p].Enter(w.now(), &c.Call)
		w.arm(f, b.p)
		w.after(backlogWait, func() {
			if c.state == queued {
				w.tellBackground(c, Refused)
			}
		})
	}
}

func (w *world) tellBackground(c *call, fate Fate) {
	if fate == Seated && w.elapsed >= w.providers[c.p].pausedUntil {
		w.dial(c)
	} else {
		w.end(c, false)
	}
	if fate != Evicted {
		c.backlog.waiting--
		w.offer(c.backlog)
	}
}

func (w *world) endBackground(b *backlog, answered bool) {
	if answered {
		b.unanswered--
		b.lastAnswer = w.elapsed
		return
	}
	w.after(backlogWait, func() {
		b.due++
		w.offer(b)
	})
}

// drained is when the last call was answered, in seconds.
func (w *world) drained(work Work, country string) float64 {
	var ends []float64
	for _, b := range w.backlogs {
		switch {
		case b.work != work || country != "" && b.country != country:
		case b.unanswered > 0:
			return math.Inf(1)
		default:
			ends = append(ends, b.lastAnswer.Seconds())
		}
	}
	return slices.Max(ends)
}
