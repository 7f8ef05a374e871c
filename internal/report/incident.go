package report

import (
	"cmp"
	"errors"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
)

// Incident is one breaker's way from closed to closed again.
type Incident struct {
	Provider string `json:"provider"`
	Country  string `json:"country"`
	Cause    string `json:"cause"`
	Why      string `json:"why"`
	Drill    bool   `json:"drill,omitempty"`
	// OpenedAt is only the first sign of the incident if BeganEarlier is set.
	OpenedAt     time.Time `json:"opened_at"`
	BeganEarlier bool      `json:"began_earlier,omitempty"`
	// ClosedAt is absent if the breaker had not closed when the range ended.
	ClosedAt   time.Time `json:"closed_at,omitzero"`
	DurationMS int64     `json:"duration_ms"`
	Probes     int       `json:"probes"`
	Events     []Event   `json:"events"`
	// Verdicts are those that lacked the provider, from a minute before it opened.
	Verdicts Verdicts `json:"verdicts"`
}

// Event is a transition or a probe within an incident.
type Event struct {
	// Index is that of its record in the log.
	Index int64     `json:"index"`
	At    time.Time `json:"at"`
	Type  string    `json:"type"`
	// From, To and Cause are a transition's; Result and LatencyMS a probe's.
	From      string `json:"from,omitempty"`
	To        string `json:"to,omitempty"`
	Cause     string `json:"cause,omitempty"`
	Result    string `json:"result,omitempty"`
	LatencyMS int64  `json:"latency_ms,omitempty"`
	Summary   string `json:"summary"`
}

type breakerKey struct{ provider, country string }

func (b *timelineBuilder) addBreakerRecord(r record) error {
	var at header
	switch r.recordType() {
	case records.TypeTransition:
		var t records.Transition
		if err := errors.Join(r.decode(&at), r.decode(&t)); err != nil {
			return err
		}
		b.addTransition(at, t)
	case records.TypeProbe:
		var p records.Probe
		if err := errors.Join(r.decode(&at), r.decode(&p)); err != nil {
			return err
		}
		b.addProbe(at, p)
	}
	return nil
}

func (b *timelineBuilder) wants(key breakerKey) bool {
	return matches(b.query.Providers, key.provider) && b.query.matchesCountry(key.country)
}

// ongoing returns the key's unfinished incident, or nil.
func (b *timelineBuilder) ongoing(key breakerKey) *Incident {
	if i := b.latest[key]; i != nil && i.ClosedAt.IsZero() {
		return i
	}
	return nil
}

// begin starts an incident whose opening has not been seen.
func (b *timelineBuilder) begin(key breakerKey, at time.Time) *Incident {
	i := &Incident{
		Provider: key.provider, Country: key.country, OpenedAt: at, Events: []Event{},
		BeganEarlier: true, Why: "it opened earlier",
	}
	b.latest[key], b.Incidents = i, append(b.Incidents, i)
	return i
}

func (b *timelineBuilder) addTransition(at header, t records.Transition) {
	key := breakerKey{t.Provider, t.Country}
	if !b.wants(key) || t.From == health.Closed && t.To == health.Closed {
		return
	}
	i := b.ongoing(key)
	if i != nil && t.From == health.Closed {
		i.ClosedAt = at.OccurredAt // the record of its closing was lost, so this is the latest that it can have been
	}
	if i == nil || t.From == health.Closed {
		i = b.begin(key, at.OccurredAt)
		if t.From == health.Closed {
			i.BeganEarlier, i.Why, i.Cause = false, t.Why(), string(t.Cause)
			b.claimMisses(key, i, at.Time)
		}
	}
	i.Cause, i.Drill = cmp.Or(i.Cause, string(t.Origin)), i.Drill || t.Drill
	i.Events = append(i.Events, Event{
		Index: at.Index, At: at.OccurredAt, Type: records.TypeTransition,
		From: string(t.From), To: string(t.To), Cause: string(t.Cause), Summary: describeTransition(t),
	})
	if t.To != health.Closed {
		return
	}
	i.ClosedAt = at.OccurredAt
	for _, other := range b.latest {
		// A country's incident that only verdicts showed may really have been the whole provider's, so it ends too.
		if key == (breakerKey{other.Provider, anyCountry}) && len(other.Events) == 0 {
			other.ClosedAt = cmp.Or(other.ClosedAt, i.ClosedAt)
		}
	}
}

func (b *timelineBuilder) addProbe(at header, p records.Probe) {
	key := breakerKey{p.Provider, p.Country}
	if !b.wants(key) {
		return
	}
	i := b.ongoing(key)
	if i == nil {
		i = b.begin(key, at.OccurredAt)
	}
	i.Probes++
	i.Events = append(i.Events, Event{
		Index: at.Index, At: at.OccurredAt, Type: records.TypeProbe,
		Result: string(p.Result), LatencyMS: p.LatencyMS, Summary: describeProbe(p),
	})
}
