package verification_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

// oracle judges a life by the promises of docs/verdicts.md. It reads the world
// and the history, and never a Job, so it shares no bookkeeping with the machine.
type oracle struct {
	*life
	first, last *revision
	// met counts the cases that a check applied to.
	met map[string]int
}

var checks = []struct {
	name  string
	check func(*oracle) error
}{
	{"every life ends", (*oracle).lifeEnds},
	{"revisions are in order", (*oracle).revisionsAreInOrder},
	{"the verdict comes in time", (*oracle).verdictComesInTime},
	{"a veto inside the deadline is in the first verdict", (*oracle).promptVetoIsInFirstVerdict},
	{"a veto within follow_up is in the last revision", (*oracle).lateVetoIsInLastRevision},
	{"each provider is heard or reported", (*oracle).providersAreHeardOrReported},
	{"unheard is truthful", (*oracle).unheardIsTruthful},
	{"bad news is never lost", (*oracle).badNewsIsKept},
	{"cached bad news is never lost", (*oracle).cachedBadNewsIsKept},
	{"ok is earned", (*oracle).okIsEarned},
	{"a clean number is allowed", (*oracle).cleanNumberIsAllowed},
	{"a late veto revokes", (*oracle).lateVetoRevokes},
	{"a job asks once a breaker closes", (*oracle).jobsAskOnceBreakersClose},
	{"follow-ups keep their limits", (*oracle).followUpsKeepTheirLimits},
	{"rechecks keep their limits", (*oracle).rechecksKeepTheirLimits},
	{"no rule makes a decision milder", (*oracle).noRuleIsMilder},
	{"rules are obeyed", (*oracle).rulesAreObeyed},
	{"rules are truthful", (*oracle).rulesAreTruthful},
	{"a rule that holds late is published", (*oracle).lateRuleIsPublished},
	{"no stage is skipped that could settle a fact", (*oracle).skipsAreEarned},
	{"stages take turns", (*oracle).stagesTakeTurns},
	{"a manual recheck asks afresh", (*oracle).manualRechecksAskAfresh},
	{"a manual recheck's findings are published", (*oracle).manualFindingsArePublished},
	{"only an awaited answer releases a hold", (*oracle).holdsAreReleasedByAnswers},
}

// judge gives the first check that a life fails.
func judge(l *life, met map[string]int) (check string, err error) {
	o := &oracle{life: l, last: l.latest(), met: met}
	if o.last != nil {
		o.first = l.stored[0]
	}
	for _, c := range checks {
		if err := c.check(o); err != nil {
			return c.name, err
		}
	}
	return "", nil
}

func (o *oracle) count(name string, happened bool) {
	if happened {
		o.met[name]++
	}
}

func (o *oracle) lifeEnds() error {
	o.count("crash", o.crashes > 0)
	o.count("crash between a hold and its verdict", o.crashedAfterHold)
	o.count("rival revisions", len(o.proposed) > len(o.stored)+o.holdsRefused+o.crashes)
	o.count("no room for a hold", o.holdsRefused > 0)
	switch {
	case o.misuse != "":
		return fmt.Errorf("%s", o.misuse)
	case len(o.runs) >= maxRuns:
		return fmt.Errorf("it has had %d runs", len(o.runs))
	case o.inLane || len(o.jobs) > 0 || slices.ContainsFunc(o.runs, func(r *run) bool { return !r.over }):
		return fmt.Errorf("a run waits for ever")
	case o.last == nil || !o.last.Final || o.last.decision() == fusion.Hold:
		return fmt.Errorf("it has no final decision")
	}
	return nil
}

