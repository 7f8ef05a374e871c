package fuser

import (
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
)

const (
	// configGate and a config's hash name the gate of a job that needs that config or its
	// successor. A breaker's gate cannot look like it, since no provider's name has a colon.
	configGate = "config:"
	// confirmPause is how often a job looks again while the fleet agrees, but too briefly to be sure.
	confirmPause = 2 * time.Second
)

// A provider that this fuser's config lacks, in whole or in part, may not have been removed:
// the config may be older than the order's. Unless it is known to be newer, the provider is
// withheld. It then counts as unavailable, so the others' answers end no hold or follow-up.

// withholdFromOrder withholds the providers that see less here than the order's plan expects.
func (r *run) withholdFromOrder(taken *verification.Taken) {
	r.withhold(r.seeingLess(), &taken.Providers)
}

// withholdFromJob also withholds those that a job would otherwise find a successor for.
func (r *run) withholdFromJob(due *verification.Due) {
	names, current := r.seeingLess(), verification.Names(due.Weighted)
	for _, name := range slices.Concat(verification.Names(r.order.Plan.Providers), due.Job.WaitingFor) {
		if !slices.Contains(current, name) {
			names = append(names, name)
		}
	}
	for _, p := range due.Job.Pending {
		i := slices.IndexFunc(due.Providers, func(have verification.Provider) bool { return have.Name == p.Provider })
		if i < 0 || !slices.Contains(current, p.Provider) || p.Exceeds(due.Providers[i].Sees) {
			names = append(names, p.Provider)
		}
	}
	r.withhold(names, &due.Providers)
	due.KeepPlan = r.withheld != nil
}

func (r *run) seeingLess() (names []string) {
	cfg, o := r.f.Config.Get(), r.order
	if cfg.Hash == o.Plan.ConfigHash {
		return nil
	}
	for _, planned := range o.Plan.Providers {
		if p := cfg.Providers[planned.Name]; p == nil || planned.Sees&^p.Sees(o.Country) != 0 {
			names = append(names, planned.Name)
		}
	}
	return names
}

func (r *run) withhold(names []string, providers *[]verification.Provider) {
	fleet, hash, received := r.f.Peers, r.order.Plan.ConfigHash, r.order.Received
	if len(names) == 0 || fleet.Has(hash) || fleet.Replaced(hash, received) || fleet.Confirmed(peers.Whole, received) {
		return
	}
	r.withheld = names
	*providers = slices.DeleteFunc(*providers, func(p verification.Provider) bool { return slices.Contains(names, p.Name) })
}

// awaitConfig makes a job wait for another config, in place of the withheld providers' breakers.
func (f *Fuser) awaitConfig(stored *jobs.Job, o *verification.Order, withheld []string) {
	stored.WaitsFor = slices.DeleteFunc(stored.WaitsFor, func(gate string) bool {
		provider, _ := verdicts.ReadGate(gate)
		return slices.Contains(withheld, provider)
	})
	if !f.Peers.Confirmed(peers.Whole, time.Time{}) {
		stored.WaitsFor = append(stored.WaitsFor, configGate+o.Plan.ConfigHash)
	} else if again := time.Now().Add(confirmPause); again.Before(stored.Due) {
		stored.Due = again
	}
}

// gateOfConfig answers for a configGate, and reports false for any other.
func (f *Fuser) gateOfConfig(name string) (_ jobs.Gate, ours bool) {
	hash, ours := strings.CutPrefix(name, configGate)
	if ours && (f.Peers.Has(hash) || f.Peers.Confirmed(peers.Whole, time.Time{})) {
		return jobs.GateOpen, true
	}
	return jobs.GateShut, ours
}
