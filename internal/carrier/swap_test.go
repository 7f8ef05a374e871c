package carrier

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

func TestDates(t *testing.T) {
	for want, texts := range map[string][]Text{
		"2026-03-04T08:05:00Z": {
			"2026-03-04T08:05:00Z", "2026-03-04T08:05:00.000+0000", "2026-03-04T08:05:00+00", "2026-03-04 08:05:00Z",
			"2026-03-04t08:05:00z", "2026-03-04T08:05Z", "2026-03-04T13:35+0530", "2026-03-04T03:05:00-05", "20260304T080500Z",
			" 2026/03/04 08:05:00 UTC ", "2026-03-04 09:05:00 +0100", "2026-03-04T09:05:00 GMT+01:00",
			"2026-03-04T09:05:00+01:00[Europe/Paris]", "1772611500", "1772611500000",
		},
		"2026-03-04T08:05:00.25Z":                {"2026-03-04 08:05:00,25+00"},
		"2026-03-04T20:05:00Z at most":           {"2026-03-04T08:05:00", "2026-03-04 08:05", "20260304080500"},
		"2026-03-05T11:59:59.999999999Z at most": {"2026-03-04", "20260304"},
		"2026-03-04T23:59:59.999999999Z at most": {"2026-03-04Z"},
		"unreadable": {
			"", "today", "0", "true", "{}", "04/03/2026", "2026-02-30", "2026-03-04T25:00:00Z", "2026-03-04 08:05:00 IST",
			"2026-03-04 08:05 PM", "2026-03", "-177261150", "0001-01-01T00:00:00Z", "0001-01-01T00:00:00",
			"1970-01-01T00:00:00Z", "1970-01-01", "1899-12-30 00:00:00", "0000000000", "0001-01-01T00:00:00+01:00",
		},
	} {
		for _, text := range texts {
			at, exact := text.latestTime()
			got := at.Format(time.RFC3339Nano)
			if !text.IsSwapDate() {
				got = "unreadable"
			} else if !exact {
				got += " at most"
			}
			if got != want {
				t.Errorf("%q is %s, want %s", text, got, want)
			}
		}
	}
}

func TestOnlyAnExactDateInThePastIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // it is 2000-01-01T00:00:00Z
		undated := fusion.Swap{Swapped: true}
		for report, want := range map[SwapReport]fusion.Swap{
			{Date: "1999-12-31T23:00:00+0000"}:  {At: time.Now().Add(-time.Hour).UTC()},
			{Date: "1999-12-31T23:00:00"}:       undated,
			{Date: "1999-12-30T12:00:00"}:       undated, // 36 hours ago in UTC, but 24 in the far west
			{Date: "1999-12-30T11:00:00"}:       {Clean: true, Period: 25 * time.Hour},
			{Date: "1999-12-30"}:                undated,
			{Date: "9999-12-31T23:59:59-05:00"}: undated,

			{Date: "1970-01-01T00:00:00Z", Swapped: True}:                      undated,
			{Date: "1999-12-20T12:00", Swapped: True, Period: 720 * time.Hour}: {Clean: true, Period: 264 * time.Hour},
			{Date: "1999-12-20T12:00", Swapped: True, Period: 48 * time.Hour}:  undated,
		} {
			var r Result
			if r.SetSwap(report, 24*time.Hour); r != (Result{Swap: want}) {
				t.Errorf("%+v gave %+v, want %+v", report, r, want)
			}
		}
	})
}

func TestAWindowTooLongSurvivesBesideAGoodPart(t *testing.T) {
	var line Result
	line.SetLineType(LineMobile)
	parts := Parts{SwapWindow: time.Hour}
	parts.Add(fusion.SIMSwap, Result{Class: BadRequest, WindowTooLong: true})
	parts.Add(fusion.VoIP, line)
	if r := parts.Result(); r.Class != Answered || !r.WindowTooLong || r.PartRejected != fusion.SIMSwap {
		t.Errorf("got %+v", r)
	}
}
