package replay

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/records"
)

// whatIf runs two machines over one stream: one as it ran, and from the start
// of the period a copy with other rules. It does no I/O.
//
// While the two agree about a breaker, the copy gets its entries unchanged,
// so the same rules give the same transitions. Once they differ, each recorded
// call is put to the copy as if it had asked when the call began.
type whatIf struct {
	recorded, replayed *health.Machine
	candidate          health.Settings
	from               time.Time
	byKey              map[health.Key]*Breaker
	out                Result
}

func newWhatIf(recorded *health.Machine, candidate health.Settings, from time.Time) *whatIf {
	w := &whatIf{recorded: recorded, candidate: candidate, from: from, byKey: map[health.Key]*Breaker{}}
	w.note("Calls that were never made cannot be replayed. While a breaker was really open, nobody knows how the provider would have answered.")
	return w
}

func (w *whatIf) note(text string) {
	if !slices.Contains(w.out.Notes, text) {
		w.out.Notes = append(w.out.Notes, text)
	}
}

func (w *whatIf) apply(seq uint64, at time.Time, e breakers.Entry) error {
	if w.replayed == nil {
		if at.Before(w.from) {
			w.recorded.Advance(seq, at)
			e.ApplyTo(w.recorded)
			w.recorded.Drain()
			return nil
		}
		if err := w.fork(at); err != nil {
			return err
		}
	}
	w.out.To = at
	w.recorded.Advance(seq, at)
	w.replayed.Advance(seq, at)
	switch {
	case e.Report != nil:
		for _, o := range e.Report.Observations {
			w.observe(at, o.Outcome)
		}
	case e.Settings != nil:
		if was := w.recorded.Settings(); len(was.Providers) > 0 && !maps.Equal(was.Providers, e.Settings.Providers) {
			w.note("The breaker settings changed during this period. The recorded side follows each change, and the replayed side keeps the given config throughout.")
		}
		w.recorded.Configure(*e.Settings)
		w.configure()
	default:
		if e.Claim == nil || w.agree(e.Claim.Key) {
			e.ApplyTo(w.replayed)
		}
		e.ApplyTo(w.recorded)
	}
	w.collect()
	return nil
}

func (w *whatIf) fork(at time.Time) error {
	snapshot, err := json.Marshal(w.recorded)
	if err != nil {
		return err
	}
	w.replayed, w.out.From = &health.Machine{}, at
	if err := json.Unmarshal(snapshot, w.replayed); err != nil {
		return err
	}
	w.configure()
	for _, key := range w.recorded.Keys() {
		if w.recorded.Last(key).To != health.Closed {
			w.breaker(key).listed = true
		}
	}
	return nil
}

// configure gives the candidate's rules to the providers that were really in use.
// It keeps the recorded rules version, so that an unchanged config gives the
// recorded transitions.
func (w *whatIf) configure() {
	s := health.Settings{Default: w.candidate.Default, Providers: map[string]health.Rules{}, Version: w.recorded.Settings().Version}
	for name := range w.recorded.Settings().Providers {
		s.Providers[name] = w.candidate.For(name)
		if _, given := w.candidate.Providers[name]; !given {
			w.note("The given config has no " + name + ", so its calls were replayed under the top-level breaker section.")
		}
	}
	w.replayed.Configure(s)
}

func (w *whatIf) agree(key health.Key) bool {
	same := func(key health.Key) bool {
		a, b := w.recorded.Last(key), w.replayed.Last(key)
		return a.Generation == b.Generation && a.To == b.To && (a.Generation == 0 || a.At.Equal(b.At))
	}
	return same(key) && same(key.Whole())
}