func (o *oracle) revisionsAreInOrder() error {
	for i, r := range o.stored {
		switch {
		case r.Revision.Revision != i+1 || (r.Cause == verification.CauseRequest) != (i == 0):
			return fmt.Errorf("place %d has %s", i+1, describe(r.Revision))
		case !slices.ContainsFunc(o.announced, r.Same) && !o.strandedByCrash(i):
			return fmt.Errorf("revision %d is never announced", i+1)
		case r.Final && r.decision() == fusion.Hold:
			return fmt.Errorf("revision %d is a final hold", i+1)
		case i == 0:
			continue
		}
		before := o.stored[i-1]
		news := r.findings() &^ before.findings() & o.plan.Policy.Vetoes()
		o.count("revision by "+r.Cause, true)
		switch {
		case before.Final && r.Cause != verification.CauseLateAnswer:
			return fmt.Errorf("%s follows a final one", describe(r.Revision))
		case r.Cause == verification.CauseLateAnswer && news == 0 && len(r.Rules) == len(before.Rules):
			return fmt.Errorf("%s has no new veto or rule", describe(r.Revision))
		case before.Final && !atLeast(r.decision(), before.decision()):
			return fmt.Errorf("%s is milder than the one before", describe(r.Revision))
		case r.Cause == verification.CauseExpired && before.decision() == fusion.Hold && r.decision() != fusion.Deny:
			return fmt.Errorf("a hold expires as %s", r.Decision)
		case r.Cause == verification.CauseExpired && r.made.at < o.plan.HoldFor:
			return fmt.Errorf("a hold expires at %v", r.made.at)
		}
	}
	for _, a := range o.announced {
		if !slices.ContainsFunc(o.stored, func(r *revision) bool { return r.Same(a) }) {
			return fmt.Errorf("%s is announced, and was never stored", describe(a))
		}
	}
	return nil
}

// strandedByCrash is the one exception to announcing, which the package's comment states:
// a revision with no hold, whose run died when no order was left to repeat it.
func (o *oracle) strandedByCrash(i int) bool {
	r := o.stored[i]
	return i > 0 && r.run != nil && r.run.orphaned && r.Final && o.stored[i-1].Final
}

// waitEnd is when a run of the order has to stop waiting.
func (o *oracle) waitEnd(r *run) time.Duration {
	wait := o.deadline - min(o.deadline/8, 100*ms)
	if r.started.at > o.deadline/2 {
		return r.started.at + wait
	}
	return wait
}

func (o *oracle) verdictComesInTime() error {
	if o.replies == 0 {
		return fmt.Errorf("the caller gets no reply")
	}
	if late := o.first.made.at - o.waitEnd(o.first.run); late > o.storeDelay && o.stalls == 0 {
		return fmt.Errorf("it is %v late", late)
	}
	return nil
}

func atLeast(d, bound fusion.Decision) bool { return fusion.Stricter(d, bound) == d }

// demanded is the strictest decision of the vetoes on these facts.
func (o *oracle) demanded(bad fusion.Facts) fusion.Decision {
	d := fusion.Allow
	for fact, veto := range o.plan.Policy.Veto {
		if bad.Has(fact) {
			d = fusion.Stricter(d, veto)
		}
	}
	return d
}

// laneSlack is how long an order may wait before it too looks back from its request.
const laneSlack = time.Minute

// wouldSay is how a call of the order's would end, and when, whether or not it was made.
func (o *oracle) wouldSay(p *provider, at time.Duration) (response, time.Duration) {
	s := p.spellAt(at)
	if s.behaviour == breakerOpen || p.nameAt(at) != p.name {
		return response{outage: p.sees}, at
	}
	if p.swaps == upToADay && o.plan.SwapWindow == day && at > laneSlack { // it is first asked about more, in vain
		if at += s.seatWait + s.latency; p.spellAt(at) != s || p.nameAt(at) != p.name {
			return response{}, never
		}
	}
	at += s.seatWait
	r := o.respond(p, s, at, o.plan.SwapWindow, at-o.plan.SwapWindow)
	return r, at + r.takes
}

