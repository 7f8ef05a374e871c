package unheard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/when"
)

const (
	// recountEvery is the least time between two conditions that differ only in
	// their counts. Each is a record in the audit log.
	recountEvery = 30 * time.Second
	// maxNamed is how many countries a summary names. The details have the rest.
	maxNamed = 5
)

// raised is what a tally remembers of the last condition that it raised.
type raised struct {
	At        time.Time `json:"at,omitzero"`
	Count     int64     `json:"count,omitempty"`
	Severity  string    `json:"severity,omitempty"`
	Countries []string  `json:"countries,omitempty"`
}

// raise returns c if it is to be raised now, and otherwise nil. count is the sum
// of the counts in its text.
func (last *raised) raise(now time.Time, c records.Condition, count int64) *records.Condition {
	same := c.Firing && c.Severity == last.Severity && slices.Equal(c.Countries, last.Countries)
	if same && (count == last.Count || now.Sub(last.At) < recountEvery) {
		return nil
	}
	// CountedAt must always rise, even if the last was set by a fuser whose clock is ahead.
	c.CountedAt = when.Latest(now, last.At.Add(time.Millisecond)).UTC()
	*last = raised{c.CountedAt, count, c.Severity, c.Countries}
	return &c
}

func list(countries []string) string {
	if more := len(countries) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(countries[:maxNamed], ", "), more)
	}
	return strings.Join(countries, ", ")
}

func verifications(n int64) string {
	if n == 1 {
		return "1 verification"
	}
	return fmt.Sprintf("%d verifications", n)
}

func timeOfDay(t time.Time) string { return t.UTC().Format("15:04 MST") }
