package batch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Summary counts a run's results.
type Summary struct {
	Rows, Errors int

	firstError Result
	began      time.Time
	decisions  map[string]int
	reused     int
	oldest     time.Time
}

// NewSummary starts a summary of a run that begins now.
func NewSummary() *Summary {
	now := time.Now().Truncate(time.Millisecond) // as fine as a verdict's time
	return &Summary{began: now, oldest: now, decisions: map[string]int{}}
}

// Add counts one result.
func (s *Summary) Add(result Result) {
	s.Rows++
	v := result.Verdict
	if v == nil {
		if s.Errors++; s.Errors == 1 {
			s.firstError = result
		}
		return
	}
	s.decisions[v.Decision]++
	if v.DecidedAt.Before(s.began) {
		s.reused++
	}
	if v.DecidedAt.Before(s.oldest) {
		s.oldest = v.DecidedAt
	}
}

func (s *Summary) String() string {
	parts := []string{count(s.Rows, "row")}
	for _, decision := range slices.Sorted(maps.Keys(s.decisions)) {
		parts = append(parts, fmt.Sprintf("%d %s", s.decisions[decision], decision))
	}
	text := strings.Join(append(parts, count(s.Errors, "error")), ", ") + "."
	if s.Errors > 0 {
		text += fmt.Sprintf("\nThe first error is on line %d: %s.", s.firstError.Row.Line, s.firstError.Problem.Detail)
	}
	if s.reused > 0 {
		text += fmt.Sprintf("\n%s came from an earlier run, the oldest decided at %s. To ask again, pass a new --run name.",
			count(s.reused, "verdict"), s.oldest.UTC().Format(time.RFC3339))
	}
	return text
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
