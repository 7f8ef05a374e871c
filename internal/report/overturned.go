package report

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verification"
)

const (
	// lookAhead is how far after a range the vetoes of its allows are sought.
	lookAhead = 24 * time.Hour
	// aftermath is how long after an incident a veto is put down to it, when the
	// log lacks the allow that would say. It is the default of follow_up.
	aftermath = time.Hour
)

// vetoes are the verifications that a late veto ended. A first pass over the log
// finds them, so that memory grows with the vetoes and not with the allows.
type vetoes struct {
	// ids are as the log spells them, so that other verdicts need no decoding.
	ids       map[string]bool
	histories map[verificationKey]*vetoHistory
}

// vetoHistory is what the log says of such a verification so far.
type vetoHistory struct {
	// begun is set once its first verdict is seen, in the range or outside it.
	begun   bool
	allowed bool
	// where is empty if the query leaves it out, or its overturned allow is counted already.
	where counts
}

func lateVeto(v verdict) bool {
	return v.Revision > 1 && v.Status == string(fusion.Vetoed) && (v.Cause == verification.CauseLateAnswer || v.Cause == verification.CauseRecheck)
}

func (x *vetoes) find(r record) error {
	if r.recordType() != records.TypeVerdict || !bytes.Contains(r, []byte(`"`+fusion.Vetoed+`"`)) {
		return nil
	}
	var v verdict
	err := r.decode(&v)
	if err == nil && lateVeto(v) {
		x.ids[string(r.rawID())], x.histories[verificationKey{v.Tenant, v.ID}] = true, &vetoHistory{}
	}
	return err
}

// outside reads a verdict from outside the range. It returns nil unless a late
// veto ended that verification, and leaves one that begins there uncounted.
func (x *vetoes) outside(r record) (*vetoHistory, verdict, error) {
	var v verdict
	if r.recordType() != records.TypeVerdict || !x.ids[string(r.rawID())] {
		return nil, v, nil
	}
	err := r.decode(&v)
	h := x.histories[verificationKey{v.Tenant, v.ID}]
	if h != nil && v.Revision <= 1 {
		*h = vetoHistory{begun: true}
	}
	return h, v, err
}

func (b *timelineBuilder) addBeforeRange(r record) error {
	if _, _, err := b.vetoes.outside(r); err != nil {
		return err
	}
	return b.addBreakerRecord(r)
}

func (b *timelineBuilder) addAfterRange(r record) error {
	h, v, err := b.vetoes.outside(r)
	if err == nil && h != nil && h.begun && v.Revision > 1 {
		b.revise(v)
	}
	return err
}

// remember keeps where a first verdict was counted, if a late veto will follow it.
func (b *timelineBuilder) remember(v verdict, where counts) {
	h := b.vetoes.histories[verificationKey{v.Tenant, v.ID}]
	if h == nil {
		return
	}
	if len(where.counted) == 0 {
		// It was not degraded: a call was still running, for instance.
		lacked := slices.Clone(v.Unheard)
		for _, s := range v.Signals {
			if s.Source == "none" && s.Reason != "no_data" && s.Reason != "not_needed" {
				lacked = append(lacked, s.Provider)
			}
		}
		where = b.countsFor(v, lacked, 0)
	}
	*h = vetoHistory{begun: true, allowed: v.Decision == string(fusion.Allow), where: where}
}

// revise counts a revision if it overturns an allow. Released fusers do not set
// Overturned, so their vetoes are paired with an earlier revision.
func (b *timelineBuilder) revise(v verdict) {
	h := b.vetoes.histories[verificationKey{v.Tenant, v.ID}]
	if h == nil {
		return
	}
	if !lateVeto(v) || !h.allowed && !v.Overturned {
		h.allowed = h.allowed || v.Decision == string(fusion.Allow)
		return
	}
	if !h.begun {
		var reporters []string
		for _, s := range v.Signals {
			if len(s.Findings) > 0 {
				reporters = append(reporters, s.Provider)
			}
		}
		h.where = b.countsFor(v, reporters, aftermath)
	}
	h.where.each(func(v *Verdicts) { v.Overturned++ })
	for _, m := range h.where.misses {
		if m.incident == nil {
			m.overturned++
		}
	}
	*h = vetoHistory{begun: true}
}

// countsFor finds the counts for a verdict that is not among the degraded ones: the
// whole range's, and those of the providers' incidents that are under way or
// closed at most this long ago.
func (b *timelineBuilder) countsFor(v verdict, providers []string, ago time.Duration) (where counts) {
	slices.Sort(providers)
	providers = slices.DeleteFunc(slices.Compact(providers), func(p string) bool { return !matches(b.query.Providers, p) })
	if !matches(b.query.Tenants, v.Tenant) || !b.query.matchesCountry(v.Country) || len(b.query.Providers) > 0 && len(providers) == 0 {
		return where
	}
	where.counted = []*Verdicts{&b.Verdicts}
	for _, provider := range providers {
		var nearest *Incident
		end := func(i *Incident) time.Time { return cmp.Or(i.ClosedAt, v.OccurredAt) }
		for _, country := range []string{v.Country, anyCountry} {
			i := b.latest[breakerKey{provider, country}]
			if i != nil && v.OccurredAt.Sub(end(i)) <= ago && (nearest == nil || end(i).After(end(nearest))) {
				nearest = i
			}
		}
		if nearest != nil {
			where.counted = append(where.counted, &nearest.Verdicts)
		}
	}
	return where
}