func (o *oracle) promptVetoIsInFirstVerdict() error {
	start, end := o.first.run.started, o.waitEnd(o.first.run)
	if o.plan.GraceCutsAll {
		end = min(end, start.at+o.plan.Grace)
	}
	for _, p := range o.providers {
		if p.weight == 0 || o.reusable(p, start) || o.turnOf(p) == never || o.turnOf(p) > start.at && o.stalls > 0 {
			continue
		}
		start := moment{o.turnOf(p), start.tick}
		said, at := o.wouldSay(p, start.at)
		if said.event.Answer == nil && said.outage != 0 && p.fallback != nil && p.nameAt(start.at) == p.name && !o.reusable(p.fallback, start) &&
			p.fallback.weight == 0 && len(p.fallback.spells) == 1 && p.fallback.reloadAt == never && p.spellAt(start.at).behaviour != probeFails {
			said, at = o.wouldSay(p.fallback, at)
			o.count("a fallback's veto inside the deadline", at < end && said.bad.Has(o.watched()))
		}
		if bad := said.bad & o.watched(); bad != 0 && at < end {
			o.count("veto inside the deadline, after grace", at > start.at+o.plan.Grace)
			if !atLeast(o.first.decision(), o.demanded(bad)) {
				return fmt.Errorf("%s would report %v at %v", p.name, bad, at)
			}
		}
	}
	return nil
}

// reusable reports whether the cache had an answer of p's, within reuse_for, when a run started.
func (o *oracle) reusable(p *provider, start moment) bool {
	return slices.ContainsFunc(o.calls, func(c *call) bool { return c.provider == p && c.cachedFor(o.plan.ReuseFor, start) })
}

func (c *call) cachedFor(age time.Duration, start moment) bool {
	return c.cached && c.ended.tick < start.tick && start.at-c.began-c.takes <= age && age > 0
}

// inHand reports whether some run had a call's result by this tick, live or under reuse_for.
func (o *oracle) inHand(c *call, tick int) bool {
	return c.taken.tick != 0 && c.taken.tick < tick || c.cached &&
		slices.ContainsFunc(o.runs, func(r *run) bool { return r.started.tick < tick && c.cachedFor(o.plan.ReuseFor, r.started) })
}

// unheard gives the facts that p sees and had not been heard about by this tick.
func (o *oracle) unheard(p *provider, facts fusion.Facts, tick int) fusion.Facts {
	facts &= p.sees
	for _, c := range o.calls {
		switch {
		case facts == 0:
			return 0
		case c.provider == p && o.inHand(c, tick):
			facts &^= c.heard
			if c.tooShort && o.plan.SwapWindow > day {
				facts &^= fusion.SIMSwap // it can never see so far, which is as good as having no data
			}
		case c.provider == p.fallback && (c.provider.weight == 0 || c.provider.zeroForCarrier) && o.inHand(c, tick):
			facts &^= c.known
		}
	}
	return facts
}

// replaced reports whether p has been removed, and others that see these facts were
// heard or told of.
func (o *oracle) replaced(p *provider, facts fusion.Facts, by moment, told func(*provider) bool) bool {
	if p.nameAt(by.at) != "" {
		return false
	}
	for _, other := range o.providers {
		switch {
		case other == p:
		case told(other):
			facts &^= other.sees
		default:
			facts &^= other.sees &^ o.unheard(other, facts, by.tick)
		}
	}
	return facts == 0
}

func (o *oracle) end() moment { return moment{o.runs[len(o.runs)-1].started.at, o.now.tick + 1} }

func (o *oracle) wasReported(p *provider) bool { return slices.Contains(o.reported, p) }

func (o *oracle) providersAreHeardOrReported() error {
	for _, p := range o.providers {
		reported := o.wasReported(p)
		if p.weight == 0 || o.last.decision() == fusion.Deny || o.skipped(p) {
			continue
		}
		facts := o.unheard(p, o.watched(), o.end().tick)
		o.count("reported as unheard", facts != 0 && reported)
		if facts != 0 && !reported && !o.replaced(p, facts, o.end(), o.wasReported) {
			return fmt.Errorf("%s is never heard about %v, and nobody is told", p.name, facts)
		}
	}
	return nil
}

