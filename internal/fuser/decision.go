package fuser

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/streams"
)

// Where a signal's answer came from.
const (
	sourceLive     = "live"
	sourceCached   = "cached"
	sourceFallback = "fallback"
	sourceStale    = "stale"
	sourceNone     = "none"
)

// outcome is where a leg has got to.
type outcome struct {
	source  string
	reading *reading
	reason  string
	retryAt time.Time
	// hidden are the facts that an outage kept from the provider itself.
	hidden      fusion.Facts
	unavailable bool
}

// outcome walks the chain: live, fallback, stale, nothing. Only unavailability
// moves down it, and a call that is still running counts as unavailable.
func (q *inquiry) outcome(l *leg, mayBeStale bool) outcome {
	if l.reused != nil {
		return outcome{source: sourceCached, reading: l.reused}
	}
	p := l.primary
	switch {
	case p.answered():
		return outcome{source: sourceLive, reading: p.reading, reason: p.reason, hidden: p.reading.missing, unavailable: p.reading.missing != 0}
	case !p.unavailable():
		return outcome{source: sourceNone, reason: p.reason}
	}

	o := outcome{source: sourceNone, hidden: p.sees, unavailable: true}
	switch {
	case p.done:
		o.reason, o.retryAt = p.reason, p.retryAt
	case p.seated.Load():
		o.reason = reasonTimeout
	default:
		o.reason = reasonBulkheadFull
	}
	switch {
	case l.fallback != nil && l.fallback.answered():
		o.source, o.reading = sourceFallback, l.fallback.reading
	case l.fallback != nil && !l.fallback.unavailable(): // "no data" is an answer too
	case mayBeStale:
		if o.reading = q.cached(l.Name, q.order.Plan.MaxStale); o.reading != nil {
			o.source = sourceStale
		}
	}
	return o
}

func (q *inquiry) signal(l *leg, o outcome) fusion.Signal {
	s := fusion.Signal{
		Provider: l.Name, Weight: l.Weight, CarrierWeights: l.Carriers,
		Stale: o.source == sourceStale, Unavailable: o.unavailable, Hidden: o.hidden,
	}
	if o.reading != nil {
		s.Answer, s.Carrier, s.LineType = q.answerOf(o.reading), o.reading.carrier, o.reading.lineType
	}
	if o.source == sourceFallback {
		s.Via = l.Fallback
	}
	return s
}

// decision is a verdict that has no revision or cause yet.
type decision struct {
	streams.Verdict
	// waitingFor are the providers whose return calls for a recheck.
	waitingFor []string
}

var noMetadata = json.RawMessage("{}")

// conclude fuses what is in hand.
func (q *inquiry) conclude() decision {
	o := q.order
	outcomes, signals := make([]outcome, len(q.legs)), make([]fusion.Signal, len(q.legs))
	for i := range q.legs {
		outcomes[i] = q.outcome(&q.legs[i], true)
		signals[i] = q.signal(&q.legs[i], outcomes[i])
	}
	r := fusion.Fuse(q.policy, signals, q.seen)

	d := decision{Verdict: streams.Verdict{
		ID: o.ID, Tenant: o.Tenant, Phone: o.Phone, Country: o.Country, Feature: o.Plan.Feature, Class: o.Class.String(),
		Status: string(r.Status), Score: r.Score, Coverage: r.Coverage, Confidence: r.Confidence, Degraded: r.Degraded,
		Findings: r.Findings.Names(), Unknown: r.Unknown.Names(), Carrier: r.Carrier, LineType: r.LineType,
		Metadata: o.Metadata, DecidedAt: verdicts.Now(), Signals: make([]streams.Signal, len(q.legs)),
	}}
	if o.LastVerified.IsZero() {
		d.Unknown = (r.Unknown &^ fusion.Reassigned).Names()
	}
	if d.Metadata == nil {
		d.Metadata = noMetadata
	}
	var waitingFor []string
	for i, l := range q.legs {
		d.Signals[i] = describe(&signals[i], outcomes[i], r.Shares[i])
		if r.Recheck && outcomes[i].unavailable {
			waitingFor = append(waitingFor, l.Name)
			if l.fallback != nil && l.fallback.unavailable() {
				waitingFor = append(waitingFor, l.Fallback)
			}
		}
	}
	d.settle(o, r.Decision, waitingFor)
	return d
}

// settle sets the decision and what follows from it.
func (d *decision) settle(o *verdicts.Order, decided fusion.Decision, waitingFor []string) {
	d.Decision, d.waitingFor, d.HeldUntil = string(decided), waitingFor, time.Time{}
	switch decided {
	case fusion.Hold:
		d.HeldUntil = holds.Expiry(o)
	case fusion.Deny:
		d.waitingFor = nil
	}
	d.Final = decided != fusion.Hold && len(d.waitingFor) == 0
}

func describe(s *fusion.Signal, o outcome, share fusion.Share) streams.Signal {
	out := streams.Signal{Provider: s.Provider, Source: o.source, Via: s.Via, Weight: share.Weight, Reason: o.reason, RetryAt: verdicts.Stamp(o.retryAt)}
	if o.reading == nil {
		out.Reason = cmp.Or(out.Reason, reasonUnavailable)
		return out
	}
	out.Score, out.SwappedAt, out.AsOf = new(share.Score), o.reading.swap.At.UTC(), verdicts.Stamp(o.reading.askedAt.Add(o.reading.latency))
	if o.source == sourceLive || o.source == sourceFallback {
		out.LatencyMS = new(o.reading.latency.Milliseconds())
	}
	out.Facts = make(map[string]bool, 8)
	for fact := range s.Answer.Known.Each() {
		out.Facts[fact.String()] = s.Answer.Bad.Has(fact)
	}
	return out
}
