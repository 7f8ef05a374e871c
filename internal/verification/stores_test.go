package verification_test

import (
	"errors"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/verification"
)

// This file does in memory what packages verdicts and jobs do in NATS.

type storedJob struct {
	job *verification.Job
	// hold says which store has it. A follow-up's key is its first revision.
	hold bool
	key  int
	// superseded is set if it was written from outside while it ran, which drops that run's result.
	running, superseded bool
	// due is the time of the one wake-up that counts.
	due     time.Duration
	wakeUps int
}

// clone stands in for encoding, so that no run changes a stored job by accident.
func clone(j *verification.Job) *verification.Job {
	c := *j
	c.WaitingFor, c.Pending = slices.Clone(j.WaitingFor), slices.Clone(j.Pending)
	return &c
}

func (l *life) hold() *storedJob {
	for _, j := range l.jobs {
		if j.hold {
			return j
		}
	}
	return nil
}

func (l *life) create(job *verification.Job, hold bool) {
	stored := &storedJob{hold: hold, key: job.Verdict.Revision}
	l.jobs = append(l.jobs, stored)
	l.write(stored, job)
}

// write stores a job's state, and has it run when it is due or a breaker lets it.
func (l *life) write(stored *storedJob, job *verification.Job) {
	stored.job, stored.superseded = clone(job), stored.running
	next, blocked := job.Next(l.clock(), stored.hold)
	due := max(next.Sub(received), l.now.at)
	for _, name := range blocked {
		p, poll := l.named(name), 200*ms
		opens := l.blockedUntil(p)
		if name == p.name {
			opens = min(opens, max(p.reloadAt, l.now.at))
		}
		due = min(due, opens+poll)
	}
	l.wake(stored, due)
}

func (l *life) wake(stored *storedJob, at time.Duration) {
	stored.due = at
	stored.wakeUps++
	wakeUp := stored.wakeUps
	l.schedule(at, func() {
		if wakeUp == stored.wakeUps && !stored.running && slices.Contains(l.jobs, stored) {
			l.runJob(stored)
		}
	})
}

// release ends a job's run with the job of its Done.
func (l *life) release(stored *storedJob, job *verification.Job) {
	stored.running = false
	switch {
	case stored.superseded:
		l.wake(stored, stored.due)
	case job == nil:
		l.jobs = slices.DeleteFunc(l.jobs, func(j *storedJob) bool { return j == stored })
	default:
		l.write(stored, job)
	}
}

func (l *life) storeFollowUp(c verification.FollowUp) (full bool) {
	switch {
	case l.followUpsFull:
		l.followUpsRefused++
		l.report(c.Unheard)
	case !slices.ContainsFunc(l.jobs, func(j *storedJob) bool { return !j.hold && j.key == c.Job.Verdict.Revision }):
		l.create(c.Job, false)
	}
	return l.followUpsFull
}

// keepHold stores a hold, and gives the copy of the verdict that stands, or nil if there is no room.
func (l *life) keepHold(hold *verification.Job) *verification.Revision {
	switch stored := l.hold(); {
	case stored == nil && hold.Verdict.Final:
	case stored == nil && l.holdsFull:
		l.holdsRefused++
		return nil
	case stored == nil:
		l.create(hold, true)
	case stored.job.Verdict.Revision < hold.Verdict.Revision:
		l.write(stored, hold)
	default:
		return stored.job.Verdict
	}
	return hold.Verdict
}

func (l *life) updateHold(hold *verification.Job) {
	if stored := l.hold(); stored != nil && stored.job.Verdict.Same(hold.Verdict) {
		l.write(stored, hold)
	}
}

func (l *life) newest() *verification.Revision {
	if len(l.stream) == 0 {
		return nil
	}
	return l.stream[len(l.stream)-1]
}

// read gives the stream's revisions from the one numbered first, and always its newest.
func (l *life) read(r *run, first int) []*verification.Revision {
	r.read = l.newest()
	i := max(len(l.stream)-1, 0)
	for i > 0 && l.stream[i-1].Revision >= first {
		i--
	}
	return slices.Clone(l.stream[i:])
}

