package backtest

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/when"
)

// recording is what history shows of one verification, whatever the config was.
type recording struct {
	*history.Past
	*verdict // the first
	verification.Unstated
	tenant string
	later  []*verdict
	// received is when the request came, and started when its first call was made.
	received, started time.Time
	lookups           []lookup
}

// lookup is one provider's part in the first verdict.
type lookup struct {
	provider string
	// answer and stale are nil if it gave none, or the cache had none.
	answer, stale *signal
	// reason is empty for a call that has no answer because it was still running.
	reason verification.Reason
	after  time.Duration

	asked, hidden, rejected fusion.Facts
	// late is set if it was still running, even if a later revision has its answer.
	late bool
	// cacheRead is set if the verdict would have used a stale answer of this provider's.
	cacheRead bool
}

func (c *lookup) cached() bool { return c.answer != nil && c.answer.LatencyMS == nil }

func readRecording(tenant string, past *history.Past) (r *recording, err error) {
	first := &past.Revisions[0]
	r = &recording{Past: past, tenant: tenant, received: first.Received, lookups: make([]lookup, 0, 3)}
	if r.verdict, err = decodeVerdict(first.JSON); err != nil {
		return nil, err
	}
	if first.Unstated != "" {
		if err := json.Unmarshal([]byte(first.Unstated), &r.Unstated); err != nil {
			return nil, err
		}
	}
	r.SwapWindow = cmp.Or(r.SwapWindow, verification.UsualSwapWindow)
	for _, revision := range past.Revisions[1:] {
		v, err := decodeVerdict(revision.JSON)
		if err != nil {
			return nil, err
		}
		r.later = append(r.later, v)
	}
	r.readSignals()
	r.readGaps()
	r.readLateAnswers()
	return r, nil
}

func (r *recording) lookup(provider string) *lookup {
	for i := range r.lookups {
		if r.lookups[i].provider == provider {
			return &r.lookups[i]
		}
	}
	return nil
}

// add gives a pointer that is good until the next add.
func (r *recording) add(provider string) *lookup {
	if c := r.lookup(provider); c != nil {
		return c
	}
	r.lookups = append(r.lookups, lookup{provider: provider})
	return &r.lookups[len(r.lookups)-1]
}

func (r *recording) readSignals() {
	var firstCall time.Time
	for i := range r.Signals {
		firstCall = when.Earliest(firstCall, r.Signals[i].began())
	}
	r.started = r.received.Add(millis(r.QueuedMS))
	if r.QueuedMS == 0 && firstCall.After(r.started) {
		r.started = firstCall
	}
	for i := range r.Signals {
		switch s := &r.Signals[i]; s.Source {
		case verification.SourceLive, verification.SourceCached:
			r.noteAnswer(s.Provider, s).reason = s.Reason
		case verification.SourceFallback:
			if c := r.lookup(s.Via); c == nil || c.answer == nil {
				r.noteAnswer(s.Via, s)
			}
		case verification.SourceStale:
			r.add(s.Provider).stale = s
		default:
			if s.Reason != verification.ReasonNotNeeded {
				r.add(s.Provider).cacheRead = true
			}
		}
	}
}

func (r *recording) noteAnswer(provider string, s *signal) *lookup {
	c := r.add(provider)
	c.answer, c.asked = s, s.Facts.Known
	if s.LatencyMS != nil {
		c.after = millis(*s.LatencyMS)
	} else {
		c.after = max(s.AsOf.Sub(r.started), 0) // it shared another request's call
	}
	return c
}

func (r *recording) readGaps() {
	for _, gap := range r.Gaps {
		c := r.add(gap.Provider)
		c.asked, c.hidden, c.rejected = gap.Facts()
		if c.answer == nil {
			c.reason, c.after, c.late = gap.Reason, millis(gap.AfterMS), gap.Reason == ""
		}
	}
}

// readLateAnswers finds the calls that outlasted the wait and then made a revision.
// A clean late answer makes none, so it is not kept.
func (r *recording) readLateAnswers() {
	for _, v := range r.later {
		for i := range v.Signals {
			s := &v.Signals[i]
			c := r.lookup(s.Provider)
			if c != nil && c.late && c.answer == nil && s.Source == verification.SourceLive && s.Reason == "" &&
				s.LatencyMS != nil && s.began().Before(r.DecidedAt) {
				c.answer, c.after = s, max(millis(*s.LatencyMS), c.after+2*time.Millisecond)
			}
		}
	}
}

