package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/sim"
)

// Behaviour is how simulated providers answer.
type Behaviour struct {
	Latency     time.Duration // the median of a lognormal with σ 0.25
	SlowShare   float64
	SlowLatency time.Duration
	Workers     int // if set, a provider queues the calls beyond these
	Hang        bool
	ErrorShare  float64 // of calls that get a 503
}

func (r *Rig) control(ctx context.Context, path, body string) error {
	_, err := fetch(ctx, http.MethodPut, "http://"+r.sim+"/sim/"+path, body)
	return err
}

// Behave changes how a provider answers for a country. Either may be sim.All.
func (r *Rig) Behave(ctx context.Context, provider, country string, b Behaviour) error {
	return r.control(ctx, "providers/"+provider+"/"+country, fmt.Sprintf(
		`{"latency": %q, "sigma": 0.25, "slow_share": %g, "slow_latency": %q, "seats": %d, "queue": %t, "hang": %t, "error_share": %g}`,
		b.Latency, b.SlowShare, b.SlowLatency, b.Workers, b.Workers > 0, b.Hang, b.ErrorShare))
}

// SlowCarriers gives every provider the simulator's preset latency.
func (r *Rig) SlowCarriers(ctx context.Context, sigma float64) error {
	return r.control(ctx, "presets/"+sim.PresetSlow, fmt.Sprintf(`{"sigma": %g}`, sigma))
}

// Swap gives a number a SIM swap that only one provider reports.
func (r *Rig) Swap(ctx context.Context, phone, seenBy string) error {
	return r.control(ctx, "numbers/"+phone, fmt.Sprintf(`{"findings": ["sim_swap"], "seen_by": [%q]}`, seenBy))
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
