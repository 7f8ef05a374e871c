package lanes

import (
	"math"
	"slices"
	"time"
)

const (
	gatePeriod = 100 * time.Millisecond // between looks at the own limits and for lost reports

	// muchFaster is how many times the rate of a full resource another must have for
	// a request to count as past it.
	muchFaster = 3

	// The transit time is the mean of the last transitMemory requests that found
	// room. It fades while none does, or a passing delay would become a queue.
	transitMemory, transitFade = 16, 512
	maxTransit                 = 30 * time.Millisecond

	// A request whose start was never reported stops counting after lostAfter
	// if fusers have room for it, and after forgottenAfter in any case.
	lostAfter      = time.Second
	forgottenAfter = 10 * time.Second
)

// Ticket names an admitted request within its Gate. It is never 0.
type Ticket uint64

// class reads the class that Admit put in the ticket.
func (t Ticket) class() Class { return Class(t % Classes) }

// Refusal says why a Gate turned a request away.
type Refusal uint8

// The refusals.
const (
	NotRefused Refusal = iota
	AtCeiling          // too many requests are waiting
	OverShare          // there is room, but not for this class or this tenant
)

// Request is what a Gate knows of a request.
type Request struct {
	Class  Class
	Tenant string
	// Awaited says that a caller waits for the answer, so Finish, Leave or
	// Abandon will follow.
	Awaited bool
	// Queued is how long the request waited to reach the gate.
	Queued time.Duration
}

// Gate decides at one ingest which requests are let in. A request waits from
// its admission until all its calls have started. The gate limits the requests
// that wait for each resource, such as a provider's seats or its quota. It does
// not limit those in flight, so a slow provider does not look like overload.
//
// P0 is always admitted and never counted. What it uses lowers the start rate of
// the other classes, and so their ceilings.
type Gate struct {
	slo     time.Duration
	weights [Classes]int
	rules   switches

	resources map[string]*resource
	// Fuseline's own CPU and storage show in two places: the time until a
	// request starts, and our part of the time until it is answered.
	starting, answering ownLimit

	// transit is the time from an admission to the report of its start, where there is room.
	transit time.Duration

	// startedAt is when a request of each class last started.
	startedAt [Classes]time.Time
	// The latest outage was first and last noticed at these times.
	outageBegan, outageSeen time.Time

	issued      Ticket
	admitted    map[Ticket]*admission
	periodStart time.Time
}

// admission is a request that still waits, or is still awaited.
type admission struct {
	at               time.Time
	queued           time.Duration
	uses             []resourceUse
	waiting, awaited bool
	served           bool // it has started or been answered, as a repeat of an id never is
	// heldUp is the time until it started, if some resource was full. That was a
	// wait for a provider, and says nothing of our own load.
	heldUp time.Duration
}

// resourceUse is a resource that a request needs, and whether it is in that one's count.
type resourceUse struct {
	*resource
	counted bool
}

// unnamed is the one resource of a gate that is used through Admit and Seats.
var unnamed = []string{""}

// NewGate returns a gate that knows of no free seats yet.
func NewGate(now time.Time, slo time.Duration, weights [Classes]int) *Gate {
	g := &Gate{resources: make(map[string]*resource), admitted: make(map[Ticket]*admission), periodStart: now}
	g.Configure(slo, weights)
	return g
}

// Configure changes the SLO and the class weights, keeping what was learned.
func (g *Gate) Configure(slo time.Duration, weights [Classes]int) {
	g.slo = slo
	for c, weight := range weights {
		g.weights[c] = max(1, weight)
	}
}

// Admit is AdmitTo, where all requests use the same seats: those given to Seats.
func (g *Gate) Admit(now time.Time, r Request) (Ticket, Refusal) { return g.AdmitTo(now, r, unnamed) }

// AdmitTo lets in a request that will use the named resources, or says why not.
func (g *Gate) AdmitTo(now time.Time, r Request, resources []string) (Ticket, Refusal) {
	g.advance(now)
	if r.Class != P0 || !g.rules.on(rulePriority) {
		if why := g.refusal(now, r, resources); why != NotRefused {
			return 0, why
		}
		g.admitted[g.nextTicket(r.Class)] = g.enter(now, r, resources)
	}
	ticket := g.nextTicket(r.Class)
	g.issued++
	return ticket, NotRefused
}

func (g *Gate) nextTicket(class Class) Ticket { return (g.issued+1)*Classes + Ticket(class) }

func (g *Gate) refusal(now time.Time, r Request, resources []string) Refusal {
	for _, name := range resources {
		res := g.resource(name)
		if why := res.refusal(g, now, r, res.excess(r.Class)); why != NotRefused {
			return why
		}
	}
	for _, own := range g.ownLimits() {
		if why := own.refusal(g, now, r, own.excess(g, now, r.Queued)); why != NotRefused {
			return why
		}
	}
	return NotRefused
}