// recorded says what the call would do if a plan asked it about these facts.
func (r *recording) recorded(c *lookup, o *verification.Order, sees fusion.Facts, timeout time.Duration) verification.Recorded {
	ended := func(reason verification.Reason, a *verification.Answer, after time.Duration) verification.Recorded {
		return verification.Recorded{After: after, Ended: &verification.LookupEnded{Provider: c.provider, Reason: reason, Answer: a, Shared: a != nil && c.cached()}}
	}
	switch {
	case c.cached() && (o.Plan.ReuseFor == 0 || r.started.Sub(c.answer.AsOf) > o.Plan.ReuseFor):
		return verification.Recorded{}
	case !c.cached() && c.after > timeout:
		return ended(verification.ReasonTimeout, nil, timeout)
	case c.answer == nil && c.reason == "":
		return verification.Recorded{After: c.after}
	case c.answer == nil && c.reason == verification.ReasonTimeout && c.after < timeout-timeout/20: // it would now be given longer
		return verification.Recorded{After: c.after}
	case c.answer == nil && c.reason != verification.ReasonNoData:
		return ended(c.reason, nil, c.after)
	case sees&^c.asked != 0:
		return verification.Recorded{}
	case c.answer == nil:
		return ended(c.reason, nil, c.after)
	}
	a, known := r.answerIn(c.answer, o, c.asked&^sees)
	if !known {
		return verification.Recorded{}
	}
	a.Missing, a.Rejected = c.hidden&sees, c.rejected&sees
	if a.Missing|a.Rejected == 0 {
		return ended("", a, c.after)
	}
	return ended(c.reason, a, c.after)
}

// wholeWindow is the period of a "no swap" that is known to cover whatever it is asked about.
const wholeWindow = 100 * 365 * 24 * time.Hour

// answerIn reads a signal back as an answer to the order, less the facts that it no
// longer buys. It is not known if that needs a question about another swap window.
func (r *recording) answerIn(s *signal, o *verification.Order, dropped fusion.Facts) (_ *verification.Answer, known bool) {
	told := fusion.Answer{Known: s.Facts.Known &^ dropped, Bad: s.Facts.Bad &^ dropped}
	a := &verification.Answer{
		Facts:   fusion.Answer{Known: told.Known &^ fusion.SIMSwap, Bad: told.Bad &^ fusion.SIMSwap},
		Carrier: r.Carrier, LineType: r.LineType, Asked: told.Known, SwapWindow: o.Plan.SwapWindow, LastVerified: o.LastVerified, AskedAt: s.AsOf,
	}
	if s.LatencyMS != nil {
		a.AskedAt, a.Latency = s.began(), millis(*s.LatencyMS)
	}
	swapped := told.Bad.Has(fusion.SIMSwap)
	switch {
	case !told.Known.Has(fusion.SIMSwap):
	case swapped && (s.SwappedAt.IsZero() || s.SwappedAt.Before(r.received.Add(-r.SwapWindow))): // no date, or one of an older change
		a.Swap = fusion.Swap{At: s.SwappedAt, Swapped: true, Period: 1}
		return a, o.Plan.SwapWindow >= r.SwapWindow
	case s.SwappedAt.IsZero():
		a.Swap = fusion.Swap{Clean: true, Period: wholeWindow}
		return a, o.Plan.SwapWindow <= r.SwapWindow
	default:
		a.Swap.At = s.SwappedAt
	}
	return a, true
}

// outcome is the latest feedback's, or empty.
func (r *recording) outcome() string {
	if len(r.Feedback) == 0 {
		return ""
	}
	return r.Feedback[len(r.Feedback)-1].Outcome
}

// lateVeto gives the first revision that was vetoed, unless that is the first of all.
func (r *recording) lateVeto() *verdict {
	if i := slices.IndexFunc(r.later, func(v *verdict) bool { return v.Status == fusion.Vetoed }); i >= 0 && r.Status != fusion.Vetoed {
		return r.later[i]
	}
	return nil
}
