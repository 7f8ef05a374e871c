package verification_test

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/verification"
)

// run carries out one machine's commands, as package fuser does.
type run struct {
	life    *life
	number  int
	started moment
	// job is nil in a run of the order.
	job *storedJob
	// after is the latest revision when it started, if there was one.
	after *revision
	// over is set once it has crashed or is done. A run that was superseded is not kept.
	over, done, kept bool
	// orphaned is set if it crashed and another run took its order off the lane, so that nothing repeats it.
	orphaned bool
	calls    []*call
	// manual is set if it began with a manual recheck waiting, and neededOperator if its hold was
	// then listed so. shown is what the operator gets of it, and left the latest revision by then.
	manual, neededOperator bool
	shown                  *verification.ManualRecheck
	left                   *revision

	machine  verification.Machine
	commands []verification.Command
	// answer is the event that answers a Revise.
	answer verification.Event
	// standing is the revision to store, once a Revise's hold is stored.
	standing *verification.Revision
	// read is the newest revision that it has read or written.
	read *verification.Revision
	// busy is set while it cannot take an event.
	busy, deciding, stoppedWaiting bool
	ended                          []*call
	timers                         int
	timerFired                     bool
}

type call struct {
	provider *provider
	name     string
	// run is nil for a call of an earlier request.
	run          *run
	window       time.Duration
	asked        moment
	began        time.Duration
	ended, taken moment // taken is when the machine was told
	seated, told bool   // told is set once the machine knows that it is seated
	cached       bool
	response
}

func (l *life) newRun(job *storedJob) *run {
	r := &run{life: l, number: len(l.runs) + 1, started: l.mark(), job: job, after: l.latest()}
	l.runs = append(l.runs, r)
	return r
}

func (r *run) step(e verification.Event) {
	r.commands = r.machine.Step(r.life.clock(), e)
	r.proceed()
}

// proceed goes on until the run has to wait.
func (r *run) proceed() {
	l := r.life
	for !r.over && !r.busy {
		if len(r.commands) == 0 {
			e := r.nextEvent()
			if e == nil {
				return
			}
			r.commands = r.machine.Step(l.clock(), e)
			continue
		}
		name, writes := r.nextStep()
		if r.struck(name) {
			return
		}
		r.execute(r.commands[0])
		if r.standing == nil {
			r.commands = r.commands[1:]
		}
		if writes && l.storeDelay > 0 {
			r.pause(l.storeDelay)
		}
	}
}

func (r *run) pause(d time.Duration) {
	r.busy = true
	r.life.schedule(r.life.now.at+d, func() {
		r.busy = false
		r.proceed()
	})
}

// nextStep names what the run does next, and says whether that is a write.
func (r *run) nextStep() (name string, writes bool) {
	switch c := r.commands[0].(type) {
	case verification.Revise:
		if c.Hold != nil && r.standing == nil {
			return "hold", true
		}
		return "verdict", true
	case verification.UpdateHold:
		return "hold", true
	case verification.Announce:
		return "announce", true
	case verification.Revoke:
		return "revoke", true
	case verification.FollowUp:
		return "follow-up", true
	case verification.ReportUnheard:
		return "report", true
	case verification.Done:
		return "done", false
	}
	return "command", false
}

// struck reports whether a fault crashes or stalls the run before this step.
func (r *run) struck(step string) bool {
	l := r.life
	for i := range l.faultsLeft {
		f := &l.faultsLeft[i]
		if f.at > l.now.at || f.before != "" && f.before != step {
			continue
		}
		if f.skip--; f.skip != -1 {
			continue
		}
		if f.stall > 0 {
			l.stalls++
			l.log(r, "stalls for %v", f.stall)
			r.pause(f.stall)
			return true
		}
		l.crashes++
		l.crashedAfterHold = l.crashedAfterHold || r.standing != nil
		l.log(r, "crashes")
		if r.over = true; r.job == nil {
			l.schedule(l.now.at+redelivery, func() {
				r.orphaned = !l.inLane
				l.deliver()
			})
		} else {
			r.job.running = false
			l.wake(r.job, l.now.at+redelivery)
		}
		return true
	}
	return false
}

func (r *run) nextEvent() (e verification.Event) {
	switch {
	case r.answer != nil:
		e, r.answer = r.answer, nil
		return e
	case len(r.ended) > 0:
		if r.struck("answer") {
			return nil
		}
		c := r.ended[0]
		r.ended, c.taken, e = r.ended[1:], r.life.mark(), c.event
		r.life.logAnswer(c)
	case r.timerFired:
		e = verification.Timer{}
	default:
		return nil
	}
	r.timerFired = false // an answer in hand beats the clock, and has to set the timer again
	for _, c := range r.calls {
		if r.deciding && c.seated && !c.told && c.taken.tick == 0 {
			c.told = true
			r.machine.Step(r.life.clock(), verification.Seated{Provider: c.name})
		}
	}
	return e
}

