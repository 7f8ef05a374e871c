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

// historyRule sets a feature with a rule on history beside one with none. The providers
// answer at once, so that their spread hides nothing.
func (b *bench) historyRule() {
	sizes := each(b.verdicts, 20_000_000)
	archiveOf, cleanUp := b.fillArchives(sizes)
	defer cleanUp()
	for _, count := range sizes {
		r := b.start(rig.Setup{Archive: archiveOf(count), YAML: historyRuleFeatures})
		b.timeFeatures(r, count, b.pause(3*time.Second))
		plain, counted := b.timeFeatures(r, count, b.length(30*time.Second))
		b.judge(fmt.Sprintf("%d verdicts, P99 that a rule on history adds", count),
			above(load.Percentile(counted, 99), load.Percentile(plain, 99)), under(ms(2*time.Millisecond))).
			beside("%v against %v; medians %v and %v, of %d each", ms(load.Percentile(counted, 99)), ms(load.Percentile(plain, 99)),
				ms(load.Percentile(counted, 50)), ms(load.Percentile(plain, 50)), len(plain))
	}
}

// timeFeatures asks about the numbers of stored verdicts at random, one at a time, under each feature in turn.
func (b *bench) timeFeatures(r *rig.Rig, count int, length time.Duration) (plain, counted []time.Duration) {
	timeOne := func(feature string) time.Duration {
		time.Sleep(2 * time.Millisecond)
		took, err := r.TimeVerification(b.ctx, rand.IntN(count), feature)
		must(err)
		return took
	}
	for end := time.Now().Add(length); time.Now().Before(end); {
		plain, counted = append(plain, timeOne("plain")), append(counted, timeOne("counted"))
	}
	return plain, counted
}