func (o *oracle) lateVetoIsInLastRevision() error {
	if o.last.decision() == fusion.Deny {
		return nil
	}
	// A follow-up starts no sooner than the first verdict.
	until := o.first.made.at + o.followUp()
	for _, p := range o.providers {
		s := p.spells[len(p.spells)-1]
		if p.weight == 0 || o.skipped(p) || p.nameAt(never-1) == "" || s.seatWait > verification.SeatWait || o.followUp() == 0 ||
			s.from > 0 && s.from > until-verification.SeatWait-callTimeout { // the last try may begin that early
			continue
		}
		// What it would say at the very end, about as long a window as it takes.
		at := max(o.end().at, until) + time.Minute
		window := at + o.plan.SwapWindow
		if p.swaps == upToADay && window > day-time.Hour {
			window = min(o.plan.SwapWindow, day)
		}
		bad := o.respond(p, s, at, window, -o.plan.SwapWindow).bad & o.watched()
		if p.swaps == upToADay && o.plan.SwapWindow > day {
			bad &^= fusion.SIMSwap
		}
		o.count("veto that a job brings", bad&o.last.findings()&^o.first.findings() != 0 && o.last.run != nil && o.last.run.job != nil)
		o.count("veto of a renamed provider", bad&o.last.findings()&^o.first.findings() != 0 && p.reloadAt < o.last.made.at)
		o.count("veto after retention", bad&o.last.findings()&^o.first.findings() != 0 && o.retentionTook)
		// A provider that was heard, and said otherwise then, is asked no more.
		if bad &^= o.last.findings() | o.cleared(p); bad == 0 {
			continue
		}
		if !o.wasReported(p) || o.followUpsRefused == 0 && !o.callsAreSpent(p) {
			return fmt.Errorf("%s would report %v from %v on", p.name, bad, s.from)
		}
		o.count("veto missed for a full store", o.followUpsRefused > 0)
		o.count("veto missed for the limit on calls", o.followUpsRefused == 0)
	}
	return nil
}

// cleared are the facts about which p was heard with no bad news.
func (o *oracle) cleared(p *provider) (facts fusion.Facts) {
	for _, c := range o.calls {
		switch {
		case !o.inHand(c, o.end().tick):
		case c.provider == p:
			facts |= c.heard &^ c.bad
			if c.tooShort {
				facts |= fusion.SIMSwap
			}
		case c.provider == p.fallback && (c.provider.weight == 0 || c.provider.zeroForCarrier):
			facts |= c.known &^ c.bad
		}
	}
	return facts
}

// callsAreSpent reports whether jobs made 3 calls that reached p, or 1 after a refusal.
func (o *oracle) callsAreSpent(p *provider) bool {
	calls, refused := 0, false
	for _, c := range o.calls {
		if c.provider != p || c.run == nil || !c.event.Reached {
			continue
		}
		if c.run.job != nil {
			if calls++; calls == 3 || refused || c.refused != 0 {
				return true
			}
		}
		refused = refused || c.refused != 0
	}
	return false
}

func (o *oracle) unheardIsTruthful() error {
	for _, r := range o.stored {
		lists := func(p *provider) bool {
			return slices.ContainsFunc(r.Unheard, func(name string) bool { return o.named(name) == p })
		}
		for _, p := range o.providers {
			listed := lists(p)
			facts := o.unheard(p, o.watched(), r.made.tick)
			if !listed && facts != 0 && p.weight > 0 && !o.skipped(p) && r.decision() != fusion.Deny &&
				!o.replaced(p, facts, r.made, lists) && (p.nameAt(r.made.at) == p.name || !o.wasReported(p)) {
				return fmt.Errorf("revision %d leaves out %s, unheard about %v", r.Revision.Revision, p.name, facts)
			}
			if listed && r.run != nil && !o.reloadedBy(r.made) && o.hasHeard(r.run, p, r.made) {
				return fmt.Errorf("revision %d lists %s, which its run had heard", r.Revision.Revision, p.name)
			}
		}
	}
	return nil
}

// reloadedBy reports whether a provider had been renamed or removed. A job may then ask
// any other in its place, heard or not.
func (o *oracle) reloadedBy(m moment) bool {
	return slices.ContainsFunc(o.providers, func(p *provider) bool { return p.reloadAt <= m.at })
}

// hasHeard reports whether a run, or an earlier run of its follow-up, had a whole answer from p.
func (o *oracle) hasHeard(r *run, p *provider, by moment) bool {
	return slices.ContainsFunc(o.calls, func(c *call) bool {
		return c.provider == p && c.taken.tick != 0 && c.taken.tick < by.tick && o.watched()&p.sees&^c.heard == 0 &&
			(c.run == r || c.run.kept && c.run.job == r.job && !r.job.hold && o.undisturbed())
	})
}

