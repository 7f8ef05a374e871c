package verification_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
)

// This file has the oracle's checks of rules and stages.

// byTable is the decision that a revision's answers give with no rules.
func (o *oracle) byTable(r *revision) fusion.Decision {
	d := fusion.Allow
	for _, row := range r.Explain(&verification.Plan{Policy: o.plan.Policy}) {
		d = fusion.Stricter(d, row.Decision)
	}
	return d
}

// strictestOf is the strictest decision of the rules with these names.
func (o *oracle) strictestOf(names []string) fusion.Decision {
	d := fusion.Allow
	for _, rule := range o.plan.Rules {
		if slices.Contains(names, rule.Name) {
			d = fusion.Stricter(d, rule.Decision)
		}
	}
	return d
}

func (o *oracle) noRuleIsMilder() error {
	if len(o.plan.Rules) == 0 {
		return nil
	}
	for _, r := range o.stored {
		if r.Cause != verification.CauseOperator && !atLeast(r.decision(), o.byTable(r)) {
			return fmt.Errorf("%s is milder than its answers' %s", describe(r.Revision), o.byTable(r))
		}
	}
	// The same world is lived again with no rules.
	w := *o.world
	w.plan.Rules = nil
	twin := live(&w, nil)
	if sameAnswers(o.first, twin.stored[0]) {
		o.count("rule that tightens a verdict", o.first.Decision != twin.stored[0].Decision)
		if !atLeast(o.first.decision(), twin.stored[0].decision()) {
			return fmt.Errorf("it gets %s, and with no rules %s", describe(o.first.Revision), describe(twin.stored[0].Revision))
		}
	}
	if slices.ContainsFunc(o.plan.Rules, func(r verification.Rule) bool { return r.Decision != "" }) {
		return nil
	}
	o.count("rule on trial that holds", len(o.last.Rules) > 0)
	if o.undisturbed() && (len(o.calls) != len(twin.calls) || !slices.EqualFunc(o.stored, twin.stored, func(a, b *revision) bool {
		return a.Status == b.Status && a.Decision == b.Decision && a.made.at == b.made.at
	})) {
		return fmt.Errorf("rules with no decision change its life")
	}
	return nil
}

func sameAnswers(a, b *revision) bool {
	for i, s := range a.Signals {
		if other := b.Signals[i]; s.Source != other.Source || s.Reason != other.Reason || !s.AsOf.Equal(other.AsOf) {
			return false
		}
	}
	return slices.Equal(a.Findings, b.Findings)
}

func (o *oracle) rulesAreObeyed() error {
	var earlier []string
	for _, r := range o.stored {
		o.count("rule's hold that outlasts a recheck", r.Cause == verification.CauseRecheck && r.Status == "flagged" && o.strictestOf(earlier) == fusion.Hold)
		switch demanded := o.strictestOf(r.Rules); {
		case slices.ContainsFunc(earlier, func(name string) bool { return !slices.Contains(r.Rules, name) }):
			return fmt.Errorf("%s drops a rule", describe(r.Revision))
		case r.Cause != verification.CauseOperator && !atLeast(r.decision(), demanded):
			return fmt.Errorf("%s is milder than its rules", describe(r.Revision))
		case (r.Status == "flagged") != (demanded != fusion.Allow && !r.findings().Has(o.plan.Policy.Vetoes())):
			return fmt.Errorf("%s has the wrong status", describe(r.Revision))
		case r.Status == "ok" && o.strictestOf(r.UndecidedRules) != fusion.Allow:
			return fmt.Errorf("%s is ok", describe(r.Revision))
		}
		earlier = r.Rules
	}
	most := fusion.Stricter(o.byTable(o.first), o.strictestOf(slices.Concat(o.first.Rules, o.first.UndecidedRules)))
	if !atLeast(most, o.first.decision()) && o.holdsRefused == 0 {
		return fmt.Errorf("%s is stricter than its rules", describe(o.first.Revision))
	}
	return nil
}

func (o *oracle) rulesAreTruthful() error {
	var known, bad fusion.Facts
	for _, c := range o.calls {
		if c.run == nil || c.ended.tick != 0 && c.ended.tick < o.first.made.tick {
			known, bad = known|c.known, bad|c.bad
		}
	}
	if slices.ContainsFunc(o.providers, func(p *provider) bool { return p.bad.Has(fusion.SIMSwap) }) {
		known, bad = known|fusion.SIMSwap, bad|fusion.SIMSwap // a date tells of a swap outside swap_window too
	}
	for _, rule := range o.plan.Rules {
		p := o.partsOf(rule)
		held, undecided := slices.Contains(o.first.Rules, rule.Name), slices.Contains(o.first.UndecidedRules, rule.Name)
		o.count("undecided rule", undecided)
		switch {
		case p.ruledOut() && (held || undecided), !p.known && held, held && p.facts&^bad != 0:
			return fmt.Errorf("%s names %s, which does not hold", describe(o.first.Revision), rule.Name)
		case p.holdsOn(o.first.findings()) && !held:
			return fmt.Errorf("%s leaves out %s, which holds", describe(o.first.Revision), rule.Name)
		case !p.ruledOut() && !p.score && (p.asks() || !p.known) && !known.Has(p.facts) && !undecided:
			return fmt.Errorf("%s has settled %s, which nothing does", describe(o.first.Revision), rule.Name)
		case held && !p.asks() && rule.Decision == fusion.Deny:
			if o.count("denial with no call", true); slices.ContainsFunc(o.calls, func(c *call) bool { return c.run != nil }) {
				return fmt.Errorf("%s denies by itself, and a provider is asked", rule.Name)
			}
		}
	}
	return nil
}