func (w *whatIf) observe(ended time.Time, o health.Outcome) {
	agreed, b := w.agree(o.Key), w.breaker(o.Key)
	w.recorded.Observe(o)
	if s := w.recorded.Settings(); s.Version < breakers.RulesVersion && s.Default.Window > 0 {
		w.note("An older release judged some of these calls. Both sides apply the rules to them as it did.")
	}
	failed := o.Result == health.Failed || o.Result == health.AccountFault
	if o.Result != health.Inconclusive {
		w.out.Calls++
	}
	if failed {
		b.FailedCalls++
	}
	switch {
	case agreed:
		w.replayed.Observe(o)
	case o.Result == health.Inconclusive, w.wouldAllow(ended, o):
	case failed:
		b.SavedCalls, b.listed = b.SavedCalls+1, true
	default:
		b.LostAnswers, b.listed = b.LostAnswers+1, true
	}
}

// wouldAllow reports whether the replayed breakers would have let the call
// through, and if so gives them its outcome.
func (w *whatIf) wouldAllow(ended time.Time, o health.Outcome) bool {
	began := ended.Add(-o.Latency)
	var probed []*Breaker
	for _, key := range []health.Key{o.Key, o.Whole()} {
		last := w.replayed.Last(key)
		switch {
		case last.Generation == 0, key != o.Key && last.Spares(o.OwnCredentials):
		case began.Before(last.At):
			// It began under the state before, so its outcome comes too late to count.
			return last.From == health.Closed
		case last.To == health.Open, last.To == health.HalfOpen && began.Before(w.breaker(key).probedUntil):
			return false
		case last.To == health.HalfOpen:
			probed = append(probed, w.breaker(key))
		}
	}
	o.Generation, o.WholeGeneration = w.replayed.Last(o.Key).Generation, w.replayed.Last(o.Whole()).Generation
	if len(probed) > 0 {
		// The claim fails if a lease that was granted while both machines agreed
		// is still live. Then only the recorded probe, which names that lease, counts.
		claim := health.Claim{Key: o.Key, Lease: 1, For: time.Second, OwnCredentials: o.OwnCredentials}
		if w.replayed.Claim(claim) {
			o.Lease = claim.Lease
		} else if o.Lease == 0 {
			return false
		}
	}
	for _, b := range probed {
		b.probedUntil = ended
	}
	w.replayed.Observe(o)
	return true
}

func (w *whatIf) breaker(key health.Key) *Breaker {
	b := w.byKey[key]
	if b == nil {
		b = &Breaker{Key: key, Recorded: []Change{}, Replayed: []Change{}}
		w.byKey[key] = b
	}
	return b
}

func (w *whatIf) collect() {
	_, recorded := w.recorded.Drain()
	_, replayed := w.replayed.Drain()
	for _, t := range recorded {
		b := w.moved(t)
		b.Recorded = append(b.Recorded, changeOf(t))
	}
	for _, t := range replayed {
		b := w.moved(t)
		b.Replayed = append(b.Replayed, changeOf(t))
	}
}

func (w *whatIf) moved(t health.Transition) *Breaker {
	b := w.breaker(t.Key)
	b.listed = true
	b.endUnknown(t.At)
	if w.recorded.Last(t.Key).To == health.Open && w.replayed.Last(t.Key).To != health.Open {
		b.unknownSince = t.At
	}
	return b
}

func (b *Breaker) endUnknown(at time.Time) {
	if !b.unknownSince.IsZero() {
		b.unknown += max(at.Sub(b.unknownSince), 0)
		b.unknownSince = time.Time{}
	}
}

func changeOf(t health.Transition) Change {
	return Change{At: t.At, To: t.To, Cause: t.Cause, Why: records.TransitionOf(t).Why(), CooldownMS: t.Cooldown.Milliseconds()}
}

func (w *whatIf) result() *Result {
	w.out.Breakers = []Breaker{}
	for _, key := range slices.SortedFunc(maps.Keys(w.byKey), health.Key.Compare) {
		if b := w.byKey[key]; b.listed {
			b.endUnknown(w.out.To)
			b.UnknownMS = b.unknown.Milliseconds()
			w.out.Breakers = append(w.out.Breakers, *b)
		}
	}
	return &w.out
}
