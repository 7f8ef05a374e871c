package retryafter

import (
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"": 0, "soon": 0, "-5": 0, "1.5": 0, "7": 7 * time.Second, " 7 ": 7 * time.Second, "86400": time.Hour, "99999999999999999999999": time.Hour,
		"Fri, 02 Jan 2026 03:05:05 GMT": time.Minute, "Thu, 01 Jan 2026 00:00:00 GMT": 0, "Sat, 02 Jan 2027 00:00:00 GMT": time.Hour,
	} {
		if got := Parse(text, now, time.Hour); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}
