package lanes

import (
	"math"
	"time"
)

// Seats is SetRoom, for the requests that come through Admit.
func (g *Gate) Seats(now time.Time, free [Classes]int, assumed bool) {
	g.SetRoom(now, "", Room{Free: free, Assumed: assumed})
}

// Room is one gate's part of a resource.
type Room struct {
	// Free is how many requests it could start at once, for each class.
	Free [Classes]int
	// PerSecond is how many it can start in the long run, or 0 if that is not known.
	PerSecond float64
	// Accumulates says that unused room is kept for a while, as a quota's is.
	// The resource is then used in full even if no request queues for it.
	Accumulates bool
	// Crowded says that calls are waiting for it, whatever is Free.
	Crowded bool
	// Assumed says that this is a guess, since no fuser has been heard from.
	Assumed bool
}

// SetRoom says how much room a resource has now.
func (g *Gate) SetRoom(now time.Time, resource string, room Room) {
	g.advance(now)
	res := g.resource(resource)
	if res.room, res.setAt = room, now; room.Free[P1] == 0 || room.Crowded {
		res.fullAt = now
	}
}

// Load returns the requests waiting, and how many may wait before P1 is
// refused, going by the fullest resource.
func (g *Gate) Load(now time.Time) (waiting, ceiling int) {
	g.advance(now)
	room := math.Inf(1)
	for name, res := range g.resources {
		if name == "" || now.Sub(res.setAt) < forgottenAfter { // one that is no longer reported has left the config
			room = min(room, res.hardCeiling(g, now)-res.excess(P1))
		}
	}
	if math.IsInf(room, 1) {
		room = hardFloor - float64(g.starting.count)
	}
	for _, own := range g.ownLimits() {
		room = min(room, own.hardCeiling(g, now)-own.excess(g, now, 0))
	}
	return g.starting.count, max(0, g.starting.count+int(room))
}
