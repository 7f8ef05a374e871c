package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/backtest"
)

// backtestPolicy has the features of the archives' verdicts, and buys what those did.
const backtestPolicy = `features:
  default:
    packages: {twilio: [sim_swap, line_type_intelligence], vonage: [sim_swap, original_carrier]}
    stages: [[hlr], [twilio], [vonage]]
    rules:
      - {name: roaming, when: "facts.roaming", decision: step_up}
      - {name: big-payout, when: "swapped_within('24h') && has(metadata.amount) && metadata.amount > 1000", decision: hold}
%s
  login: {}
  signup: {}
  payout: {posture: closed}
`

// backtest tests all of each archive under stages, rules and prices.
func (b *bench) backtest() {
	sizes := each(b.verdicts, 2_000_000, 20_000_000)
	archiveOf, cleanUp := b.fillArchives(sizes)
	defer cleanUp()
	var peaks []float64
	for i, count := range sizes {
		what := func(figure string) string { return fmt.Sprintf("%d verdicts, %s", count, figure) }
		setup := b.setup(fastSeats, fast)
		setup.Archive = archiveOf(count)
		r := b.start(setup)
		var alone historyTimes
		must(alone.take(b.ctx, r, count, b.pause(3*time.Second)))
		before := b.residentMB(r)

		setup.Priced, setup.YAML = true, fmt.Sprintf(backtestPolicy, "")
		run := b.timeBacktest(r, setup, count)
		b.judge(what("a back-test, for each million"), run.perMillion(), under(seconds(30*time.Second))).
			beside("%v in all; %d changed", seconds(run.took), run.Changed)
		b.judge(what("left out or unknowable"), count-run.Verdicts+run.Unknowable, atMost(0))
		b.judge(what("P99 of a look-up by id meanwhile"), ms(load.Percentile(run.lookUps, 99)), insideSLO).
			beside("%v before it", ms(load.Percentile(alone.lookUps, 99)))
		b.judge(what("peak MB resident"), ratio(run.peakMB), under(ratio(400))).beside("%.0f before it", before)
		if peaks = append(peaks, run.peakMB); i == 0 {
			setup.YAML = fmt.Sprintf(backtestPolicy, `      - {name: burst, when: "checks_within('1h') > 3", decision: step_up}`)
			run = b.timeBacktest(r, setup, count)
			b.note("%s: %v for each million, peak %.0f MB", what("with a rule on history too"), run.perMillion(), run.peakMB)
		}
	}
	b.judge("peak resident memory, the most over the least", ratio(slices.Max(peaks)/slices.Min(peaks)), atMost(ratio(1.2)))
}

type backtestRun struct {
	backtest.Result
	historyTimes
	took   time.Duration
	peakMB float64
}

func (r *backtestRun) perMillion() seconds {
	return seconds(float64(r.took) * 1e6 / float64(r.Verdicts))
}

// timeBacktest runs the command, and meanwhile looks verdicts up and samples the memory.
func (b *bench) timeBacktest(r *rig.Rig, candidate rig.Setup, count int) *backtestRun {
	path, err := r.WriteConfig(candidate)
	must(err)
	run := &backtestRun{}
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	ended, began := make(chan error, 1), time.Now()
	go func() {
		err := r.Operate(ctx, &run.Result, "backtest", "--config", path)
		run.took = time.Since(began)
		ended <- err
	}()
	for {
		must(run.take(b.ctx, r, count, 10*time.Millisecond))
		run.peakMB = max(run.peakMB, b.residentMB(r))
		select {
		case err := <-ended:
			must(err)
			return run
		case <-time.After(b.pause(200 * time.Millisecond)):
		}
	}
}
