package verification_test

import (
	"fmt"
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/streams"
)

// This file has the oracle's checks of manual rechecks.

// manualRechecksAskAfresh holds what the operator is shown against the calls that were made.
func (o *oracle) manualRechecksAskAfresh() error {
	for _, r := range o.runs {
		if r.shown == nil {
			continue
		}
		for _, p := range o.providers {
			name := p.nameAt(r.started.at)
			if p.weight == 0 || name != p.name {
				continue
			}
			var last *call
			for _, c := range r.calls {
				if c.name == name {
					last = c
				}
			}
			i := slices.IndexFunc(r.shown.Signals, func(s streams.Signal) bool { return s.Provider == name })
			if last == nil || i < 0 {
				return fmt.Errorf("run %d does not ask %s, or does not show it", r.number, name)
			}
			o.count("manual recheck beside a cached answer", o.reusable(p, r.started))
			o.count("manual recheck of a provider that is away", last.outage != 0)
			switch shown := r.shown.Signals[i]; {
			case last.outage != 0 && !slices.Contains(r.shown.Unheard, name):
				return fmt.Errorf("run %d shows %s as heard, though an outage hid %v", r.number, name, last.outage)
			case last.event.Answer == nil && len(shown.Facts) > 0:
				return fmt.Errorf("run %d shows %v for %s, which gave no answer", r.number, shown.Facts, name)
			}
		}
	}
	return nil
}

// manualFindingsArePublished covers every bad fact, where badNewsIsKept covers the vetoes.
func (o *oracle) manualFindingsArePublished() error {
	for _, r := range o.runs {
		if r.shown == nil {
			continue
		}
		for _, c := range r.calls {
			if c.provider.weight == 0 || c.provider.reloadAt != never {
				continue
			}
			o.count("finding of a manual recheck that is no veto", c.bad&^o.plan.Policy.Vetoes()&^r.after.findings() != 0)
			if lost := c.bad &^ r.left.findings(); lost != 0 && !r.left.Final {
				return fmt.Errorf("%s told run %d of %v, which revision %d lacks", c.name, r.number, lost, r.left.Revision.Revision)
			}
		}
	}
	return nil
}

// holdsAreReleasedByAnswers allows, beside a settlement, only the release by the return of a
// provider that the hold lacked. So a manual recheck releases nothing that would not be released
// unasked, and neither does an outage, a crash or bad news.
func (o *oracle) holdsAreReleasedByAnswers() error {
	for i, r := range o.stored {
		if i == 0 || r.run == nil || o.stored[i-1].decision() != fusion.Hold {
			continue
		}
		before, manual := o.stored[i-1], r.run.manual && r.Cause == verification.CauseRecheck
		o.count("hold that a manual recheck revises and keeps", manual && r.decision() == fusion.Hold)
		switch {
		case atLeast(r.decision(), fusion.Hold):
		case !r.Final:
			return fmt.Errorf("%s ends a hold, though it still lacks a provider", describe(r.Revision))
		case o.reloadedBy(r.made):
		case r.run.neededOperator:
			return fmt.Errorf("%s ends a hold that was said to need an operator", describe(r.Revision))
		case !o.lacksSomebody(before):
			return fmt.Errorf("%s follows %s, which lacked nobody", describe(r.Revision), describe(before.Revision))
		default:
			o.count("hold that a manual recheck releases", manual)
		}
	}
	return nil
}

// lacksSomebody reports an outage, or a provider that was unheard about a require_all fact.
// One that is unheard about any other fact is followed up, and no hold waits for it.
// A follow-up's clean answer is in no revision, so a later one still shows the rejection before it.
func (o *oracle) lacksSomebody(r *revision) bool {
	required := o.plan.Policy.RequireAll
	return r.Degraded || slices.ContainsFunc(o.providers, func(p *provider) bool {
		rejected := p.sees.Has(required) && slices.ContainsFunc(r.Signals, func(s streams.Signal) bool {
			return s.Provider == p.name && s.Reason == string(verification.ReasonBadRequest)
		})
		return p.weight > 0 && (rejected || o.unheard(p, required, r.made.tick) != 0 ||
			slices.ContainsFunc(r.run.calls, func(c *call) bool { return c.provider == p && (p.sees &^ c.heard).Has(required) }))
	})
}
