package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// advance does the next thing that there is to do: wait, revise, or end the run.
func (m *Machine) advance(now time.Time, timer bool) {
	var next *conclusion
	switch {
	case m.idReused:
	case m.job.Verdict == nil:
		if m.awaitAnswers(now, timer) {
			return
		}
		m.do(StopWaiting{})
		m.round.seeCached(now)
		if m.wait.ruleDenies {
			m.round.rules.keepDenials()
		}
		next = m.conclude(now, CauseRequest)
		next.Unstated = m.unstated(now)
	case m.manual && m.awaitManual(now):
	default:
		next = m.nextRevision(now)
	}
	switch {
	case next != nil:
		m.propose(now, next)
	case m.round.running == 0:
		m.finish(now)
	}
}

// nextRevision gives the revision that the answers so far call for, if any.
func (m *Machine) nextRevision(now time.Time) *conclusion {
	j, r := m.job, &m.round
	newVeto := m.newVetoes(r.seen) != 0
	waiting := len(j.WaitingFor) > 0
	newRule := m.newRule(now, waiting)
	m.rechecking = m.rechecking || newRule && waiting && m.from == fromHold
	switch {
	case m.badNews && !j.Verdict.Final && !m.rechecking:
		return m.tighten(now)
	case m.from == fromHold && !j.Verdict.Final && (m.rechecking || newVeto && waiting):
		if next := m.recheck(now, newVeto || m.badNews); next != nil {
			return next
		}
	case newVeto, newRule:
		return m.lateAnswer(now)
	case m.from == fromLane && m.own && waiting && m.holdBehind && r.running == 0:
		// The calls that outlasted the wait may be all that the hold was for.
		next := m.conclude(now, CauseRecheck)
		if len(next.waitingFor) == 0 {
			return next
		}
		j.WaitingFor = next.waitingFor
	}
	if m.from != fromHold || j.Verdict.Final || r.running > 0 || now.Before(m.order.HoldEnd()) {
		return nil
	}
	return j.endedAs(now, j.ExpiresAs(), CauseExpired)
}

// newVetoes are those of the facts that are vetoed, and that the latest revision lacks.
func (m *Machine) newVetoes(bad fusion.Facts) fusion.Facts {
	return bad &^ m.job.Verdict.findings() & m.round.policy.Vetoes()
}

// newRule reports whether the answers since the latest revision make a rule hold that
// must be published: one that is stricter, or that the awaited recheck has to keep.
func (m *Machine) newRule(now time.Time, waiting bool) bool {
	latest, r := m.job.Verdict, &m.round
	clearedVeto := latest.Status == string(fusion.Vetoed) && latest.decision() == fusion.Allow // any revision would bring it back
	if r.rules == nil || r.running > 0 || clearedVeto {
		return false
	}
	if slices.ContainsFunc(r.lookups, (*lookup).answered) {
		r.follow(latest)
		r.fuse(now, true, make([]signal, usualLegs))
	}
	d := r.rules.newlyDemanded(latest)
	return d != "" && (waiting || fusion.Stricter(latest.decision(), d) != latest.decision())
}

// recheck goes on once a missing provider has answered. It refreshes the others,
// which a denial does not need, and gives a revision only if there is news.
func (m *Machine) recheck(now time.Time, news bool) *conclusion {
	j, r := m.job, &m.round
	if !r.denies() {
		if !r.full {
			m.askAll(now)
		}
		if m.askAllFallbacks(now); r.running > 0 {
			return nil
		}
	}
	next := m.conclude(now, CauseRecheck)
	m.holdThroughOutage(next)
	// Providers that take turns to fail must not be paid at full speed.
	j.Rechecks++
	for _, name := range next.waitingFor {
		if p, at := j.pending(name), now.Add(pauseAfter(j.Rechecks)); p.NextAt.Before(at) {
			p.NextAt = at
		}
	}
	if news || m.newVetoes(r.seen) != 0 || r.rules.newlyDemanded(j.Verdict) != "" ||
		len(next.waitingFor) == 0 || next.Decision != j.Verdict.Decision {
		return next
	}
	j.WaitingFor, m.rechecking = next.waitingFor, false
	return nil
}

