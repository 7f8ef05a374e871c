package when

import (
	"strings"
	"testing"
	"time"
)

// Already the 21st in its own zone, and still the 20th in UTC.
var now = time.Date(2026, 3, 21, 1, 30, 0, 0, time.FixedZone("", 9*3600))

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"2026-03-15":                     "2026-03-15T00:00:00Z",
		" 15 March 2026 ":                "2026-03-15T00:00:00Z",
		"Mar 15, 2026":                   "2026-03-15T00:00:00Z",
		"2026-03-15T14:00:00Z":           "2026-03-15T14:00:00Z",
		"2026-03-15t14:00:00.123456z":    "2026-03-15T14:00:00.123456Z",
		"2026-03-15T14:00:00+05:30":      "2026-03-15T08:30:00Z",
		"2026-03-15 14:00 UTC":           "2026-03-15T14:00:00Z",
		"2026-03-15 14:00:00 -0800":      "2026-03-15T22:00:00Z",
		"2026-03-15T14:00:00.000000001Z": "2026-03-15T14:00:00.000000001Z",
		"now":                            "2026-03-20T16:30:00Z",
		"today":                          "2026-03-20T00:00:00Z",
		"Yesterday":                      "2026-03-19T00:00:00Z",
		"24h":                            "2026-03-19T16:30:00Z",
		"-90m":                           "2026-03-20T15:00:00Z",
		"1d12h ago":                      "2026-03-19T04:30:00Z",
		"2w":                             "2026-03-06T16:30:00Z",
	} {
		got, _, err := span(text, now)
		if err != nil || got.Format(time.RFC3339Nano) != want {
			t.Errorf("span(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"03/04/2026":           "either order",
		"3.4.26":               "either order",
		"2026-03-15 14:00":     "time zone",
		"2026-03-15T14:00:00":  "time zone",
		"2026-03-15 14:00 CST": "not a time",
		"24":                   "unit",
		"0":                    "unit",
		"2026-02-30":           "not a time",
		"March 15":             "not a time",
		"+1h":                  "not a time",
		"1M":                   "not a time", // a month or a minute
		"9999999d":             "not a time",
		"":                     "not a time",
	} {
		if got, _, err := span(text, now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("span(%q) = %v, %v; want an error with %q", text, got, err, want)
		}
	}
}

func TestRange(t *testing.T) {
	start, end, err := Range("2026-03-15", "2026-03-15", now)
	if err != nil || end.Sub(start) != day {
		t.Errorf("one date twice = %v to %v, %v; want that day", start, end, err)
	}
	if start, end, err = Range("", "", now); err != nil || !start.IsZero() || !end.IsZero() {
		t.Errorf("no limits = %v to %v, %v", start, end, err)
	}
	if _, _, err = Range("1h", "2h", now); err == nil {
		t.Error("a range that ends before it starts was accepted")
	}
}

func FuzzInstant(f *testing.F) {
	f.Add("2025-06-07T10:09:10.5+02:00")
	f.Add("2025-06-07 10:09 +0200 CEST")
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := Instant(text)
		if want, err := time.Parse(time.RFC3339, text); err == nil && (!ok || !got.Equal(want)) {
			t.Fatalf("got %v, %v; RFC 3339 reads %v", got, ok, want)
		}
	})
}
