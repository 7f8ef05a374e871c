package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
)

// The rule reads all three indexes, as far back as the archive goes. It changes no
// decision, so both features do the same work otherwise.
const historyRuleFeatures = `features:
  plain: {}
  counted:
    rules: [{name: history, when: "reported_fraud || checks_within('365d') > 20 || accounts_within('365d') > 3", decision: none}]
`

// historyRule judges each request's own wait for history, which comes before its first
// lookup and so is all added time. The difference between two features' P99s is only
// shown: it has the noise of both, and a wait can hide in the rest of a request's spread.
func (b *bench) historyRule() {
	sizes := each(b.verdicts, 20_000_000)
	archiveOf, cleanUp := b.fillArchives(sizes)
	defer cleanUp()
	for _, count := range sizes {
		r := b.start(rig.Setup{Archive: archiveOf(count), YAML: historyRuleFeatures})
		waits := func() rig.Histogram {
			h, err := r.Histogram(b.ctx, "fuseline_rule_history_wait_seconds")
			must(err)
			return h
		}
		measure := func(what string, burst bool) {
			before := waits()
			plain, counted := b.timeFeatures(r, count, b.length(30*time.Second), burst)
			waited := waits().Since(before)
			b.judge(fmt.Sprintf("%d verdicts, P99 of the wait for history, %s", count, what), ms(waited.Percentile(99)), under(ms(2*time.Millisecond))).
				beside("median %v of %d; whole requests' P99 is %v against %v with no rule, and their median %v against %v",
					ms(waited.Percentile(50)), len(counted), ms(load.Percentile(counted, 99)), ms(load.Percentile(plain, 99)),
					ms(load.Percentile(counted, 50)), ms(load.Percentile(plain, 50)))
		}
		b.timeFeatures(r, count, b.pause(3*time.Second), false)
		measure("a number at random", false)
		measure("a number just checked", true)
	}
}

// timeFeatures asks about the numbers of stored verdicts at random, one at a time, under each
// feature in turn. In a burst both ask about one number, so the count must wait for the archivist.
func (b *bench) timeFeatures(r *rig.Rig, count int, length time.Duration, burst bool) (plain, counted []time.Duration) {
	timeOne := func(n int, feature string) time.Duration {
		time.Sleep(2 * time.Millisecond)
		took, err := r.TimeVerification(b.ctx, n, feature)
		must(err)
		return took
	}
	for end := time.Now().Add(length); time.Now().Before(end); {
		first, second := rand.IntN(count), rand.IntN(count)
		if burst {
			second = first
		}
		plain, counted = append(plain, timeOne(first, "plain")), append(counted, timeOne(second, "counted"))
	}
	return plain, counted
}
