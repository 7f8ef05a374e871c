package verification

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

// Why a revision was made.
const (
	CauseRequest    = "request"
	CauseRecheck    = "recheck"
	CauseLateAnswer = "late_answer"
	CauseOperator   = "operator"
	CauseExpired    = "expired"
)

// Where a signal's answer came from.
const (
	SourceLive     = "live"
	SourceCached   = "cached"
	SourceFallback = "fallback"
	SourceStale    = "stale"
	SourceNone     = "none"
)

// Revision is one revision of a verdict. It is never changed once it is stored.
type Revision struct {
	streams.Verdict
	// Grounds are the decision table's.
	Grounds fusion.Grounds
	// Unstated is for the store to keep beside a first revision. It is not read back.
	Unstated *Unstated
	// JSON is the bytes that every reader gets. The store sets it.
	JSON []byte
}

// Stamp gives t as verdicts state it: in UTC, to the millisecond.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// Same tells a revision from a rival that was given the same number. Two runs of an
// order share its deadline, so the time alone does not tell them apart.
func (r *Revision) Same(other *Revision) bool {
	return r.Revision == other.Revision && r.Cause == other.Cause && r.Decision == other.Decision && r.DecidedAt.Equal(other.DecidedAt) &&
		r.Final == other.Final && r.Status == other.Status && slices.Equal(r.Findings, other.Findings) && slices.Equal(r.Unheard, other.Unheard) &&
		slices.Equal(r.Rules, other.Rules)
}

func (r *Revision) decision() fusion.Decision { return fusion.Decision(r.Decision) }

func (r *Revision) findings() fusion.Facts { return factsNamed(r.Findings) }

func factsNamed(names []string) (facts fusion.Facts) {
	for _, name := range names {
		fact, _ := fusion.ParseFact(name) // one that a later release added has no meaning here
		facts |= fact
	}
	return facts
}

// answerIn reads back what a signal of a verdict knew.
func answerIn(s *streams.Signal) (a fusion.Answer) {
	for name, bad := range s.Facts {
		a.Set(factsNamed([]string{name}), bad)
	}
	return a
}
