package verification

import (
	"cmp"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

// signal is what a leg has so far: the part that is fused, and what the verdict says of it.
type signal struct {
	fusion.Signal
	source    string
	reason    Reason
	retryAt   time.Time
	swappedAt time.Time
	asOf      time.Time
	latencyMS *int64
}

func (s *signal) use(source string, a *Answer, facts fusion.Answer) {
	s.source, s.Stale = source, source == SourceStale
	s.Answer, s.Carrier, s.LineType = facts, a.Carrier, a.LineType
	s.swappedAt, s.asOf = a.Swap.At.UTC(), Stamp(a.AskedAt.Add(a.Latency))
}

func (s *signal) useCall(source string, c *lookup) {
	s.use(source, c.Answer, c.facts)
	if !c.cached {
		s.latencyMS = new(c.Answer.Latency.Milliseconds())
	}
}

// keep adds the bad news that the signal's answer does not know of.
func (s *signal) keep(news badNews) {
	bad := news.facts &^ s.Answer.Known
	s.Answer.Set(bad, true)
	if bad.Has(fusion.SIMSwap) {
		s.swappedAt = news.swappedAt.UTC()
	}
}

// standIn is keep for a signal that may have no answer. The news is then its stale answer.
func (s *signal) standIn(news badNews, asOf time.Time) {
	s.keep(news)
	if s.source == SourceNone && !s.Answer.Empty() {
		s.source, s.Stale, s.asOf = SourceStale, true, asOf
	}
}

// signal walks a leg's chain. Only unavailability moves down it. It reports false
// for a provider that neither this round nor the earlier revision has asked.
func (r *round) signal(now time.Time, l *leg, mayBeStale bool) (s signal, asked bool) {
	s = signal{Signal: fusion.Signal{Provider: l.Name, Weight: l.Weight, CarrierWeights: l.Carriers}, source: SourceNone}
	earlier, p := r.earlierSignal(l.Name), r.lookup(l.Name)
	switch {
	case earlier != nil && !r.full && (p == nil || !p.answered()):
		r.restore(&s, earlier)
		if fallback := r.lookup(l.Fallback); s.Unavailable && s.Answer.Empty() && fallback != nil && fallback.answered() {
			s.useCall(SourceFallback, fallback)
			s.Via = l.Fallback
		}
		return s, true
	case p == nil:
		s.reason, s.Skipped = ReasonNotNeeded, true
		return s, r.staged
	}

	s.reason, s.Hidden = p.reason(), p.hidden()
	s.Unavailable, s.Unheard = s.Hidden != 0 || p.unavailable(), p.unheard()&^r.coveredByFallback(l.Name)
	cached := r.provider(l.Name).Cached
	switch {
	case p.cached:
		s.useCall(SourceCached, p)
	case p.answered():
		s.useCall(SourceLive, p)
	case !p.unavailable():
	case l.fallback != nil && l.fallback.answered():
		s.useCall(SourceFallback, l.fallback)
		s.Via = l.Fallback
	case l.fallback != nil && !l.fallback.unavailable(): // "no data" is an answer too
	case mayBeStale:
		if a := cached.latest(now, r.order.Plan.MaxStale); a != nil && !r.factsIn(a).Empty() {
			s.use(SourceStale, a, r.factsIn(a))
		}
	}
	if p.unavailable() {
		s.retryAt = p.RetryAt
	}
	if !s.Answer.Empty() {
		s.keep(r.badNewsIn(now, cached))
	}
	s.standIn(badNews{facts: p.badBefore}, Stamp(p.endedBefore))
	// A recheck must not release a hold because the provider that found a fault is now away.
	if earlier != nil && (s.Unavailable || !s.Answer.Empty()) {
		s.standIn(badNews{answerIn(earlier).Bad, earlier.SwappedAt}, earlier.AsOf)
	}
	return s, true
}

func (r *round) earlierSignal(provider string) *streams.Signal {
	if r.earlier == nil {
		return nil
	}
	if i := slices.IndexFunc(r.earlier.Signals, func(s streams.Signal) bool { return s.Provider == provider }); i >= 0 {
		return &r.earlier.Signals[i]
	}
	return nil
}

// restore reads a signal back from the earlier revision.
func (r *round) restore(s *signal, from *streams.Signal) {
	s.source, s.reason, s.retryAt = from.Source, Reason(from.Reason), from.RetryAt
	s.swappedAt, s.asOf, s.latencyMS = from.SwappedAt, from.AsOf, from.LatencyMS
	s.Answer, s.Via, s.Stale = answerIn(from), from.Via, from.Source == SourceStale
	s.Carrier, s.LineType = r.earlier.Carrier, r.earlier.LineType
	s.Skipped = s.reason == ReasonNotNeeded
	if s.Unavailable = s.reason.Outage(); s.Unavailable {
		s.Hidden = r.provider(s.Provider).Sees
	}
	if slices.Contains(r.earlier.Unheard, s.Provider) {
		s.Unheard = r.provider(s.Provider).Sees
	}
	if s.source == SourceLive {
		s.Hidden &^= s.Answer.Known
		s.Unheard &^= s.Answer.Known
	}
}

// describe gives the signal as a verdict states it.
func (s *signal) describe(share fusion.Share) streams.Signal {
	out := streams.Signal{Provider: s.Provider, Source: s.source, Via: s.Via, Weight: share.Weight, Reason: string(s.reason), RetryAt: Stamp(s.retryAt)}
	if s.Answer.Empty() {
		out.Reason = string(cmp.Or(s.reason, ReasonUnavailable))
		return out
	}
	out.Score, out.SwappedAt, out.AsOf, out.LatencyMS = new(share.Score), s.swappedAt, s.asOf, s.latencyMS
	out.Facts = make(map[string]bool, 8)
	for fact := range s.Answer.Known.Each() {
		out.Facts[fact.String()] = s.Answer.Bad.Has(fact)
	}
	return out
}
