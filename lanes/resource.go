package lanes

import (
	"math"
	"time"
)

const (
	// The soft ceiling is the number of requests that start in the gate's transit
	// time and softWait more. The hard one allows for hardWait in place of softWait.
	softWait, hardWait = 6 * time.Millisecond, 48 * time.Millisecond
	// At a low rate those ceilings are so small that random bunching would be refused,
	// so each has a floor. The floor is at most what the resource can start in the
	// wait beside it, or calls would miss their deadline.
	softFloor, softFloorWait = 1.0, 100 * time.Millisecond
	hardFloor, hardFloorWait = 16.0, 400 * time.Millisecond

	rateMemory = 400 * time.Millisecond // over which the rate of starts is averaged
)

var (
	// A class saves at most classCredits. It saves fewer where the resource starts
	// fewer requests in savedWait, so that the first queue of a flood drains soon.
	// All its credits open classRoom of the room between the two ceilings.
	classCredits = [Classes]float64{P0: 1, P1: 192, P2: 48, P3: 48}
	classRoom    = [Classes]float64{P1: 1, P2: 0.4, P3: 0.4}
	savedWait    = 600 * time.Millisecond

	// A tenant's credits raise the ceiling of its class by up to that room again.
	// Tenants earn a little less than they spend, so the busiest saves nothing.
	tenantShare = share{weight: 1, first: 48, most: 128}
	tenantEarns = 0.95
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
	if excess < 0 || !g.rules.on(ruleCeiling) {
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
	ofClass := res.classShare(g, r.Class)
	saved := res.classes.saved(r.Class, ofClass)
	// The first credit opens one place, so that it can be spent. Further places open
	// with the square of the credits, and all are open at two thirds of the most that
	// the class can save. So a class that spends all it earns adds little to the
	// queue, and one that has saved gets a long burst in.
	first, rest := min(room, 1)*fraction(saved, 1), max(0, room*classRoom[r.Class]-1)
	class = soft + first + rest*math.Pow(fraction(saved, ofClass.most*2/3), 2)
	if res.tenants[r.Class].alone(r.Tenant) {
		return soft, class, class
	}
	return soft, class, class + room*fraction(res.tenants[r.Class].saved(r.Tenant, tenantShare), tenantShare.most)
}

// below rounds a ceiling, so that a fraction of a request opens no place.
func below(excess, ceiling float64) bool { return excess+0.5 < ceiling }

// charge settles the credits for a request that is admitted.
func (res *resource) charge(g *Gate, now time.Time, r Request, excess float64) {
	soft, class, _ := res.ceilings(g, now, r)
	// While nothing is refused, an admission below the soft ceiling gives its class a
	// credit and takes none. That is how a class saves up between floods.
	costs := 1.0
	if below(excess, soft) && now.Sub(res.refusedAt) > scaled(gatePeriod, g.slo) {
		costs = -1
	}
	res.classes.admit(r.Class, res.classShare(g, r.Class), costs, oneIf(below(excess, soft)))
	res.tenants[r.Class].admit(r.Tenant, tenantShare, 1, tenantEarns*oneIf(below(excess, class)))
}

// classShare lets a class save at least what one admission earns it, or its weight would not hold.
func (res *resource) classShare(g *Gate, class Class) share {
	weight, most := float64(g.weights[class]), classCredits[class]
	most *= max(1.0/3, res.capByRate(g, savedWait, classCredits[P1])/classCredits[P1])
	most = max(most, 2*weight/float64(min(g.weights[P1], g.weights[P2], g.weights[P3])))
	return share{weight, most, most}
}

// capByRate is limit, or the requests that the resource can start in d if those are fewer.
func (res *resource) capByRate(g *Gate, d time.Duration, limit float64) float64 {
	if res.room.PerSecond == 0 {
		return limit
	}
	return min(limit, res.room.PerSecond*scaled(d, g.slo).Seconds())
}

// leave takes a request out of the count. Only one that was served adds to the rate.
func (res *resource) leave(g *Gate, now time.Time, served bool) {
	if res.count--; served {
		res.starts, res.startsAt = res.recentStarts(g, now)+1, now
	}
}

func (res *resource) recentStarts(g *Gate, now time.Time) float64 {
	return res.starts * math.Exp(-float64(now.Sub(res.startsAt))/float64(scaled(rateMemory, g.slo)))
}

// startsIn is how many requests start in d, at the recent rate.
func (res *resource) startsIn(g *Gate, now time.Time, d time.Duration) float64 {
	return res.recentStarts(g, now) * float64(d) / float64(scaled(rateMemory, g.slo))
}

func (res *resource) softCeiling(g *Gate, now time.Time) float64 {
	if res.room.Accumulates {
		return res.startsIn(g, now, g.transit)
	}
	return max(res.capByRate(g, softFloorWait, softFloor), res.startsIn(g, now, g.transit+scaled(softWait, g.slo)))
}

func (res *resource) hardCeiling(g *Gate, now time.Time) float64 {
	return max(res.capByRate(g, hardFloorWait, hardFloor), res.startsIn(g, now, g.transit+scaled(hardWait, g.slo)))
}
