package verification

import (
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// stages is how far a first verdict has got through its providers' stages. A plan
// without any has one, of all its providers. A recheck asks everybody at once.
type stages struct {
	count, started int
	// end is when the stage that was last started has used its share of the deadline.
	end time.Time
}

func stagesOf(weighted []Weighted) stages {
	s := stages{count: 1}
	for i := range weighted {
		s.count = max(s.count, weighted[i].Stage+1)
	}
	return s
}

func (s *stages) left() bool { return s.started < s.count }

// startStage asks the next stage's providers.
func (m *Machine) startStage(now time.Time) {
	w, s := &m.wait, &m.wait.stages
	for i := range m.round.legs {
		if l := &m.round.legs[i]; l.Stage == s.started {
			l.primary, l.began = m.ask(now, l.Name), now
		}
	}
	s.started++
	s.end = earliest(w.deadline, now.Add(w.deadline.Sub(w.began)/time.Duration(s.count)))
	w.graceBegan = time.Time{}
}

// stageIsOver reports whether the next stage is due, if it is needed.
func (m *Machine) stageIsOver(now time.Time) bool {
	return !now.Before(m.wait.stages.end) || !slices.ContainsFunc(m.round.lookups, m.round.awaits)
}

// maySkip reports whether an ok on the answers in hand needs none of the providers
// that have yet to be asked. It is asked again after every answer, so a stage that
// was passed over is still started if a straggler spoils the ok.
func (r *round) maySkip(now time.Time, signals []signal, result *fusion.Result) bool {
	var settled fusion.Facts
	for i := range signals {
		s := &signals[i]
		if !result.Shares[i].CanClear || s.Stale {
			continue
		}
		// A later stage may name a carrier for which this answer counts for nothing.
		if result.Carrier == "" && slices.Contains(slices.Collect(maps.Values(s.CarrierWeights)), 0) {
			return false
		}
		settled |= s.Answer.Known
	}
	needed := (r.order.Plan.watched()|r.policy.Require|r.rules.facts())&^settled | r.policy.RequireAll
	return !slices.ContainsFunc(r.legs, func(l leg) bool {
		if l.primary != nil {
			return false
		}
		// Only the provider itself can take back bad news that the cache has from it.
		p := r.provider(l.Name)
		return p.Sees.Has(needed) || r.badNewsIn(now, p.Cached).facts != 0
	})
}
