package lanes

import (
	"slices"
	"time"
)

const (
	// A class is stalled when stallRequests of its requests have waited stallAfter
	// with room for them, and none of the class has started in that time.
	stallAfter    = 250 * time.Millisecond
	stallRequests = 4
	// An outage leaves a queue, and callers who all come back at once. That lingers
	// for as long as the outage lasted, within these bounds.
	minLinger, maxLinger = 2 * time.Second, 10 * time.Second
)

// NoteOutage says that requests were held up until now by an outage, such as of
// storage. What they took is no evidence of load, so the limits on our own time are
// lifted, and only requests admitted from now on can set them again.
func (g *Gate) NoteOutage(now time.Time) {
	if now.Sub(g.outageSeen) > minLinger {
		g.outageBegan = now
	}
	g.outageSeen = now
	for _, own := range g.ownLimits() {
		own.limit, own.since = 0, now
		own.seen, own.near, own.over, own.confirming = 0, 0, 0, 0
	}
}

// Stalled reports whether a refusal now is due to an outage, and not to overload.
func (g *Gate) Stalled(now time.Time) bool {
	return now.Sub(g.outageSeen) < min(max(g.outageSeen.Sub(g.outageBegan), minLinger), maxLinger)
}

// findStall notices an outage that nobody reports: a lane with no leader, or no
// fuser that works. Overload never looks like it, because under overload requests
// keep starting, or else there is no room for them.
func (g *Gate) findStall(now time.Time) {
	before := now.Add(-max(stallAfter, scaled(stallAfter, g.slo)))
	var stuck [Classes]int
	for ticket, a := range g.admitted {
		class := ticket.class()
		if !a.waiting || a.at.After(before) || g.startedAt[class].After(before) || a.metFull() {
			continue
		}
		if slices.ContainsFunc(a.uses, func(u resourceUse) bool { return u.room.Free[class] == 0 }) {
			continue // no fuser serves its class, which says nothing about the others
		}
		if stuck[class]++; stuck[class] == stallRequests {
			g.NoteOutage(now)
			return
		}
	}
}
