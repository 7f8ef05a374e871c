// Package condition finds the moments at which a condition starts and ends, so
// that each is raised once, however often its cause is looked at.
//
// It does no I/O and takes the time as an argument. It is apart from package
// alerts so that raising a condition does not link what sends the alert.
package condition

import (
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/records"
)

// Tracker follows one condition. The zero value is not firing. It is stored as
// part of the health snapshot, and is not safe for concurrent use.
type Tracker struct {
	Firing bool `json:"firing,omitempty"`
	// Since is when the condition last started.
	Since time.Time `json:"since,omitzero"`

	// pendingSince is the first of an unbroken run of observations that
	// contradict Firing, and zero if the latest one agreed with it.
	pendingSince time.Time
}

// Observe notes whether the condition's cause is present. Firing changes once
// the observations have contradicted it for wait without a break, and at is then
// the time of the first of them.
func (t *Tracker) Observe(now time.Time, present bool, wait time.Duration) (at time.Time, changed bool) {
	if present == t.Firing {
		t.pendingSince = time.Time{}
		return time.Time{}, false
	}
	if t.pendingSince.IsZero() {
		t.pendingSince = now
	}
	if now.Sub(t.pendingSince) < wait {
		return time.Time{}, false
	}
	at, t.pendingSince = t.pendingSince, time.Time{}
	t.Firing = present
	if present {
		t.Since = at
	}
	return at, true
}

// Set is the conditions that are firing at one moment, by key. It is for those
// whose subjects come and go, such as endpoints: one that is no longer listed
// has ended.
type Set map[string]records.Condition

// Add includes c if it is firing.
func (s Set) Add(c records.Condition) {
	if c.Firing {
		s[c.Key] = c
	}
}

// ChangesTo returns what to raise when s is followed by next: the starts, then
// the ends, each in the order of their keys.
func (s Set) ChangesTo(next Set) (changes []records.Condition) {
	for _, key := range slices.Sorted(maps.Keys(next)) {
		if !s[key].Firing {
			changes = append(changes, next[key])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if !next[key].Firing {
			ended := s[key]
			ended.Firing = false
			changes = append(changes, ended)
		}
	}
	return changes
}