func (o *oracle) badNewsIsKept() error {
	var said, stored, settled fusion.Facts
	for _, c := range o.calls {
		said |= c.bad
	}
	for _, r := range o.stored {
		vetoes := r.findings() & o.plan.Policy.Vetoes()
		if r.Cause == verification.CauseOperator {
			settled |= vetoes
		}
		o.count("veto after a settlement", r.Cause == verification.CauseLateAnswer && o.stored[r.Revision.Revision-2].Cause == verification.CauseOperator)
		switch {
		case stored&^vetoes != 0:
			return fmt.Errorf("revision %d drops %v", r.Revision.Revision, stored&^vetoes)
		case !atLeast(r.decision(), o.demanded(vetoes&^settled)):
			return fmt.Errorf("%s is milder than its veto", describe(r.Revision))
		case r.findings()&^said&^o.swapOnTheEdge() != 0:
			return fmt.Errorf("revision %d has %v, which nobody reported", r.Revision.Revision, r.findings()&^said)
		}
		stored |= vetoes
	}
	// A denial that has its veto needs no second one.
	if o.last.decision() == fusion.Deny && stored != 0 {
		return nil
	}
	for _, c := range o.calls {
		if lost := c.bad & o.plan.Policy.Vetoes() &^ stored; lost != 0 && c.run != nil && c.run.done {
			return fmt.Errorf("%s told run %d of %v", c.name, c.run.number, lost)
		}
	}
	return nil
}

// swapOnTheEdge is set for a dated swap inside swap_window of the request. A late
// run of the order may count it or not.
func (o *oracle) swapOnTheEdge() fusion.Facts {
	if o.swapAge <= o.plan.SwapWindow && slices.ContainsFunc(o.providers, func(p *provider) bool { return p.bad.Has(fusion.SIMSwap) }) {
		return fusion.SIMSwap
	}
	return 0
}

func (o *oracle) cachedBadNewsIsKept() error {
	r := o.first.run
	for _, c := range o.calls {
		bad := c.bad & o.plan.Policy.Vetoes()
		if o.swapAge+o.first.made.at > o.plan.SwapWindow {
			bad &^= fusion.SIMSwap
		}
		if c.run != nil || bad == 0 || c.provider.weight == 0 || c.provider.nameAt(r.started.at) != c.name {
			continue
		}
		// It counts for as long as reuse_for, and for as long as max_stale if an outage hides the fact.
		age := o.first.made.at - c.began
		said, at := o.wouldSay(c.provider, min(o.turnOf(c.provider), o.first.made.at))
		switch {
		case o.turnOf(c.provider) > r.started.at && o.stalls > 0:
			continue
		case age <= o.plan.ReuseFor && (said.heard&bad == 0 || at > o.waitEnd(r)):
		case age <= o.plan.MaxStale && !o.reusable(c.provider, r.started) && c.provider.fallback == nil:
			bad &= said.outage
		default:
			continue
		}
		o.count("cached veto behind a partial answer", slices.ContainsFunc(o.calls, func(later *call) bool {
			return later.provider == c.provider && later.run == nil && later.cached && later.began > c.began && bad&^later.known != 0
		}))
		if !atLeast(o.first.decision(), o.demanded(bad)) {
			return fmt.Errorf("%s reported %v at %v", c.name, bad, c.began)
		}
	}
	return nil
}

