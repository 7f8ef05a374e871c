package health

import (
	"slices"
	"time"
)

// failingNumbers are the different numbers that have failed since the latest
// answer. Background calls ask about one number for hours, so their failures reach
// the streak rule only through these.
type failingNumbers struct {
	Tags     []uint32  `json:"tags"` // no more than it takes to open the breaker
	TagKeyID uint32    `json:"tag_key,omitempty"`
	Since    time.Time `json:"since"`
}

// numbersToOpen is at least two, so that retries of one number never open a breaker.
func (r Rules) numbersToOpen() int { return max(2, r.StreakFailures) }

func (f *failingNumbers) add(now time.Time, rules Rules, o Outcome) {
	// Under another tag key, the same numbers would look like new ones.
	if len(f.Tags) == 0 || f.TagKeyID != o.TagKeyID {
		*f = failingNumbers{TagKeyID: o.TagKeyID, Since: now}
	}
	if len(f.Tags) < rules.numbersToOpen() && !slices.Contains(f.Tags, o.Tag) {
		f.Tags = append(f.Tags, o.Tag)
	}
}

// byNumberOnly reports whether a failure is left out of the breaker's Streak.
func (o Outcome) byNumberOnly() bool { return o.Background && o.Tag != 0 }

func (b *breaker) countStreak(now time.Time, rules Rules, o Outcome) {
	if o.Result == Good {
		b.Streak, b.StreakSince, b.Failing = 0, time.Time{}, failingNumbers{}
		return
	}
	if o.Tag != 0 {
		b.Failing.add(now, rules, o)
	}
	if o.byNumberOnly() {
		return
	}
	if b.Streak++; b.Streak == 1 {
		b.StreakSince = now
	}
}

// streakTripped applies the streak rule once o is counted. A failure that is
// left out of the Streak does not make it last longer either.
func (b *breaker) streakTripped(now time.Time, rules Rules, o Outcome) bool {
	calls := !o.byNumberOnly() && b.Streak >= rules.StreakFailures && now.Sub(b.StreakSince) >= rules.StreakLasting
	numbers := len(b.Failing.Tags) >= rules.numbersToOpen() && now.Sub(b.Failing.Since) >= rules.StreakLasting
	return rules.StreakFailures > 0 && (calls || numbers)
}
