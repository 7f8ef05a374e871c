package report

import (
	"cmp"
	"context"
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
