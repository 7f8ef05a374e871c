// Package retryafter reads HTTP's Retry-After header (RFC 9110, section 10.2.3).
package retryafter

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Parse returns the wait that a header's value asks for, in seconds or as a
// date, cut to limit. A value that is empty, malformed or in the past gives zero.
func Parse(value string, now time.Time, limit time.Duration) time.Duration {
	value = strings.TrimSpace(value)
	// A number out of range parses as the largest of 32 bits, which still fits a Duration.
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, limit)
	}
	if date, err := http.ParseTime(value); err == nil {
		return min(max(date.Sub(now), 0), limit)
	}
	return 0
}