func (r *run) execute(command verification.Command) {
	l := r.life
	l.logCommand(r, command)
	switch c := command.(type) {
	case verification.Ask:
		r.ask(c)
	case verification.WaitUntil:
		r.waitUntil(c.At.Sub(received))
	case verification.StopWaiting:
		r.stopWaiting()
	case verification.Revise:
		r.revise(c)
	case verification.Reply:
		l.replies++
	case verification.Announce:
		l.announced = append(l.announced, c.Revision)
	case verification.Revoke:
		l.revoked = append(l.revoked, c.Revision)
	case verification.UpdateHold:
		l.updateHold(c.Job)
	case verification.FollowUp:
		if full := l.storeFollowUp(c); full {
			l.log(r, "no room, so they are reported")
		}
	case verification.ReportUnheard:
		l.report(c.Providers)
	case verification.Done:
		r.finish(c.Job)
	}
}

func (r *run) waitUntil(at time.Duration) {
	r.timers++
	r.deciding, r.timerFired = true, false
	timer := r.timers
	r.life.schedule(at, func() {
		if timer == r.timers {
			r.timerFired = true
			r.proceed()
		}
	})
}

func (r *run) stopWaiting() {
	r.timers++
	r.deciding, r.timerFired, r.stoppedWaiting = false, false, true
	for _, c := range r.calls {
		if !c.seated && c.ended.tick == 0 {
			r.fail(c, verification.ReasonBulkheadFull)
		}
	}
}

// revise takes two steps if it has a hold to store first.
func (r *run) revise(c verification.Revise) {
	l, next := r.life, r.standing
	if len(r.commands) > 1 {
		l.misused("a command follows a Revise")
	}
	if r.standing = nil; next == nil {
		next = c.Next
		l.proposed = append(l.proposed, &revision{Revision: next, run: r, made: l.mark()})
		if c.Hold != nil {
			if r.standing = l.keepHold(c.Hold); r.standing == nil {
				l.log(r, "no room for a hold")
				r.answer = verification.HoldsFull{}
			}
			return
		}
	}
	r.answer = verification.Stored{Revisions: l.append(r, next, c.Next.Revision)}
}

func (r *run) finish(job *verification.Job) {
	l := r.life
	if slices.ContainsFunc(r.calls, func(c *call) bool { return c.taken.tick == 0 }) {
		l.misused("run %d is done before its calls are", r.number)
	}
	r.over, r.done = true, true
	if r.job == nil {
		l.inLane = false
		return
	}
	r.kept = !r.job.superseded
	if r.manual && r.kept && job != nil {
		if r.shown, r.left = job.Manual, l.latest(); r.shown.Waits() {
			l.misused("run %d leaves its manual recheck waiting", r.number)
		}
		l.logShown(r)
	}
	l.release(r.job, job)
}

func (r *run) ask(ask verification.Ask) {
	l, p := r.life, r.life.named(ask.Provider)
	if slices.ContainsFunc(r.calls, func(c *call) bool { return c.name == ask.Provider && (c.taken.tick == 0 || !c.event.WindowTooLong) }) {
		l.misused("run %d asks %s twice", r.number, ask.Provider)
	}
	c := &call{provider: p, name: ask.Provider, run: r, window: ask.SwapWindow, asked: l.mark()}
	r.calls, l.calls = append(r.calls, c), append(l.calls, c)

	s := p.spellAt(l.now.at)
	switch {
	case p.nameAt(l.now.at) != c.name:
		r.fail(c, verification.ReasonUnavailable)
	case l.blockedUntil(p) > l.now.at:
		c.event.Blocked = true
		r.fail(c, reasons[breakerOpen])
	case s.seatWait == 0:
		r.seat(c, s)
	case r.stoppedWaiting:
		r.fail(c, verification.ReasonBulkheadFull)
	case r.job != nil && s.seatWait > verification.SeatWait:
		l.schedule(l.now.at+verification.SeatWait, func() {
			r.fail(c, verification.ReasonBulkheadFull)
			r.proceed()
		})
	case s.seatWait != never:
		l.schedule(l.now.at+s.seatWait, func() { r.seat(c, s) })
	}
}

func (r *run) seat(c *call, s spell) {
	l := r.life
	if r.over || c.ended.tick != 0 {
		return
	}
	// A job looks back from the request, and an order that was taken in time from its call.
	since := -l.plan.SwapWindow
	if r.job == nil && r.started.at <= laneSlack {
		since += l.now.at
	}
	c.seated, c.began, c.response = true, l.now.at, l.respond(c.provider, s, l.now.at, c.window, since)
	if c.event.Probe = s.behaviour == probeFails; c.event.Probe {
		if l.nextProbe == nil {
			l.nextProbe = map[*provider]time.Duration{}
		}
		l.nextProbe[c.provider] = l.now.at + cooldown
	}
	l.schedule(l.now.at+c.takes, func() {
		if !r.over {
			l.remember(c)
			r.end(c)
			r.proceed()
		}
	})
}

// fail ends a call that was never made.
func (r *run) fail(c *call, reason verification.Reason) {
	if c.ended.tick == 0 {
		c.event.Reason, c.outage = reason, c.provider.sees
		r.end(c)
	}
}

func (r *run) end(c *call) {
	c.event.Provider, c.ended = c.name, r.life.mark()
	r.ended = append(r.ended, c)
}
