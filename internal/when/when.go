// Package when reads times as people write them on a command line or in a
// query: a date, RFC 3339, or an age such as 24h. It refuses what could mean
// two instants. Dates are days in UTC, so a command means the same everywhere.
// It also picks the earlier or the later of two times.
package when

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day     = 24 * time.Hour
	maxDays = 100_000 // keeps an age inside time.Duration
	forms   = "write a date (2026-03-15), a time with its zone (2026-03-15T14:00:00Z) or an age (24h, 7d)"
)

var (
	dateLayouts  = []string{time.DateOnly, "2006/01/02", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}
	clockLayouts = []string{"2006-01-02T15:04:05", "2006-01-02T15:04"}
	zoneLayouts  = []string{"Z07:00", "Z0700", "Z07"}

	daysFirst   = regexp.MustCompile(`^(\d+(?:\.\d+)?)([dw])(.*)$`)
	numericDate = regexp.MustCompile(`^\d{1,2}[-/.]\d{1,2}([-/.]\d{2,4})?\b`)
	// Java and Go print the zone's name after its offset.
	zoneName   = regexp.MustCompile(`(\d|Z)\[[^]]+\]$|( [+-]\d{4}) [A-Z]{3,5}$`)
	bareNumber = regexp.MustCompile(`^\d+$`)
)

// Range reads the two ends of a period that includes start and excludes end, in UTC.
// An empty text gives the zero time, for "no limit". A date as the end takes
// in that whole day, so the same date twice is one day.
func Range(from, to string, now time.Time) (start, end time.Time, err error) {
	if from != "" {
		if start, _, err = span(from, now); err != nil {
			return time.Time{}, time.Time{}, fmt.Errorf("from: %w", err)
		}
	}
	if to == "" {
		return start, time.Time{}, nil
	}
	if _, end, err = span(to, now); err != nil {
		return time.Time{}, time.Time{}, fmt.Errorf("to: %w", err)
	}
	if !end.After(start) {
		return time.Time{}, time.Time{}, fmt.Errorf("from (%s) is not before to (%s)",
			start.Format(time.RFC3339), end.Format(time.RFC3339))
	}
	return start, end, nil
}

// span returns where the named period starts and ends. Only a date has a length.
func span(text string, now time.Time) (start, end time.Time, err error) {
	now = now.UTC()
	plain := strings.ToLower(strings.Join(strings.Fields(text), " "))
	if plain == "now" {
		return now, now, nil
	}
	if t, ok := date(plain, now); ok {
		return t, t.Add(day), nil
	}
	if t, ok := Instant(plain); ok {
		return t, t, nil
	}
	// An age keeps its case: 1M could be a month or a minute.
	if d, ok := age(strings.TrimSpace(text)); ok {
		return now.Add(-d), now.Add(-d), nil
	}
	return time.Time{}, time.Time{}, fmt.Errorf("%q %w", text, refusal(plain))
}

func date(text string, now time.Time) (time.Time, bool) {
	switch text {
	case "today":
		return now.Truncate(day), true
	case "yesterday":
		return now.Truncate(day).Add(-day), true
	}
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, strings.ReplaceAll(text, ",", "")); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// Instant reads a time with its zone: RFC 3339, and the near misses that
// languages and databases print, such as an offset with no colon.
func Instant(text string) (time.Time, bool) {
	text = zoneName.ReplaceAllString(strings.ToUpper(strings.TrimSpace(text)), "$1$2")
	if len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == ' ' {
		text = strings.Replace(text, " ", "T", 1)
	}
	text = strings.NewReplacer("UTC+", "+", "UTC-", "-", "GMT+", "+", "GMT-", "-", "UTC", "Z", "GMT", "Z", " ", "").Replace(text)
	for _, clock := range clockLayouts {
		for _, zone := range zoneLayouts {
			if t, err := time.Parse(clock+zone, text); err == nil {
				return t.UTC(), true
			}
		}
	}
	return time.Time{}, false
}

// age reads a Go duration, which may start with days or weeks.
func age(text string) (time.Duration, bool) {
	text = strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")
	var days float64
	if m := daysFirst.FindStringSubmatch(text); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
		if m[2] == "w" {
			days *= 7
		}
		if text = m[3]; text == "" {
			text = "0s"
		}
	}
	rest, err := time.ParseDuration(text)
	if err != nil || text == "0" || text[0] == '+' || rest < 0 || days+rest.Hours()/24 > maxDays {
		return 0, false
	}
	return time.Duration(days*float64(day)) + rest, true
}

func refusal(text string) error {
	if _, ok := Instant(text + "z"); ok {
		return errors.New("is ambiguous without a time zone: add Z for UTC, or an offset such as +01:00")
	}
	switch {
	case numericDate.MatchString(text):
		return errors.New("is ambiguous, since day and month could be in either order: " + forms)
	case bareNumber.MatchString(text):
		return errors.New("is ambiguous without a unit: " + forms)
	default:
		return errors.New("is not a time: " + forms)
	}
}
