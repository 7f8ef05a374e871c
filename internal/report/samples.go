package report

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/records"
)

// harmless facts are true of many honest numbers, so reporting one is no alarm.
const harmless = fusion.Ported | fusion.Roaming

// sample is one verification with what its tenant later said of it.
type sample struct {
	decidedAt        time.Time // zero until a verdict is seen
	country, carrier string
	outcome          string
	answers          []answer
}

type answer struct {
	provider string
	alarm    bool
}

// eachSample joins feedback to verdicts. Feedback may come at any later time,
// and the last word counts. It reads the log twice, so that memory grows only
// with the feedback.
func eachSample(ctx context.Context, log *audit.Log, q Query, use func(*sample)) error {
	samples := map[verificationKey]*sample{}
	err := scan(ctx, log, q.From, time.Time{}, func(r record) error {
		if r.recordType() != records.TypeFeedback {
			return nil
		}
		var f records.Feedback
		err := r.decode(&f)
		if matches(q.Tenants, f.Tenant) {
			samples[verificationKey{f.Tenant, f.ID}] = &sample{}
		}
		return err
	})
	if err != nil || len(samples) == 0 {
		return err
	}

	err = scan(ctx, log, q.From, time.Time{}, func(r record) error {
		switch r.recordType() {
		case records.TypeFeedback:
			var f records.Feedback
			err := r.decode(&f)
			if s := samples[verificationKey{f.Tenant, f.ID}]; s != nil {
				s.outcome = f.Outcome
			}
			return err
		case records.TypeVerdict:
			var v verdict
			err := r.decode(&v)
			if s := samples[verificationKey{v.Tenant, v.ID}]; s != nil {
				s.add(v, use)
			}
			return err
		}
		return nil
	})
	for _, s := range samples {
		if s.outcome != "" {
			use(s)
		}
	}
	return err
}

// add takes a revision's answers. An id can be used again once its verdict has
// expired; the sample so far then goes to finished.
func (s *sample) add(v verdict, finished func(*sample)) {
	if v.Revision == 1 && !s.decidedAt.IsZero() {
		if s.outcome != "" {
			finished(s)
		}
		*s = sample{}
	}
	if s.decidedAt.IsZero() {
		s.decidedAt, s.country = v.Time, v.Country
	}
	s.carrier = cmp.Or(s.carrier, v.Carrier)
	for _, signal := range v.Signals {
		// A fallback's answer is another provider's, and a stale one is old news.
		own := signal.Source == "live" || signal.Source == "cached"
		if own && !slices.ContainsFunc(s.answers, func(a answer) bool { return a.provider == signal.Provider }) {
			s.answers = append(s.answers, answer{signal.Provider, slices.ContainsFunc(signal.Findings, isAlarm)})
		}
	}
}

func isAlarm(finding string) bool {
	fact, _ := fusion.ParseFact(finding) // one that a later release added is not harmless
	return !harmless.Has(fact)
}
