package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Machine is one run of a verification. The zero value waits for Taken or Due.
// It is not safe for concurrent use.
type Machine struct {
	order *Order
	from  origin
	// job is the verification as far as this run knows it. Its Verdict is nil
	// until there is one.
	job   *Job
	round round
	wait  wait

	// proposed is the revision of a Revise that has no answer yet.
	proposed *conclusion
	// own is set while the latest revision is this run's.
	own bool
	// holdStored is set once a revision was not final, so that a hold is stored.
	// holdBehind is set if a call has ended since this run last wrote it.
	holdStored, holdBehind bool
	// rechecking is set from when a recheck has news until it is concluded.
	rechecking bool
	// manual is set while a manual recheck's calls run, and badNews from when they
	// have found something until a revision has it.
	manual, badNews bool
	idReused        bool

	commands []Command
}

// origin is what a run was started from.
type origin uint8

const (
	fromLane origin = iota
	fromHold
	fromFollowUp
)

// Step takes in an event, and says what to do. The commands are good until the next Step.
func (m *Machine) Step(now time.Time, e Event) []Command {
	m.commands = m.commands[:0]
	switch e := e.(type) {
	case Taken:
		m.take(now, e)
	case Due:
		m.resume(now, e)
	case Seated:
		m.round.lookup(e.Provider).seated = true
		return nil
	case LookupEnded:
		c := m.round.lookup(e.Provider)
		m.round.end(now, c, e)
		if (m.job.Verdict == nil || m.manual) && c.askedTooMuch() && !m.round.denies() { // it may still tell of a swap in time
			m.do(m.round.startAgain(c))
		} else {
			m.track(now, c)
		}
	case Stored:
		m.learn(now, e.Revisions)
	case HoldsFull:
		m.proposeWithoutHold(now)
		return m.commands
	case IDReused:
		m.proposed, m.idReused = nil, true
	}
	_, timer := e.(Timer)
	m.advance(now, timer)
	return m.commands
}

func (m *Machine) do(c Command) { m.commands = append(m.commands, c) }

func (m *Machine) take(now time.Time, e Taken) {
	o := e.Order
	m.order, m.job = o, &Job{Order: o, History: e.History, Pending: []Pending{}}
	atIngest := now.Add(-e.Skew)
	m.round = newRound(question{o, atIngest.Sub(o.Received) > laneSlack}, o.Plan.Providers, e.Providers)
	m.round.rules = newRuling(o.Plan.Rules, e.Conditions)
	if len(e.Found) > 0 {
		m.learn(now, e.Found)
		return
	}
	m.wait = wait{began: now, deadline: o.decideBy(atIngest).Add(e.Skew), stages: stagesOf(o.Plan.Providers)}
	m.round.full, m.round.staged = true, true
	if m.wait.ruleDenies = m.round.rules.denies(); !m.wait.ruleDenies {
		m.startStage(now)
	}
}

func (m *Machine) resume(now time.Time, e Due) {
	j := e.Job.clone()
	m.order, m.job, m.from, m.idReused = j.Order, j, fromFollowUp, e.IDReused
	if e.Hold {
		m.from = fromHold
	}
	if e.Job.Pending == nil { // format 1 counted every look at a hold, and noted no allow
		j.Rechecks, j.Allowed = 0, j.Verdict.decision() == fusion.Allow
	}
	for _, name := range j.WaitingFor {
		j.expect(now, name, unknownSight)
	}
	m.round = round{providers: e.Providers}
	// A settlement may have taken the number of the job's copy. The copy's vetoes then make the next revision.
	seen, rules := j.Verdict.findings(), newRuling(j.Order.Plan.Rules, e.Conditions)
	rules.follow(j.Verdict)
	if len(e.Found) > 0 && e.Found[0].Revision == 1 { // a second run's first verdict stands, so the copy's allow or hold never did
		j.Allowed, j.Held = false, false
	}
	j.Unannounced = false
	m.learn(now, e.Found)

	idle := m.idReused || j.Verdict.decision() == fusion.Deny || m.from == fromFollowUp && !j.Verdict.Final
	s := succession{weighted: j.Order.Plan.Providers}
	if !idle && !e.KeepPlan {
		s = j.succeed(now, e.Weighted, e.Providers)
	}
	m.round = newRound(question{j.Order, true}, s.weighted, e.Providers)
	m.round.earlier, m.round.seen, m.round.rules = j.Verdict, seen, rules
	m.round.policy.Require |= j.Require
	if len(s.unheard) > 0 {
		m.do(ReportUnheard{s.unheard})
	}
	// A hold that has ended asks nobody. Its follow-up will.
	if idle || m.from == fromHold && (j.Verdict.Final || !now.Before(j.Order.HoldEnd())) {
		return
	}
	j.arrange(now)
	m.rechecking = s.recheckNow
	if m.from == fromHold && j.Manual.Waits() {
		m.startManual(now)
	}
	for _, p := range slices.Clone(j.Pending) {
		if p.ready(now, j.Order.Plan) {
			m.ask(now, p.Provider)
		}
	}
}