// append stores a revision, unless the stream has gone on since r read it.
func (l *life) append(r *run, next *verification.Revision, first int) []*verification.Revision {
	if newest := l.newest(); newest != nil && newest != r.read {
		return l.read(r, first)
	}
	i := slices.IndexFunc(l.proposed, func(p *revision) bool { return p.Revision == next })
	if i < 0 {
		l.misused("revision %d is stored, but no Revise had it", next.Revision)
		return nil
	}
	l.stream, l.stored, r.read = append(l.stream, next), append(l.stored, l.proposed[i]), next
	if l.trace != nil {
		l.log(r, "store %s", describe(next))
	}
	return []*verification.Revision{next}
}

func ahead(r *verification.Revision, stored []*verification.Revision) bool {
	return len(stored) == 0 || stored[len(stored)-1].Revision < r.Revision
}

func (l *life) unannounced(r *run, job *verification.Job, hold bool) []*verification.Revision {
	found := l.read(r, job.Verdict.Revision)
	switch {
	case len(found) == 0 && !job.Unannounced:
		return nil
	case hold && ahead(job.Verdict, found):
		return l.append(r, job.Verdict, job.Verdict.Revision)
	case len(found) > 0 && found[0].Same(job.Verdict) && !job.Unannounced:
		return found[1:]
	}
	return found
}

// applyRetention empties the stream. Retention takes hours, so it waits until one
// job is all that is left, and that job has the newest revision.
func (l *life) applyRetention() {
	if len(l.jobs) == 0 && !l.inLane {
		return
	}
	if slices.ContainsFunc(l.runs, func(r *run) bool { return r.job == nil && !r.over }) || l.inLane ||
		len(l.jobs) > 1 || l.jobs[0].running || l.jobs[0].job.Verdict != l.newest() || l.jobs[0].job.Unannounced {
		l.schedule(2*l.now.at, l.applyRetention)
		return
	}
	l.stream, l.retentionTook = nil, true
	l.log(nil, "retention drops the verdict")
}

func (l *life) settle(s settlement) {
	operator := &run{}
	settled, err := l.decideSettlement(operator, s)
	hold := l.hold()
	if errors.Is(err, verification.ErrUnannounced) {
		hold.superseded = hold.running
		l.wake(hold, l.now.at)
	}
	if err != nil {
		if l.trace != nil {
			l.log(nil, "a settlement is refused: %v", err)
		}
		return
	}
	if latest := l.latest(); latest.Final || s.seen != 0 && s.seen != latest.Revision.Revision {
		l.misused("a settlement that saw revision %d is taken after %s", s.seen, describe(latest.Revision))
	}
	l.proposed = append(l.proposed, &revision{Revision: settled.Verdict, made: l.mark()})
	l.append(operator, settled.Verdict, settled.Verdict.Revision)
	l.schedule(l.now.at+l.storeDelay, func() {
		if hold := l.hold(); hold != nil {
			if hold.job.Verdict.Revision < settled.Verdict.Revision {
				hold.job.Verdict, hold.job.Unannounced = settled.Verdict, true
			}
			hold.superseded = hold.running
			l.wake(hold, l.now.at)
		}
	})
}

// recheckNow keeps trying for as long as the route does.
func (l *life) recheckNow(since time.Duration) {
	hold := l.hold()
	if hold == nil {
		return
	}
	switch asked, err := verification.RecheckNow(l.clock(), hold.job, l.inLane || hold.running); {
	case errors.Is(err, verification.ErrRunning) && l.now.at-since < verification.ManualRecheckWait:
		l.schedule(l.now.at+50*ms, func() { l.recheckNow(since) })
	case err == nil && asked != hold.job:
		l.log(nil, "an operator has the providers asked")
		l.write(hold, asked)
		l.wake(hold, l.now.at)
	}
}

func (l *life) decideSettlement(operator *run, s settlement) (*verification.Job, error) {
	hold := l.hold()
	if hold == nil {
		return nil, verification.ErrNotHeld
	}
	latest := hold.job.Verdict
	if found := l.read(operator, latest.Revision); len(found) > 0 {
		latest = found[len(found)-1]
	} else if l.inLane {
		return nil, verification.ErrUnannounced
	}
	return verification.Settle(l.clock(), clone(hold.job), latest, s.decision, s.seen)
}
