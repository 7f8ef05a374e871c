package fuser

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/rules"
	"github.com/fuseline/fuseline/internal/verification"
)

// ruleSource gives runs what their rules need.
type ruleSource struct {
	rules.Compiler
	// noHistory is set from a failure to read history until the next success.
	noHistory atomic.Bool
}

// prepareRules reads history before any call is made, so that a rule that denies on
// it alone pays for none. An order that has its verdict would count itself.
func (f *Fuser) prepareRules(ctx context.Context, taken *verification.Taken) {
	o := taken.Order
	set := f.rules.Compile(o.Plan.Rules)
	if set == nil {
		return
	}
	if set.Needs.Any() && len(taken.Found) == 0 {
		ctx, cancel := context.WithTimeout(ctx, o.Deadline/2)
		defer cancel()
		began := time.Now()
		var err error
		taken.History, err = f.Verdicts.Tally(ctx, o, set.Needs)
		f.metrics.historyWait.Observe(time.Since(began).Seconds())
		if failedBefore := f.rules.noHistory.Swap(err != nil); err != nil && !failedBefore {
			f.Log.Warn("history does not answer, so the rules that read it are undecided", "feature", o.Plan.Feature, "err", err)
		}
	}
	taken.Conditions = set.For(o, taken.History)
}
