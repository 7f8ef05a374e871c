package lanes

import (
	"math"
	"time"
)

// Work says whether anybody is waiting for a call's answer.
type Work uint8

// The kinds of work, in the order of service. All but Live are background work,
// which uses the seats that live calls leave.
const (
	Live     Work = iota
	Recheck       // gets P3's share of the starts even when live calls leave nothing
	FollowUp      // gets only what rechecks leave
)

const (
	// The number of live calls in flight varies by about its square root.
	// Background calls leave headroomFactor times that many seats free.
	headroomFactor = 1.5
	minHeadroom    = 2
)

// background is what a bulkhead tracks about background calls. It is kept apart
// from the live calls, so that no rule for those reacts to background work.
type background struct {
	pool
	rechecks, followUps []*Call // waiting, oldest first
	onShare             int     // of the running: those that had no spare seat

	// Each live start adds earns to credit, and each recheck takes costs from it.
	credit, earns, costs int
}

// SetWeights gives rechecks the share that these weights give P3. Until it is
// called, that is 1 in 20.
func (b *Bulkhead) SetWeights(weights [Classes]int) {
	b.background.earns = max(1, weights[P3])
	b.background.costs = max(1, weights[P1]) + max(1, weights[P2])
}

func (bg *background) queueOf(c *Call) *[]*Call {
	if c.Work == Recheck {
		return &bg.rechecks
	}
	return &bg.followUps
}

// earn credits a live start. The credit is capped at little more than one
// recheck, so that rechecks never come in a burst.
func (bg *background) earn() { bg.credit = min(bg.credit+bg.earns, bg.costs+bg.earns) }

func (b *Bulkhead) enterBackground(c *Call) {
	queue := b.background.queueOf(c)
	if b.barred(c) || len(*queue) >= maxQueue {
		c.Tell(Refused)
		return
	}
	c.state = queued
	*queue = append(*queue, c)
}

// barred keeps a backlog for a hung country from taking every spare seat.
func (b *Bulkhead) barred(c *Call) bool { return b.stuck(c.key) && c.key.seats >= stuckSeats }

// startShare starts a recheck if one is owed the next free seat, and reports
// whether it dealt with one.
func (b *Bulkhead) startShare(now time.Time) bool {
	bg := &b.background
	if len(bg.rechecks) == 0 || bg.credit < bg.costs || b.free() <= 0 ||
		len(b.queue) > 0 && b.queue[0].Urgent || !b.rules.on(ruleRecheckShare) {
		return false
	}
	b.startBackground(now, bg.rechecks[0], !b.hasSpareSeat())
	return true
}

// startSpare gives the spare seats to background calls.
func (b *Bulkhead) startSpare(now time.Time) {
	for b.hasSpareSeat() {
		c := b.nextBackground()
		if c == nil {
			return
		}
		if at := b.paceBackground(now); at.After(now) {
			b.due = at
			return
		}
		b.startBackground(now, c, false)
	}
}

func (b *Bulkhead) nextBackground() *Call {
	switch bg := &b.background; {
	case len(bg.rechecks) > 0 && (len(bg.followUps) == 0 || b.rules.on(ruleRechecksFirst)):
		return bg.rechecks[0]
	case len(bg.followUps) > 0:
		return bg.followUps[0]
	}
	return nil
}

func (b *Bulkhead) startBackground(now time.Time, c *Call, onShare bool) {
	bg := &b.background
	queue := bg.queueOf(c)
	(*queue)[0] = nil
	*queue = (*queue)[1:]
	if b.barred(c) {
		c.state = outside
		c.Tell(Refused)
		return
	}
	if c.Work == Recheck {
		bg.credit = max(0, bg.credit-bg.costs)
	}
	if c.onShare = onShare; onShare {
		bg.onShare++
	}
	b.seat(now, c)
}

func (b *Bulkhead) hasSpareSeat() bool { return len(b.queue) == 0 && b.free() > b.headroom() }

// headroom is how many seats background calls leave free for live ones to come.
func (b *Bulkhead) headroom() int {
	if !b.rules.on(ruleHeadroom) {
		return 0
	}
	swing := int(headroomFactor * math.Sqrt(float64(b.live.running)))
	return min(max(minHeadroom, swing), b.seats.limit/2)
}

// paceBackground spreads the starts over the time that a call takes, so that
// seats come free evenly and a rise in live traffic finds them.
func (b *Bulkhead) paceBackground(now time.Time) time.Time {
	if at := b.quota.next(now); at.After(now) || !b.rules.on(ruleBackgroundPacing) {
		return at
	}
	usual := b.background.usual
	if usual.count == 0 {
		usual = b.live.usual
	}
	return b.background.reserveStart(now, usual.value, b.seats.limit-b.live.running-b.headroom())
}