// okIsEarned holds each ok against require, require_all, and the outages that hid a watched fact.
func (o *oracle) okIsEarned() error {
	policy, carrierKnown := &o.plan.Policy, false
	for _, r := range o.stored {
		carrierKnown = carrierKnown || r.Carrier != ""
		if r.Status != string(fusion.OK) || r.Cause != verification.CauseRequest && r.Cause != verification.CauseRecheck {
			continue
		}
		var fresh, stale, hidden fusion.Facts
		for _, c := range o.calls {
			switch {
			case !o.clears(c.provider, carrierKnown):
				o.count("ok beside a provider of weight 0", c.known != 0)
			case o.inHand(c, r.made.tick):
				fresh |= c.known
			case c.cachedFor(o.plan.MaxStale, r.run.started) && policy.Posture != fusion.PostureClosed:
				stale |= c.known
			}
			if o.clears(c.provider, carrierKnown) && c.cachedFor(o.plan.MaxStale, r.run.started) {
				fresh |= c.bad // it stands beside the provider's later answers, and costs its penalty
			}
		}
		for _, p := range o.providers {
			if p.weight == 0 || p.zeroForCarrier && carrierKnown {
				continue
			}
			if facts := o.unheard(p, policy.RequireAll, r.made.tick); facts != 0 && p.nameAt(r.made.at) != "" {
				return fmt.Errorf("revision %d is ok, with %s unheard about %v of require_all", r.Revision.Revision, p.name, facts)
			}
			for _, c := range r.run.calls {
				if c.provider == p && (c.taken.tick == 0 || c.taken.tick > r.made.tick) {
					hidden |= o.unheard(p, o.watched(), r.made.tick)
				} else if c.provider == p {
					hidden |= o.unheard(p, c.outage&o.watched(), r.made.tick)
				}
			}
		}
		o.count("ok under require_all", policy.RequireAll != 0)
		o.count("ok on a stale answer", hidden&^fresh != 0)
		switch {
		case policy.Require&^fresh != 0:
			return fmt.Errorf("revision %d is ok without %v of require", r.Revision.Revision, policy.Require&^fresh)
		case hidden&^fresh&^stale != 0:
			return fmt.Errorf("revision %d is ok, though an outage hid %v", r.Revision.Revision, hidden&^fresh&^stale)
		}
	}
	return nil
}

// clears reports whether p's clean answer can count, in its own place or in another's.
func (o *oracle) clears(p *provider, carrierKnown bool) bool {
	return slices.ContainsFunc(o.providers, func(weighted *provider) bool {
		return (weighted == p || weighted.fallback == p) && weighted.weight > 0 && (!weighted.zeroForCarrier || !carrierKnown)
	})
}

func (o *oracle) cleanNumberIsAllowed() error {
	r, known := o.first.run, fusion.Facts(0)
	if o.strictestOf(slices.Concat(o.first.Rules, o.first.UndecidedRules)) != fusion.Allow {
		return nil
	}
	for _, p := range o.providers {
		if p.bad != 0 || p.zeroForCarrier || p.reloadAt != never || len(p.cached) > 0 {
			return nil
		}
		if r.started.at > laneSlack && (p.swaps == upToADay || p.swaps == lastDay) && o.plan.SwapWindow >= day {
			return nil // it cannot vouch for the time that the order waited
		}
		if p.weight == 0 || o.skipped(p) {
			continue
		}
		if o.turnOf(p) > r.started.at && (o.stalls > 0 || o.turnOf(p) == never) {
			return nil
		}
		said, at := o.wouldSay(p, o.turnOf(p))
		if said.known != p.sees || at >= o.waitEnd(r) || p.fallback != nil && at >= (r.started.at+o.waitEnd(r))/2-o.deadline/4 {
			return nil
		}
		known |= said.known
	}
	if (o.plan.Policy.Require|o.plan.Policy.RequireAll)&^known != 0 {
		return nil
	}
	o.count("clean number after a long wait in its lane", r.started.at > o.deadline)
	if o.first.decision() != fusion.Allow || !o.first.Final || o.last != o.first {
		return fmt.Errorf("it gets %s", describe(o.last.Revision))
	}
	return nil
}

func (o *oracle) lateVetoRevokes() error {
	allowed, overturned, stranded := false, false, false
	for i, r := range o.stored {
		if allowed && (r.findings() &^ o.stored[i-1].findings()).Has(o.plan.Policy.Vetoes()) {
			overturned, stranded = true, stranded || o.strandedByCrash(i)
		}
		allowed = allowed || r.decision() == fusion.Allow
	}
	o.count("revocation", len(o.revoked) > 0)
	if want := overturned && o.plan.Revoke; len(o.revoked) > 0 && !want || len(o.revoked) == 0 && want && !stranded {
		return fmt.Errorf("%d revocations, though it is %t that one is due", len(o.revoked), want)
	}
	return nil
}