// lateAnswer makes the revision for a veto or a rule that the latest one lacks.
func (m *Machine) lateAnswer(now time.Time) *conclusion {
	latest := m.job.Verdict
	next := m.conclude(now, CauseLateAnswer)
	switch {
	case latest.Final: // it only ever tightens what was final, and opens no recheck of an allow
		if d := fusion.Stricter(latest.decision(), next.decision()); d != fusion.Hold {
			next.end(m.order, d)
		}
	case m.lacksNobody(latest), m.from == fromHold && latest.decision() == fusion.Hold: // it waits for an operator, and bad news is no reason to stop
		m.noMilder(next, nil)
	default:
		m.holdThroughOutage(next)
	}
	return next
}

// conclude makes the next revision of the answers in hand. Earlier vetoes and rules stand in it.
func (m *Machine) conclude(now time.Time, cause string) *conclusion {
	number := 1
	if latest := m.job.Verdict; latest != nil {
		number = latest.Revision + 1
		m.round.follow(latest)
	}
	next := m.round.conclude(now)
	m.notePending(now, next.waitingFor)
	next.Verdict.Revision, next.Cause, next.Unheard = number, cause, m.job.unheard(true)
	return next
}

func (m *Machine) propose(now time.Time, next *conclusion) {
	m.proposed = next
	revise := Revise{Previous: m.job.Verdict, Next: &next.Revision}
	// A hold's own run stores it when it ends.
	if held := revise.Previous != nil && !revise.Previous.Final; m.from != fromHold && (held || !next.Final) {
		revise.Hold, m.holdBehind = m.job.clone(), false
		revise.Hold.WaitingFor = next.waitingFor
		if revise.Previous != nil { // after a crash, no other run is sure to make this revision again
			revise.Hold.Verdict, revise.Hold.Unannounced = revise.Next, true
		} else {
			revise.Hold.note(revise.Next)
		}
		revise.Hold.arrange(now)
	}
	next.inHold = revise.Hold != nil
	m.do(revise)
}

// proposeWithoutHold makes the verdict final and one step stricter, since nothing
// would ever come back to it.
func (m *Machine) proposeWithoutHold(now time.Time) {
	next := *m.proposed
	next.JSON = nil
	if next.decision() == fusion.Hold {
		next.end(m.order, fusion.Deny)
	} else {
		next.end(m.order, fusion.StepUp)
	}
	m.propose(now, &next)
}

// finish hands on what is still open, and ends the run.
func (m *Machine) finish(now time.Time) {
	j := m.job
	switch {
	case j.Verdict == nil: // another request won the id
		m.do(Done{})
		return
	case m.idReused:
		m.report(m.unpublished())
		m.do(Done{})
		return
	}
	j.arrange(now)
	switch {
	case m.from != fromHold && m.holdStored && (m.from == fromLane || m.own || !j.Verdict.Final): // the hold takes it from here
		if m.own && m.holdBehind {
			m.do(UpdateHold{j})
		}
	case j.Verdict.decision() == fusion.Deny:
		if j.Verdict.Cause == CauseExpired {
			m.report(j.unheard(false))
		}
	default:
		m.report(m.giveUp(now))
		unheard := j.unheard(false)
		if !j.Verdict.Final || m.from == fromFollowUp && len(unheard) > 0 {
			m.do(Done{j})
			return
		}
		if len(unheard) > 0 {
			m.do(FollowUp{j, unheard})
		}
	}
	m.do(Done{})
}

// giveUp ends the follow-ups that have no calls left or have had their last try, and names them.
func (m *Machine) giveUp(now time.Time) (providers []string) {
	plan := m.order.Plan
	for i := range m.job.Pending {
		p := &m.job.Pending[i]
		c := m.round.lookup(p.Provider)
		lastTry := !now.Before(p.Until) && (c != nil && !c.askedTooMuch() || plan.followUp() == 0)
		if !p.Ended && !p.Until.IsZero() && (p.spent(plan) || lastTry) {
			p.Ended, providers = true, append(providers, p.Provider)
		}
	}
	return providers
}

// unpublished names the providers whose news can no longer be published, because
// the id names another request: the unheard, and those that brought a veto.
func (m *Machine) unpublished() []string {
	names := m.job.unheard(false)
	for _, c := range m.round.lookups {
		if m.newVetoes(c.facts.Bad) != 0 && !slices.Contains(names, c.Provider) {
			names = append(names, c.Provider)
		}
	}
	return names
}

func (m *Machine) report(unheard []string) {
	if len(unheard) > 0 {
		m.do(ReportUnheard{unheard})
	}
}
