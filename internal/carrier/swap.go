package carrier

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// SwapReport is what a vendor's response says about the SIM. Any field may be missing.
type SwapReport struct {
	Date Text // of the latest change
	// Swapped says whether there was a change within Period.
	Swapped Flag
	Period  time.Duration
}

// SetSwap records a vendor's report in the part that was asked about a swap
// within window. A date that cannot be read fails the part, since it may be
// recent, unless the vendor also says outright that there was a swap.
func (r *Result) SetSwap(report SwapReport, window time.Duration) {
	r.Swap = fusion.Swap{Swapped: report.Swapped == True, Clean: report.Swapped == False, Period: report.Period}
	if report.Date == "" {
		return
	}
	if !report.Date.IsSwapDate() {
		if !r.Swap.Swapped && (r.Class == "" || r.Class == NoData) {
			r.Class, r.Detail = Unavailable, "the date of the SIM swap cannot be read"
		}
		return
	}
	latest, exact := report.Date.latestTime()
	r.Swap.At = latest
	now := time.Now()
	if exact && !latest.After(now) {
		return
	}
	// Users see At as the time of the swap, so a guess or a time in the future
	// settles the window and is then dropped.
	if swapped, _ := r.Swap.Within(now, window); swapped {
		r.Swap = fusion.Swap{Swapped: true}
	} else {
		r.Swap = fusion.Swap{Clean: true, Period: now.Sub(latest)}
	}
}

// RequireSwap fails a part that has neither an error nor a word about a swap.
// A changed API looks like that, and must not pass for "no data".
func (r *Result) RequireSwap() {
	if r.Class == "" && !isStated(r.Swap) {
		r.Class, r.Detail = Unavailable, "the response says nothing about a SIM swap"
	}
}

// isStated is false for a Swap that holds at most a period.
func isStated(s fusion.Swap) bool { return s.Swapped || s.Clean || !s.At.IsZero() }

// westmostZone is assumed for a time with no zone. It gives the latest instant
// that the time could mean, so a recent swap never passes for an old one.
const westmostZone = "-12:00"

var looseTime = regexp.MustCompile(`^(\d{4})[-/]?(\d\d)[-/]?(\d\d)` + // the date
	`(?:[T ]?(\d\d):?(\d\d)(?::?(\d\d)([.,]\d+)?)?)?` + // the time of day
	` ?(Z|UTC|GMT)?(?:([+-]\d\d)(?::?(\d\d))?)?(?:\[[^]]+\])?$`) // the zone, and Java's name for it

// firstSIM is before any SIM was issued. An earlier date, such as the start of
// Unix time, is a field that was never filled in.
var firstSIM = time.Date(1991, time.January, 1, 0, 0, 0, 0, time.UTC)

// IsSwapDate reports whether SetSwap can read the text as a date.
func (t Text) IsSwapDate() bool {
	at, _ := t.latestTime()
	return !at.Before(firstSIM)
}

// latestTime reads RFC 3339, its many near misses, and Unix seconds or
// milliseconds. Without a zone or a time of day, it gives the latest instant
// that the text could mean, and exact is false. Anything else, such as a date
// whose day and month could be either way round, is the zero time.
func (t Text) latestTime() (at time.Time, exact bool) {
	if at, err := time.Parse(time.RFC3339, string(t)); err == nil {
		return at.UTC(), true
	}
	if count, err := strconv.ParseInt(string(t), 10, 64); err == nil && t.digits() {
		switch len(t) {
		case len("1700000000"):
			return time.Unix(count, 0).UTC(), true
		case len("1700000000000"):
			return time.UnixMilli(count).UTC(), true
		}
	}
	m := looseTime.FindStringSubmatch(strings.TrimSpace(t.Upper()))
	if m == nil {
		return time.Time{}, false
	}
	date, clock, zone := m[1]+"-"+m[2]+"-"+m[3], "23:59:59.999999999", westmostZone
	hasClock, hasZone := m[4] != "", m[8] != "" || m[9] != ""
	if hasClock {
		clock = m[4] + ":" + m[5] + ":" + cmp.Or(m[6], "00") + m[7]
	}
	if hasZone {
		zone = cmp.Or(m[9], "+00") + ":" + cmp.Or(m[10], "00")
	}
	at, err := time.Parse(time.RFC3339, date+"T"+clock+zone)
	if err != nil {
		return time.Time{}, false
	}
	return at.UTC(), hasClock && hasZone
}

// MaxSwapPeriod is the furthest back that Vonage and CAMARA check for a swap.
const MaxSwapPeriod = 2400 * time.Hour

// SwapPeriod is the whole number of hours to ask about for a window: rounded
// up, and within the vendors' limits. A "no swap" is for this period and not
// for the window, which may be longer.
func SwapPeriod(window time.Duration) time.Duration {
	window = min(max(window, time.Hour), MaxSwapPeriod)
	return (window + time.Hour - 1).Truncate(time.Hour)
}