func (o *oracle) lateRuleIsPublished() error {
	if !o.undisturbed() || slices.ContainsFunc(o.stored, func(r *revision) bool { return r.run == nil }) {
		return nil
	}
	for _, rule := range o.plan.Rules {
		p := o.partsOf(rule)
		if !p.asks() || rule.Decision == "" {
			continue
		}
		for _, c := range o.calls {
			if c.run == nil || c.provider.weight == 0 || !p.holdsOn(c.bad) || o.reloadedBy(c.ended) {
				continue
			}
			o.count("rule that a late answer makes hold", slices.Contains(o.last.Rules, rule.Name) && !slices.Contains(o.first.Rules, rule.Name))
			if !atLeast(o.last.decision(), rule.Decision) {
				return fmt.Errorf("%s told run %d of %v, so %s holds, and it ends as %s", c.name, c.run.number, p.facts, rule.Name, describe(o.last.Revision))
			}
		}
	}
	return nil
}

// skipped reports whether the first verdict says that p was not needed.
func (o *oracle) skipped(p *provider) bool {
	for _, s := range o.first.Signals {
		if s.Provider == p.name {
			return s.Reason == string(verification.ReasonNotNeeded)
		}
	}
	return false
}

// turnOf is when the first verdict's run turned to p. It is never if p was skipped, or
// if it is of a later stage and needed no call.
func (o *oracle) turnOf(p *provider) time.Duration {
	r := o.first.run
	if i := slices.IndexFunc(r.calls, func(c *call) bool { return c.provider == p }); i >= 0 && p.stage > 0 {
		return r.calls[i].asked.at
	}
	if o.skipped(p) || p.stage > 0 {
		return never
	}
	return r.started.at
}

func (o *oracle) skipsAreEarned() error {
	var ruled fusion.Facts
	for _, rule := range o.plan.Rules {
		if p := o.partsOf(rule); rule.Decision != "" && !p.ruledOut() {
			ruled |= p.facts
		}
	}
	matter := o.watched() | o.plan.Policy.Require | ruled
	var settled fusion.Facts
	for _, c := range o.calls {
		if o.inHand(c, o.first.made.tick) && o.clears(c.provider, o.first.Carrier != "") {
			settled |= c.known
		}
	}
	// An undecided rule spoils the ok, and that alone starts the next stage. Here only the fact is a reason to.
	o.count("ok with a decided rule's fact unknown", o.first.Status == "ok" && ruled&^settled != 0 && o.stagesBefore(3, 0) > 1)
	answers := 0
	for _, s := range o.first.Signals {
		if s.Source != verification.SourceNone {
			answers++
		}
	}
	for _, p := range o.providers {
		if !o.skipped(p) {
			continue
		}
		denied := o.demanded(o.first.findings()) == fusion.Deny || o.strictestOf(o.first.Rules) == fusion.Deny
		o.count("stage skipped for a denial", denied && answers > 0)
		o.count("stage skipped for an ok", !denied)
		// A veto in the cache of a provider that is still being asked comes in only with the verdict.
		ok := o.first.Status == "ok" || o.first.Status == "vetoed" && o.plan.ReuseFor+o.plan.MaxStale > 0
		switch open := p.sees & (matter&^settled&^o.first.findings() | o.plan.Policy.RequireAll); {
		case slices.ContainsFunc(o.first.run.calls, func(c *call) bool { return c.provider == p }) || slices.Contains(o.first.Unheard, p.name):
			return fmt.Errorf("%s is not needed, and is asked or unheard", p.name)
		case denied:
		case open != 0:
			return fmt.Errorf("%s is skipped, though it could settle %v", p.name, open)
		case !ok:
			return fmt.Errorf("%s is skipped for %s", p.name, describe(o.first.Revision))
		case answers < o.plan.Policy.MinProviders && !p.zeroForCarrier:
			return fmt.Errorf("%s is skipped after %d answers", p.name, answers)
		}
	}
	return nil
}

func (o *oracle) stagesTakeTurns() error {
	r := o.first.run
	share := (o.waitEnd(r) - r.started.at) / time.Duration(max(o.stagesBefore(3, 0), 1))
	stage := func(c *call) int {
		if slices.ContainsFunc(o.providers, func(p *provider) bool { return p.fallback == c.provider || p == c.provider && p.fallback != nil }) {
			return -1 // a fallback is asked out of turn, and can end the wait for another
		}
		return o.stagesBefore(c.provider.stage, 0)
	}
	for i, c := range r.calls {
		if stage(c) <= 0 || slices.ContainsFunc(r.calls[:i], func(again *call) bool { return again.provider == c.provider }) {
			continue
		}
		for _, before := range r.calls[:i] {
			if stage(before) != stage(c)-1 || before.taken.tick != 0 && before.taken.tick < c.asked.tick || before.window != c.window && r.started.at > laneSlack {
				continue
			}
			o.count("stage that starts on the clock", true)
			if c.asked.at < min(before.asked.at+share, o.waitEnd(r))-ms && o.stalls == 0 && r.started.at <= laneSlack {
				return fmt.Errorf("%s is asked at %v, while %s has time left", c.name, c.asked.at, before.name)
			}
		}
	}
	return nil
}
