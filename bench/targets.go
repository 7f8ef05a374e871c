package main

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/lanes"
)

// These judge the targets that several scenarios have.

var insideSLO = under(ms(load.SLO))

func (b *bench) judgeGoodput(label string, s load.Stats, capacity, least float64) {
	b.judge(label+", goodput", percent(s.Goodput/capacity), atLeast(percent(least))).beside("%.0f of %.0f a second", s.Goodput, capacity)
}

// judgeWhole leaves out of the count a verdict whose provider was too slow for it.
func (b *bench) judgeWhole(label string, s load.Stats, least float64) {
	b.judge(label+", verdicts whole but for calls that outlast the wait", percent(1-s.Lost), atLeast(percent(least))).
		beside("%v whole in all", percent(s.Whole))
}

// judgeShed counts a request that failed as one that was shed.
func (b *bench) judgeShed(label string, s load.Selection, want target) {
	stats := s.Stats()
	b.judge(label+", shed or failed", percent(stats.Shed+float64(stats.Failed)/float64(stats.Scheduled)), want).
		beside("%d requests, %d failed, %v of verdicts whole", stats.Scheduled, stats.Failed, percent(stats.Whole))
}

func (b *bench) judgeP0(label string, s load.Selection) {
	b.judgeShed(label+", P0", s.Class(lanes.P0), atMost(percent(0)))
}

// judgeSettles checks the P99 from a time on. The second after that time is
// judged alone too, or a long calm would hide it.
func (b *bench) judgeSettles(label string, flood load.Selection, within time.Duration) {
	settled := flood.After(within)
	next, rest := settled.First(time.Second).Stats(), settled.Stats()
	b.judge(fmt.Sprintf("%s, P99 after %s", label, within), ms(max(next.P99, rest.P99)), insideSLO).
		beside("%v until then, %v in the next second, %v from then on", ms(flood.First(within).Stats().P99), ms(next.P99), ms(rest.P99))
}

// judgeRecovery takes the calm that follows a flood.
func (b *bench) judgeRecovery(label string, calm load.Selection, within time.Duration) {
	b.judge(label+", from its end to the last request shed", seconds(calm.Stats().LastShed), atMost(seconds(within)))
}
