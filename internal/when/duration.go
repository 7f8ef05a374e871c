package when

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// maxDuration is far beyond any use, and keeps later arithmetic from overflowing.
const maxDuration = 3650 * day

// Duration reads Go's durations, and days before them: 7d, 1d12h.
func Duration(text string) (time.Duration, error) {
	count, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		count, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	days, daysErr := strconv.ParseUint(count, 10, 16)
	d, err := time.ParseDuration(rest)
	switch {
	case err != nil || daysErr != nil:
		return 0, errors.New("must be a duration with its unit, such as 500ms, 30s, 5m, 24h or 7d")
	case d < 0:
		return 0, errors.New("must not be negative")
	case d > maxDuration || time.Duration(days) > (maxDuration-d)/day:
		return 0, fmt.Errorf("must be at most %dd", maxDuration/day)
	}
	return time.Duration(days)*day + d, nil
}