// ask gives the run's call to a provider, and starts it if there is none.
func (m *Machine) ask(now time.Time, provider string) *lookup {
	if c := m.round.lookup(provider); c != nil {
		return c
	}
	p := m.job.pending(provider)
	c, ask := m.round.start(now, provider, p != nil && p.PlainWindow)
	if !c.done && p != nil && p.Declined {
		m.round.end(now, c, LookupEnded{Provider: provider, Reason: ReasonAccount, Reached: true, Narrow: true, Declined: true})
	}
	if c.done {
		m.track(now, c)
	} else {
		m.do(ask)
	}
	return c
}

func (m *Machine) askAll(now time.Time) {
	m.round.full = true
	for i := range m.round.legs {
		l := &m.round.legs[i]
		l.primary = m.ask(now, l.Name)
	}
}

func (m *Machine) askAllFallbacks(now time.Time) {
	for i := range m.round.legs {
		if l := &m.round.legs[i]; l.Fallback != "" && l.primary.done && l.primary.unavailable() {
			l.fallback = m.ask(now, l.Fallback)
		}
	}
}

// track brings the pending providers up to date with a call that has ended.
func (m *Machine) track(now time.Time, c *lookup) {
	j := m.job
	m.holdBehind = true
	for i := range j.Pending {
		j.Pending[i].Covered |= m.round.coveredByFallback(j.Pending[i].Provider)
	}
	p := j.pending(c.Provider)
	if p == nil {
		return
	}
	unheard, outage := c.unheard(), c.hidden() != 0
	if m.from == fromHold && j.waitsFor(c.Provider) && (unheard == 0 || p.Unheard&^unheard != 0 || p.Outage && !outage) {
		m.rechecking = true
	}
	if m.from != fromLane && !m.manual { // an operator's calls must not use up the job's own
		p.count(c)
	}
	p.Unheard, p.Outage = p.Unheard&unheard, p.Outage && outage
	p.pause(now, m.order.Received, c)
}

// notePending gives an entry to each provider that a conclusion still lacks.
func (m *Machine) notePending(now time.Time, waitingFor []string) {
	for _, c := range m.round.lookups {
		unheard := c.unheard()
		known := m.job.pending(c.Provider) != nil
		// What a follow-up heard earlier stays heard. A recheck goes by this round alone.
		if unheard == 0 || known && !m.round.full {
			continue
		}
		p := m.job.expect(now, c.Provider, unheard)
		p.Unheard, p.Outage = unheard, c.hidden() != 0
		p.Covered |= m.round.coveredByFallback(c.Provider)
		if !known {
			p.pause(now, m.order.Received, c)
		}
	}
	// One that has no entry by now has been heard since the revision that lacks it.
	for _, name := range waitingFor {
		m.job.expect(now, name, 0)
	}
}

// learn takes in stored revisions, its own or anybody's, and announces them.
func (m *Machine) learn(now time.Time, revisions []*Revision) {
	j, proposed := m.job, m.proposed
	m.proposed = nil
	if len(revisions) == 0 {
		return
	}
	if j.Verdict == nil && m.order.Waiting {
		m.do(Reply{revisions[len(revisions)-1]})
	}
	for _, r := range revisions {
		m.own = proposed != nil && r.Same(&proposed.Revision)
		if m.own {
			j.WaitingFor, m.rechecking, m.badNews = proposed.waitingFor, false, false
		} else if m.lacksNobody(r) { // its maker may not have got to store that in the job
			j.WaitingFor, m.rechecking = nil, false
		}
		m.holdStored = m.holdStored || !r.Final
		announce := j.note(r)
		announce.Own = m.own
		policy := &m.order.Plan.Policy
		if m.own && r.Revision == 1 && (proposed.swapChecked || proposed.swapHidden) && (policy.Vetoes() | policy.Require).Has(fusion.SIMSwap) {
			m.do(CountSwapCheck{proposed.swapChecked, r.decision() == fusion.Allow})
		}
		m.do(announce)
		if announce.Overturns && m.order.Plan.Revoke {
			m.do(Revoke{r})
		}
	}
	if m.own {
		if proposed.inHold && j.Verdict.Revision > 1 { // the hold need not announce it again
			j.arrange(now)
			m.do(UpdateHold{j.clone()})
		}
		return
	}
	// Whoever made the revision may have died with its calls.
	for _, name := range j.Verdict.Unheard {
		if m.round.lookup(name) == nil && j.pending(name) == nil {
			j.expect(now.Add(firstPause), name, m.round.provider(name).Sees)
		}
	}
}
