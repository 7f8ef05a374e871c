// Package backtest shows what another config would have decided and paid, by running
// the service's own verification.Machine over the answers that history has kept. It
// only reads, asks no provider, and never guesses an answer: a verdict that would
// need one is unknowable. Its memory does not grow with the number of verdicts.
package backtest

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
)

// Archive is history, as package archive keeps it.
type Archive interface {
	Tenants() []string
	Walk(tenant string, from, to time.Time, visit func([]history.Past) error) error
	TallyThen(q history.Tally, place int64) (h verification.History, whole bool, _ error)
	Has(keys []string) ([]bool, error)
}

// run is one back-test.
type run struct {
	from, to           time.Time
	candidate, inForce *decider
	configHash         string

	mu     sync.Mutex
	result *Result
}

// maxWorkers is about as many as one reader of the archive keeps busy.
const maxWorkers = 4

// Run decides the tenants' verdicts of a period again, under a policy. cfg is the config in force.
func Run(ctx context.Context, archive Archive, cfg *config.Config, p *Policy, tenants []string, from, to time.Time) (*Result, error) {
	r := &run{
		from: from, to: to, candidate: newDecider(p, archive), inForce: newDecider(PolicyOf(cfg), archive), configHash: cfg.Hash,
		result: &Result{Changes: []*Change{}, Rules: []*RuleCount{}, WhyUnknowable: map[string]int{}, Cost: Cost{Currency: p.Currency}},
	}
	// Half of the cores are left to live requests. Were none idle, the runtime would
	// look for those only every 10 ms.
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(min(max(runtime.GOMAXPROCS(0)/2, 1), maxWorkers))
	var err error
	for _, tenant := range tenants {
		err = archive.Walk(tenant, from, to, func(batch []history.Past) error {
			workers.Go(func() error { return r.test(tenant, batch) })
			return working.Err()
		})
		if err != nil {
			break
		}
	}
	if failure := workers.Wait(); failure != nil {
		return nil, failure
	}
	if err != nil {
		return nil, err
	}
	r.result.finish(r.candidate, r.inForce)
	return r.result, nil
}

func (r *run) test(tenant string, batch []history.Past) error {
	for i := range batch {
		recording, err := readRecording(tenant, &batch[i])
		if err != nil {
			return errUnreadable // the cause may quote a number
		}
		// A hold can outlive its first revision, and the oldest that is kept is then no first decision.
		if recording.Revision > 1 || recording.DecidedAt.Before(r.from) || !recording.DecidedAt.Before(r.to) {
			continue
		}
		f, err := r.examine(recording)
		if err != nil {
			return err
		}
		r.mu.Lock()
		r.result.add(&f)
		r.mu.Unlock()
	}
	return nil
}

func (r *run) examine(recording *recording) (f comparison, err error) {
	f = comparison{recording: recording, otherConfig: recording.Revisions[0].ConfigHash != r.configHash}
	then := r.inForce
	if f.otherConfig {
		then = nil
	}
	if f.decision, err = r.candidate.decide(recording, then); err != nil {
		return f, err
	}
	// A change counts only if the verdict's own policy gives the decision that was stored.
	// It may not, if history did not answer at the time or the store of holds was full.
	if was := string(recording.Decision); then != nil && f.decision.unknowable == "" && f.decision.String() != was {
		control, err := then.decide(recording, then)
		if err != nil {
			return f, err
		}
		if control.String() != was && control.unknowable != HistoryExpired {
			f.decision.unknowable = NotReproduced
		}
	}
	country := r.candidate.providers(recording)
	if veto := recording.lateVeto(); veto != nil {
		f.missesLateVeto = f.decision.misses(recording, veto, country)
	}
	f.cost = costOf(recording, &f.decision, country, then)
	return f, nil
}

// dropErased takes out the examples that have been erased since they were read.
func (r *Result) dropErased(archive Archive) (err error) {
	for _, g := range r.groups() {
		g.Examples = slices.DeleteFunc(g.Examples, func(e Example) bool {
			has, failure := archive.Has([]string{verdicts.Key(e.Tenant, e.ID)})
			if failure != nil {
				err = failure
			}
			return failure != nil || !has[0]
		})
	}
	return err
}
