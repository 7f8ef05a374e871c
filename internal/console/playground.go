package console

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	burstSize = 10
	// answerMargin is how long past the feature's deadline an answer is waited for.
	answerMargin = 5 * time.Second
)

// Trial is the body of POST /admin/v1/playground.
type Trial struct {
	// Key is a tenant's. Its limits apply, and its providers bill each request.
	Key     string `json:"key"`
	Phone   string `json:"phone"`
	Country string `json:"country,omitempty"`
	Feature string `json:"feature,omitempty"`
	// Account and Metadata are for rules to read.
	Account  string          `json:"account,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Burst sends ten requests at once.
	Burst bool `json:"burst,omitempty"`
}

// TrialResult is the answer to a Trial.
type TrialResult struct {
	Runs []Run `json:"runs"`
	// The rest is absent when no run got a verdict. Verdict is the first one.
	Latency *Percentiles         `json:"latency,omitempty"`
	Verdict *streams.Verdict     `json:"verdict,omitempty"`
	Rules   []fusion.Explanation `json:"rules,omitempty"`
}

// Run is one request of a Trial: it has a Decision or a Problem.
type Run struct {
	LatencyMS float64          `json:"latency_ms"`
	Decision  string           `json:"decision,omitempty"`
	Problem   *streams.Problem `json:"problem,omitempty"`

	verdict *streams.Verdict
}

// Percentiles are by nearest rank, over the runs that got a verdict.
type Percentiles struct {
	P50MS float64 `json:"p50_ms"`
	P95MS float64 `json:"p95_ms"`
	P99MS float64 `json:"p99_ms"`
}

// servePlayground sends verifications over NATS as a tenant would, so it works in
// a process of any role.
func (d Deps) servePlayground(w http.ResponseWriter, r *admin.Request) error {
	var trial Trial
	if err := r.Decode(&trial); err != nil {
		return err
	}
	cfg, key := d.Config.Get(), strings.TrimSpace(trial.Key)
	tenant, _ := cfg.Authenticate(key)
	if tenant == nil {
		// Not a 401, which would say that the operator's token is wrong.
		return wire.Invalid("key", "is no tenant's API key")
	}
	if err := r.CheckTenant(tenant.Name); err != nil {
		return err
	}
	feature := cfg.Features[cmp.Or(trial.Feature, config.DefaultFeature)]
	if feature == nil {
		return wire.Fault(streams.CodeUnknownFeature, "feature", "is not in the config")
	}
	// A negative RetryFor turns retries off, so that a refusal is shown.
	caller, err := client.New(client.Config{Key: key, NATS: d.Conn, RetryFor: -time.Second, AttemptTimeout: feature.Deadline + answerMargin})
	if err != nil {
		return err
	}
	defer caller.Close()

	runs := make([]Run, 1)
	if trial.Burst {
		runs = make([]Run, burstSize)
	}
	var running sync.WaitGroup
	for i := range runs {
		running.Go(func() {
			runs[i] = ask(r.Context(), caller, streams.Request{
				Phone: trial.Phone, Country: trial.Country, Feature: trial.Feature, Account: trial.Account, Metadata: trial.Metadata,
			})
		})
	}
	running.Wait()

	result := TrialResult{Runs: runs, Latency: percentilesOf(runs)}
	if i := slices.IndexFunc(runs, func(r Run) bool { return r.verdict != nil }); i >= 0 {
		result.Verdict = runs[i].verdict
		// The explanation needs the stored revision, and the config of the ingest that took the
		// request. If either cannot be read, the verdict is shown without one.
		if found, err := d.Verdicts.Find(r.Context(), verdicts.Key(tenant.Name, result.Verdict.ID)); err == nil {
			result.Verdict = &found.Verdict
			if plan, _ := d.Verdicts.PlanOf(r.Context(), found, cfg, nil); plan != nil {
				result.Rules = found.Explain(plan)
			}
		}
	}
	wire.WriteJSON(w, http.StatusOK, result)
	return nil
}

func ask(ctx context.Context, caller *client.Client, request streams.Request) Run {
	began := time.Now()
	verdict, err := caller.Verify(ctx, request)
	run := Run{LatencyMS: float64(time.Since(began).Microseconds()) / 1000, verdict: verdict}
	switch problem, refused := errors.AsType[*streams.Problem](err); {
	case err == nil:
		run.Decision = verdict.Decision
	case refused:
		run.Problem = problem
	default:
		run.Problem = wire.Unavailable("no ingest answered over NATS")
	}
	return run
}

func percentilesOf(runs []Run) *Percentiles {
	var times []float64
	for _, run := range runs {
		if run.Problem == nil {
			times = append(times, run.LatencyMS)
		}
	}
	if len(times) == 0 {
		return nil
	}
	slices.Sort(times)
	at := func(percent int) float64 { return times[(len(times)*percent+99)/100-1] }
	return &Percentiles{at(50), at(95), at(99)}
}
