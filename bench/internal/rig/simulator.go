package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// UsualSigma is the spread of a Behaviour's latency unless it sets another.
const UsualSigma = 0.25

// Behaviour is how simulated providers answer.
type Behaviour struct {
	Latency     time.Duration // the median of a lognormal
	Sigma       float64
	SlowShare   float64
	SlowLatency time.Duration
	Workers     int // if set, a provider queues the calls beyond these
	Hang        bool
	ErrorShare  float64 // of calls that get a 503

	Quota, Burst int // as in sim.Behaviour
	RetryAfter   time.Duration
}

func (r *Rig) control(ctx context.Context, path, body string) error {
	_, err := fetch(ctx, http.MethodPut, "http://"+r.sim+"/sim/"+path, body)
	return err
}

// Behave changes how a provider answers for a country. Either may be sim.All.
func (r *Rig) Behave(ctx context.Context, provider, country string, b Behaviour) error {
	return r.control(ctx, "providers/"+provider+"/"+country, fmt.Sprintf(
		`{"latency": %q, "sigma": %g, "slow_share": %g, "slow_latency": %q, "seats": %d, "queue": %t, "hang": %t, "error_share": %g,
		"quota": %d, "burst": %d, "retry_after": %q}`,
		b.Latency, cmp.Or(b.Sigma, UsualSigma), b.SlowShare, b.SlowLatency, b.Workers, b.Workers > 0, b.Hang, b.ErrorShare,
		b.Quota, b.Burst, b.RetryAfter))
}

// Swap gives a number a SIM swap that only these providers report.
func (r *Rig) Swap(ctx context.Context, phone string, seenBy ...string) error {
	names, _ := json.Marshal(seenBy) // strings always encode
	return r.control(ctx, "numbers/"+phone, fmt.Sprintf(`{"findings": ["sim_swap"], "seen_by": %s}`, names))
}

// FirstLatency is the delay that the simulator gave a provider's first call
// about a number, or 0 if there was none.
func (r *Rig) FirstLatency(ctx context.Context, provider, phone string) (time.Duration, error) {
	answer, err := fetch(ctx, http.MethodGet, "http://"+r.sim+"/sim/calls/"+phone, "")
	if err != nil {
		return 0, err
	}
	var records map[string]struct {
		Latency string `json:"first_latency"`
	}
	if err := json.Unmarshal(answer, &records); err != nil {
		return 0, err
	}
	return time.ParseDuration(records[provider].Latency)
}
