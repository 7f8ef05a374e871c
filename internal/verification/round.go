package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// round is the calls of one run.
type round struct {
	question
	policy    fusion.Policy
	providers []Provider
	legs      []leg
	lookups   []*lookup
	running   int
	// seen gathers the bad facts of every answer, used in a verdict or not.
	seen fusion.Facts
	// carrier is the number's, if an earlier revision knew it.
	carrier string

	// earlier is the revision that a job's run began with. Until the round is
	// full, its signals stand in for the providers that gave no new answer.
	earlier *Revision
	// full is set once every weighted provider has been asked, or is left to its stage.
	full bool
	// staged is set in a first verdict's round, where a provider that has not been asked was not needed.
	staged bool
	// rules is nil for a plan with none.
	rules *ruling
}

// leg is one weighted provider's way down the chain: live, fallback, stale, nothing.
type leg struct {
	*Weighted
	// primary is nil until its stage has begun.
	primary, fallback *lookup
	began             time.Time
}

func newRound(q question, weighted []Weighted, providers []Provider) round {
	r := round{question: q, policy: q.order.Plan.Policy, providers: providers, legs: make([]leg, len(weighted))}
	for i := range weighted {
		r.legs[i].Weighted = &weighted[i]
	}
	r.lookups = make([]*lookup, 0, len(weighted))
	return r
}

func (r *round) provider(name string) *Provider {
	if i := slices.IndexFunc(r.providers, func(p Provider) bool { return p.Name == name }); i >= 0 {
		return &r.providers[i]
	}
	return &Provider{Name: name, Sees: unknownSight}
}

func (r *round) lookup(provider string) *lookup {
	if i := slices.IndexFunc(r.lookups, func(c *lookup) bool { return c.Provider == provider }); i >= 0 {
		return r.lookups[i]
	}
	return nil
}

func (r *round) weighted(provider string) bool {
	return slices.ContainsFunc(r.legs, func(l leg) bool { return l.Name == provider })
}

// start adds a call. It has ended already if the cache answers it, and is
// otherwise to be made as the Ask says.
func (r *round) start(now time.Time, provider string, plainWindow bool) (*lookup, Ask) {
	p := r.provider(provider)
	c := &lookup{LookupEnded: LookupEnded{Provider: provider}, sees: p.Sees, asked: now, plainWindow: plainWindow || !r.stretched}
	r.lookups = append(r.lookups, c)
	r.running++
	if a := r.reusable(now, p); a != nil {
		c.cached = true
		r.end(now, c, LookupEnded{Provider: provider, Answer: a})
	}
	if c.plainWindow {
		return c, Ask{provider, r.order.Plan.SwapWindow}
	}
	return c, Ask{provider, r.windowToAsk(now)}
}

// startAgain asks about swap_window, in place of a call that asked about more.
func (r *round) startAgain(c *lookup) Ask {
	*c = lookup{
		LookupEnded: LookupEnded{Provider: c.Provider}, sees: c.sees, asked: c.asked, plainWindow: true,
		badBefore: c.facts.Bad, endedBefore: c.ended,
	}
	r.running++
	return Ask{c.Provider, r.order.Plan.SwapWindow}
}

func (r *round) end(now time.Time, c *lookup, e LookupEnded) {
	r.running--
	c.LookupEnded, c.done, c.ended = e, true, now
	if e.Answer != nil {
		c.facts = r.factsIn(e.Answer)
	}
	if !c.facts.Known.Has(fusion.SIMSwap) && r.continuesEarlier(e) {
		c.facts.Set(fusion.SIMSwap, false)
		if c.Reason == ReasonNoData {
			c.Reason = ""
		}
	}
	if !c.answered() && c.Reason == "" { // such as "no swap" for too short a period, and nothing else
		c.Reason = ReasonNoData
	}
	c.cached = c.cached || e.Shared && c.answered()
	r.seen |= c.facts.Bad | r.badNewsIn(now, r.provider(c.Provider).Cached).facts&^c.facts.Known

	if !r.stretched || !c.sees.Has(fusion.SIMSwap) || (c.facts.Known | c.hidden()).Has(fusion.SIMSwap) {
		return
	}
	tooShort := e.Answer != nil && e.Answer.Swap.Clean
	c.shortSighted = tooShort && e.Answer.Swap.Period >= r.order.Plan.SwapWindow
	// The run looks further back than this provider can, so another must rule out a swap.
	if tooShort || c.rejected().Has(fusion.SIMSwap) {
		r.policy.Require |= fusion.SIMSwap & r.policy.Vetoes()
	}
}

// continuesEarlier reports whether an undated "no swap" reaches back to the same
// provider's own "no swap" in the earlier revision. Together they cover the window.
func (r *round) continuesEarlier(e LookupEnded) bool {
	earlier := r.earlierSignal(e.Provider)
	if earlier == nil || earlier.Source != SourceLive && earlier.Source != SourceCached || e.Answer == nil || !e.Answer.Swap.Clean {
		return false
	}
	facts := answerIn(earlier)
	// A provider looks at some time during the call, so allow for both calls' length.
	gap := e.Answer.AskedAt.Add(e.Answer.Latency).Sub(earlier.AsOf) + laneSlack
	return (facts.Known &^ facts.Bad).Has(fusion.SIMSwap) && gap <= e.Answer.Swap.Period
}

// seeCached takes in the cached bad news of the providers that have yet to answer.
func (r *round) seeCached(now time.Time) {
	for _, c := range r.lookups {
		if !c.done {
			r.seen |= r.badNewsIn(now, r.provider(c.Provider).Cached).facts
		}
	}
}

// coveredByFallback gives the facts for which a provider is heard through its
// fallback. A fallback that has a weight speaks only for itself.
func (r *round) coveredByFallback(provider string) fusion.Facts {
	for _, l := range r.legs {
		if l.Name != provider || r.weighted(l.Fallback) {
			continue
		}
		if fallback := r.lookup(l.Fallback); fallback != nil {
			return fallback.facts.Known
		}
	}
	return 0
}

// denies reports whether a veto that was seen settles the verification.
func (r *round) denies() bool {
	for fact := range r.seen.Each() {
		if r.policy.Veto[fact] == fusion.Deny {
			return true
		}
	}
	return false
}
