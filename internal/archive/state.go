package archive

import (
	"cmp"
	"slices"
	"time"
)

// state is what the archive knows as a whole. Its times are places.
type state struct {
	Position []byte `json:"position"`
	// Place and Seq are the last event's.
	Place int64  `json:"place"`
	Seq   uint64 `json:"seq"`
	// Partial is set while Position is behind them, in the middle of a large erasure.
	Partial bool `json:"partial,omitempty"`
	// LostUntil ends the latest stretch of missing events.
	LostUntil int64 `json:"lost_until,omitempty"`
	// ErasedAgainFor ends the latest loss after which the ledger's erasures were applied again.
	ErasedAgainFor int64 `json:"erased_again_for,omitempty"`

	// ErasedUntil is the latest At of any tombstone. A request after it needs no look at them.
	ErasedUntil int64 `json:"erased_until,omitempty"`
	// EarlyUntil is the same for the requests that had feedback before their verdict.
	EarlyUntil int64 `json:"early_until,omitempty"`
	// Of the Erasures so far, the first Scrubbed have left the files.
	Erasures int64 `json:"erasures,omitempty"`
	Scrubbed int64 `json:"scrubbed,omitempty"`

	// Removed counts the verifications and tombstones removed since the indexes were compacted.
	Removed          int64 `json:"removed,omitempty"`
	IndexesCompacted int64 `json:"indexes_compacted,omitempty"`
}

// advance gives the next event its place. Counting the sequence numbers in between
// keeps the place the same in an archive that could not decode one of them.
func (s *state) advance(seq uint64, at time.Time) {
	step := int64(1)
	if seq > s.Seq {
		step = int64(seq - s.Seq)
	}
	s.Place, s.Seq = max(nanos(at), s.Place+step), seq
}

// tenantState is what the archive knows of one tenant.
type tenantState struct {
	Verifications int64 `json:"verifications"`
	// Swept is how far expiry has got. A record up to there is kept only for the sake
	// of a later revision.
	Swept int64 `json:"swept,omitempty"`
	// Dropped is the last revision that retention or MaxVerdicts took.
	Dropped int64 `json:"dropped,omitempty"`
	// Unreclaimed counts the dropped verifications that may still be in the files.
	Unreclaimed int64 `json:"unreclaimed,omitempty"`
	// Noted is set once any of its verifications has had a note.
	Noted bool `json:"noted,omitempty"`
	// Delays are in order, and cover each first revision that was not stored within
	// searchSlack of when it was decided. A search by time looks further there.
	Delays []interval `json:"delays,omitempty"`
}

type interval struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

const (
	searchSlack = int64(2 * time.Second)
	maxDelays   = 16
)

func (t *tenantState) addDelay(decided, place int64) {
	delay := interval{min(decided, place), max(decided, place)}
	if delay.To-delay.From <= searchSlack {
		return
	}
	// A new slice, since the old one is still the archive's until the batch is committed.
	delays := make([]interval, 0, len(t.Delays)+1)
	for _, d := range t.Delays {
		if d.To < delay.From || d.From > delay.To {
			delays = append(delays, d)
		} else {
			delay = interval{min(d.From, delay.From), max(d.To, delay.To)}
		}
	}
	delays = append(delays, delay)
	slices.SortFunc(delays, func(a, b interval) int { return cmp.Compare(a.From, b.From) })
	if len(delays) > maxDelays {
		shortest := 0
		for i := range len(delays) - 1 {
			if delays[i+1].To-delays[i].From < delays[shortest+1].To-delays[shortest].From {
				shortest = i
			}
		}
		delays[shortest].To = delays[shortest+1].To
		delays = slices.Delete(delays, shortest+1, shortest+2)
	}
	t.Delays = delays
}

// around gives the places between which first revisions may lie on the wrong side
// of a time, going by when they were decided.
func (t *tenantState) around(at time.Time) interval {
	n := nanos(at)
	near := interval{max(n-searchSlack, 0), n + searchSlack}
	for _, d := range t.Delays {
		if d.From <= n && n <= d.To {
			near = interval{min(near.From, d.From), max(near.To, d.To)}
		}
	}
	return near
}
