package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
)

// lookBack is how far before a range the start of an incident is sought.
const lookBack = 24 * time.Hour

// Timeline is what went wrong in a time range.
type Timeline struct {
	From      time.Time   `json:"from,omitzero"`
	To        time.Time   `json:"to,omitzero"`
	Incidents []*Incident `json:"incidents"`
	// Verdicts counts every degraded verdict of the range once, whether it
	// belongs to several incidents or to none.
	Verdicts Verdicts   `json:"verdicts"`
	Shedding []Shedding `json:"shedding"`
	Gaps     []GapAt    `json:"gaps"`
	// SwapOutages are those that ended in the range. Their counts are of all tenants.
	SwapOutages []records.SwapOutage `json:"swap_outages"`
	Unheard     []*Unheard           `json:"unheard"`
	Erasures    []ErasureAt          `json:"erasures,omitempty"`
}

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

// Shedding is one finished episode of refusing requests for overload.
type Shedding struct {
	Process    string           `json:"process"`
	Since      time.Time        `json:"since"`
	DurationMS int64            `json:"duration_ms"`
	Shed       map[string]int64 `json:"shed"`
}

// Unheard counts the verifications that gave up on a provider in one country.
type Unheard struct {
	Provider string `json:"provider"`
	Country  string `json:"country"`
	Count    int64  `json:"count"`
	// From is the start of the first minute in which any did, and To the end of the last.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// ErasureAt is an erasure, which may have ended holds and follow-ups.
type ErasureAt struct {
	At time.Time `json:"at"`
	records.Erasure
}

// GapAt is a gap in the log, which may hide any of the above.
type GapAt struct {
	Index int64     `json:"index"`
	At    time.Time `json:"at"`
	records.Gap
}

type breakerKey struct{ provider, country string }

type timelineBuilder struct {
	Timeline
	query   Query
	latest  map[breakerKey]*Incident
	misses  map[breakerKey][]*miss
	holds   map[verificationKey]counts
	unheard map[breakerKey]*Unheard
	vetoes  vetoes
}

// NewTimeline gathers the incidents that overlap q's range, for its providers
// and countries. It counts the verdicts of q's tenants within the range.
func NewTimeline(ctx context.Context, log *audit.Log, q Query) (Timeline, error) {
	b := timelineBuilder{
		Timeline: Timeline{
			From: q.From, To: q.To, Incidents: []*Incident{}, Shedding: []Shedding{}, Gaps: []GapAt{},
			SwapOutages: []records.SwapOutage{}, Unheard: []*Unheard{},
		},
		query: q, latest: map[breakerKey]*Incident{}, misses: map[breakerKey][]*miss{}, holds: map[verificationKey]counts{},
		unheard: map[breakerKey]*Unheard{}, vetoes: vetoes{ids: map[string]bool{}, histories: map[verificationKey]*vetoHistory{}},
	}
	lookedTo := q.To
	if !q.To.IsZero() {
		lookedTo = q.To.Add(lookAhead)
	}
	if err := scan(ctx, log, q.From, lookedTo, b.vetoes.find); err != nil {
		return Timeline{}, err
	}
	if !q.From.IsZero() {
		if err := scan(ctx, log, q.From.Add(-lookBack), q.From, b.addBeforeRange); err != nil {
			return Timeline{}, err
		}
		b.Incidents = slices.DeleteFunc(b.Incidents, func(i *Incident) bool { return !i.ClosedAt.IsZero() })
	}
	if err := scan(ctx, log, q.From, q.To, b.add); err != nil {
		return Timeline{}, err
	}
	if !q.To.IsZero() && len(b.vetoes.histories) > 0 {
		if err := scan(ctx, log, q.To, lookedTo, b.addAfterRange); err != nil {
			return Timeline{}, err
		}
	}
	if err := b.addGapAfterRange(log); err != nil {
		return Timeline{}, err
	}
	end := time.Now()
	if !q.To.IsZero() && q.To.Before(end) {
		end = q.To
	}
	for _, i := range b.Incidents {
		i.DurationMS = max(cmp.Or(i.ClosedAt, end).Sub(i.OpenedAt).Milliseconds(), 0)
	}
	return b.Timeline, nil
}

// DropShared takes out what the query's tenants do not narrow: the figures of the
// whole fleet's traffic, and what operators wrote, which may be about anybody.
func (t *Timeline) DropShared() {
	t.Shedding, t.SwapOutages = []Shedding{}, []records.SwapOutage{}
	for _, i := range t.Incidents {
		if !i.BeganEarlier {
			i.Why = records.BriefWhy(health.Cause(i.Cause))
		}
		for n, e := range i.Events {
			if e.Type == records.TypeTransition {
				i.Events[n].Summary = fmt.Sprintf("%s -> %s: %s", e.From, e.To, records.BriefWhy(health.Cause(e.Cause)))
			}
		}
	}
}

// addGapAfterRange looks one record further: a gap has the time of the first
// record after the loss, which may have begun within the range.
func (b *timelineBuilder) addGapAfterRange(log *audit.Log) error {
	if b.To.IsZero() {
		return nil
	}
	for line, err := range log.Records(b.To, time.Time{}) {
		if err != nil || record(line).recordType() != records.TypeGap {
			return err
		}
		var g records.Gap
		if err := record(line).decode(&g); err != nil || g.Cause == records.GapUnreadable || !g.After.Before(b.To) {
			return err
		}
		return b.add(line)
	}
	return nil
}

func (b *timelineBuilder) add(r record) (err error) {
	switch r.recordType() {
	case records.TypeVerdict:
		var v verdict
		if err = r.decode(&v); err == nil {
			b.addVerdict(v)
		}
	case records.TypeUnheard:
		var u records.Unheard
		if err = r.decode(&u); err == nil {
			b.addUnheard(u)
		}
	case records.TypeSwapOutage:
		var o records.SwapOutage
		if err = r.decode(&o); err == nil && b.query.matchesCountry(o.Country) {
			b.SwapOutages = append(b.SwapOutages, o)
		}
	case records.TypeErasure:
		var e struct {
			header
			records.Erasure
		}
		if err = r.decode(&e); err == nil && matches(b.query.Tenants, e.Tenant) {
			b.Erasures = append(b.Erasures, ErasureAt{At: e.OccurredAt, Erasure: e.Erasure})
		}
	case records.TypeSheddingEnded:
		var s Shedding
		err = r.decode(&s)
		b.Shedding = append(b.Shedding, s)
	case records.TypeGap:
		var g struct {
			header
			records.Gap
		}
		err = r.decode(&g)
		b.Gaps = append(b.Gaps, GapAt{Index: g.Index, At: g.Time, Gap: g.Gap})
	default:
		err = b.addBreakerRecord(r)
	}
	return err
}

func (b *timelineBuilder) addUnheard(r records.Unheard) {
	key := breakerKey{r.Provider, r.Country}
	if !b.wants(key) || !matches(b.query.Tenants, r.Tenant) {
		return
	}
	u := b.unheard[key]
	if u == nil {
		u = &Unheard{Provider: r.Provider, Country: r.Country, From: r.Minute}
		b.unheard[key], b.Unheard = u, append(b.Unheard, u)
	}
	u.Count += r.Count
	if r.Minute.Before(u.From) {
		u.From = r.Minute
	}
	if end := r.Minute.Add(time.Minute); end.After(u.To) {
		u.To = end
	}
}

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
