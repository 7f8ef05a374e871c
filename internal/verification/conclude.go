package verification

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

// conclusion is a revision that is not stored yet.
type conclusion struct {
	Revision
	// waitingFor are the providers whose return calls for a recheck.
	waitingFor []string
	// inHold is set if a hold is stored with it.
	inHold bool
	// swapChecked is set if a fresh answer settled the swap, and swapHidden if an outage hid it from anyone.
	swapChecked, swapHidden bool
}

var noMetadata = json.RawMessage("{}")

// usualLegs sizes the room that fusing takes on the stack. It is done after most answers.
const usualLegs = 4

// follow takes in what a revision leaves to the next.
func (r *round) follow(latest *Revision) {
	r.seen |= latest.findings()
	r.carrier = latest.Carrier
	r.rules.follow(latest)
}

// fuse puts the signals in room, if they fit.
func (r *round) fuse(now time.Time, mayBeStale bool, room []signal) ([]signal, fusion.Result) {
	signals, fused := room[:0], make([]fusion.Signal, 0, len(r.legs))
	for i := range r.legs {
		if s, asked := r.signal(now, &r.legs[i], mayBeStale); asked {
			signals, fused = append(signals, s), append(fused, s.Signal)
		}
	}
	// A provider with no weight for the carrier must not gain one because the one that named it is away.
	if !slices.ContainsFunc(fused, func(s fusion.Signal) bool { return s.Carrier != "" && !s.Answer.Empty() }) {
		for i := range fused {
			fused[i].Carrier = r.carrier
		}
	}
	result := fusion.Fuse(r.policy, fused, r.seen)
	if r.rules != nil {
		r.rules.apply(&r.policy, evidenceIn(r.order, signals, &result), &result)
	}
	return signals, result
}

// conclude makes a verdict of what is in hand. It has no revision or cause yet.
func (r *round) conclude(now time.Time) *conclusion {
	o := r.order
	signals, result := r.fuse(now, true, make([]signal, usualLegs))
	if o.LastVerified.IsZero() {
		result.Unknown &^= fusion.Reassigned
	}
	c := &conclusion{Revision: Revision{Grounds: result.Grounds, Verdict: streams.Verdict{
		ID: o.ID, Tenant: o.Tenant, Phone: o.Phone, Account: o.Account, Country: o.Country, Feature: o.Plan.Feature, Class: o.Class.String(),
		Status: string(result.Status), Score: result.Score, Coverage: result.Coverage, Confidence: result.Confidence, Degraded: result.Degraded,
		Findings: result.Findings.Names(), Unknown: result.Unknown.Names(), Carrier: result.Carrier, LineType: result.LineType,
		Rules: r.rules.names((*ruleState).held), UndecidedRules: r.rules.names((*ruleState).undecided),
		Metadata: o.Metadata, DecidedAt: Stamp(now), Signals: make([]streams.Signal, len(signals)),
	}}}
	if c.Metadata == nil {
		c.Metadata = noMetadata
	}
	for i := range signals {
		s := &signals[i]
		c.Signals[i] = s.describe(result.Shares[i])
		c.swapChecked = c.swapChecked || !s.Stale && s.Answer.Known.Has(fusion.SIMSwap) && !result.Unknown.Has(fusion.SIMSwap)
		c.swapHidden = c.swapHidden || s.Hidden.Has(fusion.SIMSwap)
		if result.Recheck {
			c.waitingFor = r.appendMissing(c.waitingFor, s)
		}
	}
	c.decide(o, result.Decision)
	return c
}

// appendMissing adds the providers whose return could change a signal.
func (r *round) appendMissing(names []string, s *signal) []string {
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	unheard := s.Unheard
	if c := r.lookup(s.Provider); c != nil && c.shortSighted { // it will only fall further short
		unheard &^= fusion.SIMSwap
	}
	if !s.Unavailable && !unheard.Has(r.policy.RequireAll) {
		return names
	}
	add(s.Provider)
	for _, l := range r.legs {
		if l.Name == s.Provider && l.fallback != nil && l.fallback.unavailable() {
			add(l.Fallback)
		}
	}
	return names
}

// decide sets the decision and what follows from it.
func (c *conclusion) decide(o *Order, d fusion.Decision) {
	c.Decision, c.HeldUntil = string(d), time.Time{}
	switch d {
	case fusion.Hold:
		c.HeldUntil = o.HoldEnd()
	case fusion.Deny:
		c.waitingFor = nil
	}
	c.Final = d != fusion.Hold && len(c.waitingFor) == 0
}

// end makes the verdict final with this decision, which is not hold. Its status stays.
func (c *conclusion) end(o *Order, d fusion.Decision) {
	c.waitingFor = nil
	c.decide(o, d)
}