func (g *Gate) enter(now time.Time, r Request, resources []string) *admission {
	a := &admission{at: now, queued: r.Queued, uses: make([]resourceUse, len(resources)), waiting: true, awaited: r.Awaited}
	slowestFull := math.Inf(1) // in requests a second
	for i, name := range resources {
		a.uses[i].resource = g.resource(name)
		if u := a.uses[i]; u.excess(r.Class) >= 0 && u.room.PerSecond > 0 {
			slowestFull = min(slowestFull, u.room.PerSecond)
		}
	}
	for i := range a.uses {
		// Fusers report only when all its calls have started. If it has to wait for a
		// slow resource, it must not count for that long at a much faster one.
		u := &a.uses[i]
		excess := u.excess(r.Class)
		u.charge(g, now, r, excess)
		if u.counted = u.room.PerSecond < muchFaster*slowestFull; u.counted {
			u.count++
		}
	}
	g.starting.enter(g, now, r)
	if a.awaited {
		g.answering.enter(g, now, r)
	}
	return a
}

// Started notes a fuser's report that a request's calls have all started.
func (g *Gate) Started(now time.Time, t Ticket) {
	g.advance(now)
	g.startedAt[t.class()] = now
	a := g.admitted[t]
	if a == nil || !a.waiting {
		return
	}
	a.served = true
	took := now.Sub(a.at)
	if a.foundRoom(t.class()) {
		g.transit += (min(took, scaled(maxTransit, g.slo)) - g.transit) / transitMemory
	} else {
		a.heldUp = took
		g.transit -= g.transit / transitFade
	}
	g.starting.observe(a.at, a.queued+took, a.heldUp, g.slo)
	g.stopWaiting(now, t, a)
}

// Leave notes that a request is neither waiting nor awaited any more. It may
// be repeated.
func (g *Gate) Leave(now time.Time, t Ticket) {
	if a := g.admitted[t]; a != nil {
		g.stopWaiting(now, t, a)
		g.stopAwaiting(now, t, a)
	}
}

// Finish notes how long a caller waited in all, and how much of that was for
// providers. It reports whether the request was inside the SLO. A request
// whose caller timed out goes on waiting.
func (g *Gate) Finish(now time.Time, t Ticket, latency, providerWait time.Duration) bool {
	g.advance(now)
	budget := budget(g.slo, providerWait)
	if a := g.admitted[t]; a != nil && a.awaited {
		if a.waiting && !a.foundRoom(t.class()) {
			a.heldUp = latency - providerWait
		}
		a.served = true
		g.answering.observe(a.at, latency, providerWait+a.heldUp, budget)
		g.stopAwaiting(now, t, a)
	}
	return latency-providerWait <= budget
}

// budget is what our own time may be: what the providers leave of the SLO, or
// all of it where they alone take over half.
func budget(slo, providerWait time.Duration) time.Duration {
	if providerWait > slo/2 {
		return slo
	}
	return slo - providerWait
}

// Abandon notes that a caller has gone, though its request may still be
// waiting. It may be repeated, and may follow Finish or Leave.
func (g *Gate) Abandon(now time.Time, t Ticket) {
	if a := g.admitted[t]; a != nil {
		g.stopAwaiting(now, t, a)
	}
}

func (g *Gate) stopWaiting(now time.Time, t Ticket, a *admission) {
	if !a.waiting {
		return
	}
	for _, u := range a.uses {
		if u.counted {
			u.leave(g, now, a.served)
		}
	}
	g.starting.leave(g, now, a.served)
	if a.waiting = false; !a.awaited {
		delete(g.admitted, t)
	}
}

func (g *Gate) stopAwaiting(now time.Time, t Ticket, a *admission) {
	if !a.awaited {
		return
	}
	g.answering.leave(g, now, a.served)
	if a.awaited = false; !a.waiting {
		delete(g.admitted, t)
	}
}

func (g *Gate) resource(name string) *resource {
	res := g.resources[name]
	if res == nil {
		res = new(resource)
		g.resources[name] = res
	}
	return res
}

func (g *Gate) ownLimits() [2]*ownLimit { return [...]*ownLimit{&g.starting, &g.answering} }

// advance does what is due once a period has passed.
func (g *Gate) advance(now time.Time) {
	period := now.Sub(g.periodStart)
	if period < scaled(gatePeriod, g.slo) {
		return
	}
	g.periodStart = now
	g.findStall(now)
	if g.rules.on(ruleOwnLimit) {
		g.starting.adjust(now, period)
		g.answering.adjust(now, period)
	}
	if g.rules.on(ruleLostReports) {
		g.expire(now)
	}
}

// expire forgets the requests whose start or answer was never reported.
func (g *Gate) expire(now time.Time) {
	for ticket, a := range g.admitted {
		switch age := now.Sub(a.at); {
		case age > max(forgottenAfter, scaled(forgottenAfter, g.slo)):
			g.Leave(now, ticket)
		case age > max(lostAfter, scaled(lostAfter, g.slo)) && a.hasRoom(ticket.class()):
			g.stopWaiting(now, ticket, a)
		}
	}
}

func (a *admission) hasRoom(class Class) bool {
	return !slices.ContainsFunc(a.uses, func(u resourceUse) bool { return u.room.Assumed || u.room.Free[class] == 0 })
}

// foundRoom reports whether all its resources have had room since it was admitted.
func (a *admission) foundRoom(class Class) bool { return a.hasRoom(class) && !a.metFull() }

// metFull reports whether any of its resources has been full since it was admitted.
func (a *admission) metFull() bool {
	return slices.ContainsFunc(a.uses, func(u resourceUse) bool { return u.fullAt.After(a.at) })
}
