package lanes

import (
	"math"
	"time"
)

var (
	// The soft ceiling is the number of requests that start in the gate's transit
	// time and softWait more. The hard one allows for hardWait in place of softWait.
	softWait = 6 * time.Millisecond
	hardWait = 50 * time.Millisecond
	// At a low rate that leaves no room for chance, so the hard ceiling is at
	// least hardFloor, or the starts in floorWait if those are fewer.
	hardFloor, floorWait = 16.0, 200 * time.Millisecond

	rateMemory = 400 * time.Millisecond

	// So many credits open so much of the room between the ceilings. A class can
	// save half as many again, so that a run of bad luck does not lower its ceiling.
	classCredits = [Classes]float64{P0: 1, P1: 128, P2: 32, P3: 32}
	classRoom    = [Classes]float64{P1: 1, P2: 0.4, P3: 0.4}
	classSaves   = 1.5
	savedWait    = 600 * time.Millisecond

	// A tenant's credits raise the ceiling of its class by up to tenantRoom. Tenants
	// earn a little less than they spend, so the busiest saves nothing.
	tenantShare             = share{weight: 1, first: 48, most: 128}
	tenantRoom, tenantEarns = 1.0, 0.95
)

// resource is something that requests wait for, as one gate sees it. Its excess
// is the number of them that it has no room for yet.
//
// Below the soft ceiling, every request is admitted. Credits raise the ceiling of
// a class or a tenant towards the hard one, and each admission up there costs a
// credit. Only admissions below the soft ceiling earn credits, so a queue above
// it cannot last.
type resource struct {
	count     int // of the requests that wait for it
	room      Room
	setAt     time.Time
	refusedAt time.Time
	fullAt    time.Time // when it last had no room

	// starts decays with a time constant of rateMemory, as of startsAt.
	starts   float64
	startsAt time.Time

	classes credits[Class]
	tenants [Classes]credits[string]
}

func (res *resource) excess(class Class) float64 { return float64(res.count - res.room.Free[class]) }

func (res *resource) refusal(g *Gate, now time.Time, r Request, excess float64) Refusal {
	if excess < 1 || !g.rules.on(ruleCeiling) {
		return NotRefused
	}
	if _, _, ceiling := res.ceilings(g, now, r); below(excess, ceiling) {
		return NotRefused
	}
	if res.refusedAt = now; below(excess, res.hardCeiling(g, now)) {
		return OverShare
	}
	return AtCeiling
}

// ceilings gives the soft ceiling, that of the request's class, and that of its tenant.
func (res *resource) ceilings(g *Gate, now time.Time, r Request) (soft, class, tenant float64) {
	soft = res.softCeiling(g, now)
	room := res.hardCeiling(g, now) - soft
	if !g.rules.on(ruleCredits) {
		room = 0
	}
	class = soft + room*classRoom[r.Class]*part(res.classes.saved(r.Class, res.classShare(g, r.Class)), classCredits[r.Class])
	return soft, class, class + room*tenantRoom*part(res.tenants[r.Class].saved(r.Tenant, tenantShare), tenantShare.most)
}

func part(saved, whole float64) float64 { return min(max(0, saved/whole), 1) }

// below rounds a ceiling, so that a fraction of a request opens no place.
func below(excess, ceiling float64) bool { return excess+0.5 < ceiling }

func (res *resource) enter(g *Gate, now time.Time, r Request, excess float64) {
	soft, class, _ := res.ceilings(g, now, r)
	costs := 1.0
	if below(excess, soft) && now.Sub(res.refusedAt) > scaled(gatePeriod, g.slo) { // which is how a class saves up between floods
		costs = -1
	}
	res.classes.admit(r.Class, res.classShare(g, r.Class), costs, oneIf(below(excess, soft)))
	res.tenants[r.Class].admit(r.Tenant, tenantShare, 1, tenantEarns*oneIf(below(excess, class)))
	res.count++
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

// classShare gives a class's share. A slow resource lets it save less, or the first
// queue of a flood would last for seconds. It can always save what one admission
// earns it, or its weight would not hold.
func (res *resource) classShare(g *Gate, class Class) share {
	saves, weight := classSaves, float64(g.weights[class])
	if res.room.PerSecond > 0 {
		saves = min(max(classSaves/3, res.room.PerSecond*scaled(savedWait, g.slo).Seconds()/classCredits[P1]), saves)
	}
	most := max(saves*classCredits[class], 2*weight/float64(min(g.weights[P1], g.weights[P2], g.weights[P3])))
	return share{weight, most, most}
}

func (res *resource) leave(g *Gate, now time.Time) {
	res.count--
	res.starts, res.startsAt = res.recentStarts(g, now)+1, now
}

func (res *resource) recentStarts(g *Gate, now time.Time) float64 {
	return res.starts * math.Exp(-float64(now.Sub(res.startsAt))/float64(scaled(rateMemory, g.slo)))
}

// startsIn is how many requests start in d, at the recent rate.
func (res *resource) startsIn(g *Gate, now time.Time, d time.Duration) float64 {
	return res.recentStarts(g, now) * float64(d) / float64(scaled(rateMemory, g.slo))
}

func (res *resource) softCeiling(g *Gate, now time.Time) float64 {
	return max(1, res.startsIn(g, now, g.transit+scaled(softWait, g.slo)))
}

func (res *resource) hardCeiling(g *Gate, now time.Time) float64 {
	floor := hardFloor
	if res.room.PerSecond > 0 {
		floor = min(floor, max(2, res.room.PerSecond*scaled(floorWait, g.slo).Seconds()))
	}
	return max(floor, res.startsIn(g, now, g.transit+scaled(hardWait, g.slo)))
}
