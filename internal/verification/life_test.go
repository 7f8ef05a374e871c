package verification_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

const (
	// A crashed run's order or job goes to another after this long.
	redelivery = 3 * time.Second
	// maxRuns is far more than any life needs.
	maxRuns = 1000
)

// life is one verification in its world, on a simulated clock. It stands in for
// the lane, the job runner and the stores, and keeps the history that the oracle reads.
type life struct {
	*world
	history
	order *verification.Order
	now   moment
	queue []scheduled
	// trace is nil unless somebody will read it.
	trace *strings.Builder

	inLane bool
	stream []*verification.Revision
	jobs   []*storedJob
	cache  map[string]verification.Cached
	// nextProbe is when each provider's open breaker lets a call through.
	nextProbe map[*provider]time.Duration
	// faultsLeft have yet to strike.
	faultsLeft []fault
}

// moment is a time, with a tick that orders what happens at the same time.
type moment struct {
	at   time.Duration
	tick int
}

type scheduled struct {
	at time.Duration
	do func()
}

// history is what was done, as seen from outside the machine.
type history struct {
	runs  []*run
	calls []*call
	// proposed are the revisions that were made, and stored those that the stream took.
	proposed, stored   []*revision
	announced, revoked []*verification.Revision
	replies            int
	// reported has the providers that the operator was told of.
	reported                        []*provider
	crashes, stalls                 int
	holdsRefused, followUpsRefused  int
	retentionTook, crashedAfterHold bool
	// misuse is a breach of the protocol between the machine and its driver, or of a settlement's terms.
	misuse string
}

type revision struct {
	*verification.Revision
	// run is nil for a settlement.
	run  *run
	made moment
}

// live runs a life to its end.
func live(w *world, trace *strings.Builder) *life {
	l := &life{world: w, trace: trace, inLane: true, faultsLeft: slices.Clone(w.faults)}
	plan := w.plan
	plan.Providers = w.weighted(0)
	l.order = &verification.Order{Tenant: "acme", ID: "1", Country: "DE", Received: received, Deadline: w.deadline, Waiting: true, Plan: &plan}
	w.request.fill(l.order)

	for _, p := range w.providers {
		for _, s := range p.cached {
			c := &call{provider: p, name: p.name, began: s.from, response: w.respond(p, s, s.from, plan.SwapWindow, -plan.SwapWindow)}
			l.calls = append(l.calls, c)
			l.remember(c)
		}
	}
	l.schedule(w.laneDelay, l.deliver)
	if w.secondRunAt != never {
		l.schedule(w.secondRunAt, l.deliver)
	}
	if w.retentionAt != never {
		l.schedule(w.retentionAt, l.applyRetention)
	}
	for _, s := range w.settlements {
		l.schedule(s.at, func() { l.settle(s) })
	}
	for _, at := range w.manualRechecks {
		l.schedule(at, func() { l.recheckNow(at) })
	}

	for len(l.queue) > 0 && len(l.runs) < maxRuns && l.misuse == "" {
		next := l.queue[len(l.queue)-1]
		l.queue = l.queue[:len(l.queue)-1]
		l.now.at = next.at
		next.do()
	}
	return l
}

// schedule keeps the queue with its next entry last.
func (l *life) schedule(at time.Duration, do func()) {
	at = max(at, l.now.at)
	i := len(l.queue)
	for i > 0 && l.queue[i-1].at <= at {
		i--
	}
	l.queue = slices.Insert(l.queue, i, scheduled{at, do})
}

func (l *life) clock() time.Time { return received.Add(l.now.at) }

func (l *life) mark() moment {
	l.now.tick++
	return l.now
}

func (l *life) misused(format string, args ...any) { l.misuse = fmt.Sprintf(format, args...) }

// deliver starts a run of the order, if its lane still has it.
func (l *life) deliver() {
	if !l.inLane {
		return
	}
	r := l.newRun(nil)
	found := l.read(r, 1)
	if hold := l.hold(); hold != nil && ahead(hold.job.Verdict, found) {
		found = append(found, l.append(r, hold.job.Verdict, hold.job.Verdict.Revision)...)
	}
	taken := verification.Taken{Order: l.order, Providers: l.configured(), Found: found}
	if len(found) == 0 {
		taken.History = l.request.history()
	}
	taken.Conditions = l.conditions(taken.History)
	r.step(taken)
}

// runJob starts a run of a job that is due.
func (l *life) runJob(stored *storedJob) {
	if stored.hold && l.inLane {
		l.wake(stored, l.now.at+500*ms)
		return
	}
	stored.running, stored.superseded = true, false
	r, job := l.newRun(stored), clone(stored.job)
	r.manual, r.neededOperator = stored.hold && job.Manual.Waits(), job.NeedsOperator()
	r.step(verification.Due{
		Job: job, Hold: stored.hold, Weighted: l.weighted(l.now.at), Providers: l.configured(), Found: l.unannounced(r, job, stored.hold),
		Conditions: l.conditions(job.History),
	})
}

func (l *life) configured() []verification.Provider {
	providers := make([]verification.Provider, 0, len(l.providers))
	for _, p := range l.providers {
		if name := p.nameAt(l.now.at); name != "" {
			providers = append(providers, verification.Provider{Name: name, Sees: p.sees, Cached: l.cache[name]})
		}
	}
	return providers
}

// remember caches a call's answer.
func (l *life) remember(c *call) {
	if c.event.Answer == nil || c.event.Reason == verification.ReasonNoData || l.plan.ReuseFor+l.plan.MaxStale == 0 {
		return
	}
	if l.cache == nil {
		l.cache = map[string]verification.Cached{}
	}
	l.cache[c.name], c.cached = l.cache[c.name].Add(c.event.Answer), true
}

// blockedUntil is when p's breaker next lets a call through, at the earliest now.
func (l *life) blockedUntil(p *provider) time.Duration {
	for i, s := range p.spells {
		from, end := max(s.from, l.now.at), never
		if i+1 < len(p.spells) {
			end = p.spells[i+1].from
		}
		if s.behaviour == probeFails {
			from = max(from, s.from+cooldown, l.nextProbe[p])
		}
		if s.behaviour != breakerOpen && from < end {
			return from
		}
	}
	return never
}

const cooldown = 5 * time.Minute

func (l *life) report(names []string) {
	for _, name := range names {
		l.reported = append(l.reported, l.named(name))
	}
}

func (l *life) latest() *revision {
	if len(l.stored) == 0 {
		return nil
	}
	return l.stored[len(l.stored)-1]
}

func (r *revision) decision() fusion.Decision { return fusion.Decision(r.Decision) }

func (r *revision) findings() (facts fusion.Facts) {
	for _, name := range r.Findings {
		fact, _ := fusion.ParseFact(name)
		facts |= fact
	}
	return facts
}
