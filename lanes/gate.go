package lanes

import "time"

const (
	ratePeriod = 100 * time.Millisecond // between updates of the start rate
	rateWeight = 0.25                   // of the latest period, in the rate's moving average

	// Each ceiling is the number of requests that start in this time, but no
	// less than its floor.
	softWait, softFloor = 10 * time.Millisecond, 2
	hardWait, hardFloor = 60 * time.Millisecond, 16
	// While shedding, idle seats raise the ceilings by at most the starts in
	// idleWait, or by idleFloor if that is more.
	idleWait, idleFloor = 30 * time.Millisecond, 4

	// quietHeadroom is how far over the hard ceiling the quietest tenant may
	// go, as a share of that ceiling.
	quietHeadroom = 0.5

	// sheddingMemory is how long after a refusal the gate counts as shedding.
	sheddingMemory = time.Second

	// A request that waited this long to reach the gate shows that requests
	// arrive faster than the ingest can even refuse them. The gate then counts
	// as behind for the same length of time.
	behindAfter = 10 * time.Millisecond

	// A request whose start was never reported stops counting after lostAfter
	// if fusers have seats for it, and after forgottenAfter in any case.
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

// awaited is an admitted request whose caller waits for the answer.
type awaited struct {
	admitted  time.Time
	creditDue bool // it has started, and earns its credit when it is answered
}

// Gate is one ingest's ceiling on waiting requests. A request waits from its
// admission until all its calls have started. The gate limits waiting requests
// rather than requests in flight, so that a slow provider does not look like
// overload.
//
// Below the soft ceiling, every request is admitted. Between the soft and the
// hard ceiling, a request needs a credit of its class. Above that, none is admitted.
//
// P0 is always admitted and never counted. The seats that it uses lower the
// start rate of the other classes, and so their ceilings.
type Gate struct {
	slo    time.Duration
	shares shares
	loop   sloLoop
	rules  switches

	issued   Ticket
	waiting  map[Ticket]time.Time // when each was admitted
	inFlight map[Ticket]awaited

	periodStart time.Time
	starts      int     // in this period
	rate        float64 // starts a second
	lastShed    time.Time
	lateSince   time.Time // of an unbroken run of requests that queued too long
	behindUntil time.Time

	free    [Classes]int
	assumed bool         // free is a guess, since no fuser is reporting
	idle    [Classes]int // the mean of free over the last period
	freeSum [Classes]int // over this period's reports
	reports int
}

// NewGate returns a gate that knows of no free seats yet.
func NewGate(now time.Time, slo time.Duration, weights [Classes]int) *Gate {
	g := &Gate{
		waiting:     make(map[Ticket]time.Time),
		inFlight:    make(map[Ticket]awaited),
		shares:      newShares(now),
		periodStart: now,
	}
	g.Configure(slo, weights)
	return g
}

// Configure changes the SLO and the class weights, keeping what was learned.
func (g *Gate) Configure(slo time.Duration, weights [Classes]int) {
	g.slo = slo
	g.shares.turns = NewRoundRobin(weights)
}

// Admit lets a request in, or says why not.
func (g *Gate) Admit(now time.Time, r Request) (Ticket, Refusal) {
	g.advance(now)
	g.noteQueue(now, r.Queued)
	exempt := r.Class == P0 && g.rules.on(ruleP0Enters)
	if !exempt {
		if why := g.refusal(now, r); why != NotRefused {
			g.lastShed = now
			return 0, why
		}
	}
	g.issued++
	ticket := g.issued*Classes + Ticket(r.Class)
	if !exempt {
		g.shares.admitted(r.Class, r.Tenant)
		g.waiting[ticket] = now
		if r.Awaited {
			g.inFlight[ticket] = awaited{admitted: now}
		}
	}
	return ticket, NotRefused
}

// noteQueue notices when the ingest itself is falling behind.
func (g *Gate) noteQueue(now time.Time, queued time.Duration) {
	after := scaled(behindAfter, g.slo)
	if queued <= after || !g.rules.on(ruleCatchUp) {
		g.lateSince = time.Time{}
		return
	}
	if g.lateSince.IsZero() {
		g.lateSince = now
	}
	// A pause or a burst also leaves a queue, but one that is gone in a moment.
	// So unless the gate is shedding already, the queue has to last a period.
	if g.shedding(now) || now.Sub(g.lateSince) > scaled(ratePeriod, g.slo) {
		g.behindUntil = now.Add(after)
	}
}

func (g *Gate) refusal(now time.Time, r Request) Refusal {
	excess := g.excess(now, r.Class)
	if excess < g.softCeiling() || !g.rules.on(ruleCeiling) {
		return NotRefused
	}
	usage := 1.0
	if g.rules.on(ruleTenantReserve) {
		usage = g.shares.relativeUsage(r.Class, r.Tenant)
	}
	// As a flood begins, its tenant has saved enough credits to reach the hard
	// ceiling. Quieter tenants get a higher ceiling, so that they still get in.
	hard := g.hardCeiling(r.Class) * (1 + quietHeadroom*(1-usage))
	switch {
	case excess >= hard && g.rules.on(ruleHardCeiling):
		return AtCeiling
	case !g.rules.on(ruleClassShares) || g.shares.spend(r.Class, usage):
		return NotRefused
	}
	return OverShare
}

// excess is the figure that the ceilings apply to: the waiting requests that
// have no seat to go to. While the SLO loop limits the callers in flight, it
// is raised so that reaching that limit counts as reaching the soft ceiling.
func (g *Gate) excess(now time.Time, class Class) float64 {
	excess := float64(len(g.waiting)) - g.seatsFor(now, class)
	if g.loop.limit > 0 {
		excess = max(excess, float64(len(g.inFlight))-g.loop.limit+g.softCeiling())
	}
	if now.Before(g.behindUntil) {
		// Count as crowded, so that fewer are admitted and the CPU can catch up.
		excess = max(excess, 2*g.softCeiling()+1)
	}
	return excess
}

// Started notes a fuser's report that a request's calls have all started. It
// counts towards the rate even if the answer arrived before the report.
func (g *Gate) Started(now time.Time, t Ticket) {
	g.advance(now)
	delete(g.waiting, t)
	if t.class() == P0 {
		return
	}
	g.starts++
	if f, ok := g.inFlight[t]; ok && g.loop.limit > 0 {
		// The limit is on callers in flight, so only the answer makes room.
		f.creditDue = true
		g.inFlight[t] = f
		return
	}
	g.earn(now)
}

func (g *Gate) earn(now time.Time) {
	g.shares.earn(g.excess(now, P1) > 2*g.softCeiling() && g.rules.on(ruleDrain))
}

// Leave notes that a request is neither waiting nor awaited any more. It may
// be repeated.
func (g *Gate) Leave(now time.Time, t Ticket) {
	delete(g.waiting, t)
	g.Abandon(now, t)
}

// Finish notes how long a caller waited in all, and how much of that was for
// providers. It reports whether the request was inside the SLO. A request
// whose caller timed out goes on waiting.
func (g *Gate) Finish(now time.Time, t Ticket, latency, providerWait time.Duration) bool {
	g.advance(now)
	g.Abandon(now, t)
	if !g.rules.on(ruleOwnTime) {
		providerWait = 0
	}
	own, budget := latency-providerWait, budget(g.slo, providerWait)
	g.loop.observe(now.Add(-latency), providerWait, own, budget)
	return own <= budget
}

// Abandon notes that a caller has gone, though its request may still be
// waiting. It may be repeated, and may follow Finish or Leave.
func (g *Gate) Abandon(now time.Time, t Ticket) {
	creditDue := g.inFlight[t].creditDue
	delete(g.inFlight, t)
	if creditDue {
		g.earn(now)
	}
}

// Seats sets this gate's part of the seats that are free for each class.
// They are assumed when no fuser has been heard from.
func (g *Gate) Seats(now time.Time, free [Classes]int, assumed bool) {
	g.advance(now)
	g.free, g.assumed = free, assumed
	for c, n := range free {
		g.freeSum[c] += n
	}
	g.reports++
}

// Load returns the requests waiting, and how many may wait before P1 is refused.
func (g *Gate) Load(now time.Time) (waiting, ceiling int) {
	g.advance(now)
	return len(g.waiting), max(0, len(g.waiting)+int(g.hardCeiling(P1)-g.excess(now, P1)))
}

func (g *Gate) softCeiling() float64 { return max(softFloor, g.startsIn(softWait)) }

func (g *Gate) hardCeiling(class Class) float64 {
	hard := max(hardFloor, g.startsIn(hardWait))
	if class > P1 {
		return hard / 2
	}
	return hard
}

func (g *Gate) startsIn(d time.Duration) float64 {
	if !g.rules.on(ruleStartRate) {
		return 0
	}
	return g.rate * scaled(d, g.slo).Seconds()
}

// seatsFor is how many of the waiting requests have a seat to go to.
func (g *Gate) seatsFor(now time.Time, class Class) float64 {
	shedding := g.shedding(now) && g.rules.on(ruleSheddingMemory)
	switch {
	case !shedding && g.rules.on(ruleFreeSeats):
		return float64(g.free[class])
	case shedding && g.rules.on(ruleIdleSeats):
		// In a flood, a seat that is free for a moment is about to be taken, so
		// it does not count. But seats that stay free show that the waiting
		// requests are still on their way to a fuser. Ignoring those seats
		// would keep the gate shedding for ever.
		return min(float64(g.idle[class]), max(idleFloor, g.startsIn(idleWait)))
	}
	return 0
}

func (g *Gate) shedding(now time.Time) bool { return now.Sub(g.lastShed) < sheddingMemory }

// advance updates the rate, the SLO loop and the idle seats once a period has passed.
func (g *Gate) advance(now time.Time) {
	period := scaled(ratePeriod, g.slo)
	elapsed := now.Sub(g.periodStart)
	if elapsed < period {
		return
	}
	latest := float64(g.starts) / elapsed.Seconds()
	const maxPeriods = 64 // after so many, the old rate has no weight left
	for range min(elapsed/period, maxPeriods) {
		g.rate += rateWeight * (latest - g.rate)
	}
	if g.rules.on(ruleSLOLoop) {
		g.loop.adjust(now, elapsed, len(g.inFlight), g.shedding(now), g.rules)
	}
	g.periodStart, g.starts = now, 0
	for c, sum := range g.freeSum {
		g.idle[c] = (sum + g.free[c]) / (g.reports + 1)
	}
	g.freeSum, g.reports = [Classes]int{}, 0
	g.shares.age(now)
	if g.rules.on(ruleLostReports) {
		g.expire(now)
	}
}

// expire forgets the requests whose start or answer was never reported.
func (g *Gate) expire(now time.Time) {
	for ticket, since := range g.waiting {
		limit := forgottenAfter
		if !g.assumed && g.idle[ticket.class()] > 0 {
			limit = lostAfter
		}
		if now.Sub(since) > max(limit, scaled(limit, g.slo)) {
			delete(g.waiting, ticket)
		}
	}
	for ticket, f := range g.inFlight {
		if now.Sub(f.admitted) > max(forgottenAfter, scaled(forgottenAfter, g.slo)) {
			delete(g.inFlight, ticket)
		}
	}
}
