package peers

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

const (
	// maxSkew is far more than NTP leaves.
	maxSkew = 500 * time.Millisecond
	// A rollout has stalled when configs differ, and no process has loaded one for stalledAfter.
	stalledAfter = time.Minute
)

// Listing is the answer of GET /admin/v1/processes.
type Listing struct {
	Processes []Process `json:"processes"`
}

// Routes adds the list of processes to the operator API.
func (v *View) Routes(mux *admin.Mux) {
	mux.Handle("GET /admin/v1/processes", admin.View, admin.AllTenants, func(w http.ResponseWriter, _ *admin.Request) error {
		wire.WriteJSON(w, http.StatusOK, Listing{v.Processes()})
		return nil
	})
}

// Skew is how far the process's clock is ahead of that of NATS.
func (p Process) Skew() time.Duration { return time.Duration(p.ClockSkewMS) * time.Millisecond }

// Skewed reports whether its clock is so far off that an operator should mend it.
func (p Process) Skewed() bool { return p.Skew().Abs() > maxSkew }

// ConfigAge is how long its config has been in force.
func (p Process) ConfigAge() time.Duration { return time.Duration(p.ConfigAgeMS) * time.Millisecond }

// Configs counts the different configs that the processes run.
func (l Listing) Configs() int {
	hashes := map[string]bool{}
	for _, p := range l.Processes {
		hashes[p.ConfigHash] = true
	}
	return len(hashes)
}

func (l Listing) stalled() bool {
	return l.Configs() > 1 && !slices.ContainsFunc(l.Processes, func(p Process) bool { return p.ConfigAge() < stalledAfter })
}

func (v *View) register(registry prometheus.Registerer) {
	metrics := promauto.With(registry)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "fuseline_clock_skew_seconds", Help: "How far this process's clock is ahead of that of NATS.",
	}, func() float64 { return v.skew().Seconds() })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "fuseline_fleet_configs", Help: "Different configs among the running processes that this one hears.",
	}, func() float64 { return float64(Listing{v.Processes()}.Configs()) })
}

// Check lists the fleet's conditions, for the watchdog.
func (v *View) Check(context.Context) (found []records.Condition, _ error) {
	fleet, now := Listing{v.Processes()}, time.Now().UTC()
	var configs, clocks []string
	for _, p := range fleet.Processes {
		configs = append(configs, fmt.Sprintf("%s runs config %s", p.ID, p.ConfigHash))
		if p.Skewed() {
			clocks = append(clocks, fmt.Sprintf("%s is off by %s", p.ID, p.Skew()))
		}
	}
	if fleet.stalled() {
		found = append(found, records.Condition{
			Key: "configs_differ", Firing: true, Since: now, Details: configs,
			Summary:   fmt.Sprintf("The fleet's processes run %d different configs", fleet.Configs()),
			Meanwhile: "Holds, calls and deliveries that need what only some of them have wait for one of those",
		})
	}
	if len(clocks) > 0 {
		found = append(found, records.Condition{
			Key: "clock_skew", Firing: true, Since: now, Details: clocks,
			Summary:   fmt.Sprintf("A clock differs from that of NATS by over %s", maxSkew),
			Meanwhile: "Deadlines are not affected. Recorded times, retries and the reach of an erasure are off by as much",
		})
	}
	return found, nil
}

// warnings are those that stand in this process's log.
type warnings struct{ skewed, stalled bool }

func (v *View) logChanges(logged *warnings) {
	fleet, skew, log := Listing{v.Processes()}, v.skew(), v.deps.Log
	now := warnings{skewed: skew.Abs() > maxSkew, stalled: fleet.stalled()}
	switch {
	case now.skewed && !logged.skewed:
		log.Warn("this machine's clock differs from that of NATS", "skew", skew.Round(time.Millisecond))
	case logged.skewed && !now.skewed:
		log.Info("this machine's clock agrees with that of NATS again")
	}
	if now.stalled && !logged.stalled {
		log.Warn("the fleet's processes run different configs; fuseline status lists them", "configs", fleet.Configs(), "own", v.deps.Config.Get().Hash)
	}
	*logged = now
}
